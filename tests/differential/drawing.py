"""From a seed to a graph."""

import random
from typing import NamedTuple

from tests.differential import departures, families  # noqa: F401 (they fill the tables)
from tests.differential.graph import Graph
from tests.differential.models import Cut
from tests.differential.oracle import schema_of
from tests.differential.recipes import RECIPES, WEIGHTS
from tests.differential.values import RejectedError

OPSETS = (7, 9, 10, 11, 12, 13, 13, 14, 16, 17, 18, 18, 19, 20, 21, 21, 22, 23, 24, 25, 26)
OPERATORS = sorted(RECIPES)
_OFFERED = {
    opset: [name for name in OPERATORS if schema_of(name, opset) for _ in range(WEIGHTS[name])]
    for opset in OPSETS
}


class Drawn(NamedTuple):
    cut: Cut
    runs: list


def draw(seed):
    """One to four steps. Each operator has its turn as the first, so that few seeds reach all."""
    rng, first = random.Random(seed), OPERATORS[seed % len(OPERATORS)]
    opsets = [opset for opset in OPSETS if schema_of(first, opset)]
    for _ in range(200):
        g = Graph(rng.getrandbits(64), rng.choice(opsets))
        if results := _step(g, first):
            break
    else:
        raise AssertionError(f"onnxruntime runs no {first} that was drawn")
    g.is_begun = True
    for _ in range(rng.choice((0, 1, 1, 1, 2, 2, 3))):
        for _ in range(6):
            if more := _step(g, rng.choice(_OFFERED[g.opset]), results):
                results += more
                break
    # What is read again is seldom an output too, since that would keep it from being fused.
    read = {x for node in Cut(results).nodes for x in node.reads}
    return Drawn(Cut([y for y in results if y not in read or rng.random() < 0.2]), g.runs)


def _step(g, operator, earlier=()):
    """Its results, which depend on an earlier one; or none."""
    runs, tensors = g.runs, list(g.tensors)
    try:
        results = RECIPES[operator](g, operator)
        results = list(results) if isinstance(results, list) else [results]
        is_apart = earlier and not {y.node for y in earlier} & {*Cut(results).nodes}
        if is_apart or any(y.shape is None for y in results):
            raise RejectedError
    except RejectedError:
        g.runs, g.tensors = runs, tensors
        return []
    for y in reversed(results):
        g.offer(y)
    return results
