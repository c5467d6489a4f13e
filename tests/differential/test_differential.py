"""A short run, and proof that a long one would notice a fault."""

import numpy as np
import pytest

from tests.differential.drawing import OPERATORS, draw
from tests.differential.graph import Graph, code
from tests.differential.judging import first_difference, judge, shortest
from tests.differential.models import Cut
from tests.differential.paths import PATHS, Path, optimised
from tests.differential.running import Tally, verdicts
from tests.differential.values import EXACT, RUNS, RejectedError

N = (3, 1, 0)


def test_random_graphs_agree_with_onnxruntime():
    tally = Tally()
    for seed, verdict in verdicts(range(len(OPERATORS)), judge, draw):
        tally.add(seed, verdict)
    assert not tally.differences, "\n\n".join(
        f"seed {s}, {d}" for s, d in tally.differences.items()
    )
    assert not tally.crashes
    assert len(tally.operators) >= 160
    assert tally.runs > 2.5 * tally.graphs


def test_a_seed_gives_one_graph_whatever_came_before():
    first, _, again = (draw(seed).cut for seed in (7, 8, 7))
    assert first.model() == again.model()
    np.testing.assert_equal(first.feeds(2), again.feeds(2))


def damaged(damage):
    def prepare(graph):
        return lambda feeds: list(map(damage, optimised(graph)(feeds)))

    return {"damaged": Path(prepare)}


@pytest.mark.parametrize(
    ("operator", "damage"),
    [
        ("Neg", lambda y: np.nextafter(y, np.float32(9))),
        ("ReduceSum", lambda y: np.nextafter(y, np.float32(99))),
        ("Tanh", lambda y: y + np.float32(3e-5)),
        ("Tanh", lambda y: y * np.nan),
        ("Log", np.nan_to_num),
        ("Neg", lambda y: y.astype(float)),
        ("Neg", lambda y: y if y.size else y.T),
        ("Neg", lambda y: y[0]),
    ],
)
def test_a_fault_is_noticed(operator, damage):
    g = Graph(0, 21)
    cut = Cut([g.op(operator, g.input("float32", [N, 4]))])
    assert first_difference(cut, RUNS, PATHS) is None
    assert first_difference(cut, RUNS, damaged(damage))


def test_a_graph_is_cut_down_to_the_node_at_fault():
    g = Graph(0, 21)
    whole = g.op("Cast", g.op("Relu", g.input("float32", [N, 4])), to=code("int32"))
    cut = Cut([g.op("Abs", g.op("Neg", whole))])
    paths = damaged(lambda y: y + (y.dtype == "int32"))
    found = shortest(cut, lambda cut: first_difference(cut, [0], paths))
    assert [node.operator for node in found.nodes] == ["Cast"]


@pytest.mark.parametrize("operator", ["Floor", "ArgMax", "Reciprocal", "NonZero", "Hardmax"])
def test_rounding_never_meets_a_step(operator):
    g = Graph(0, 21)
    x = g.input("float32", [N, 4], low=1)
    exact, rounded = g.op("Mul", x, x), g.op("Transpose", g.op("Mul", g.op("Tanh", x), x))
    assert exact.tolerance == EXACT
    assert 0 < rounded.error < 1e-4
    g.op(operator, exact)
    with pytest.raises(RejectedError):
        g.op(operator, rounded)


def test_no_infinity_hangs_on_a_computed_zero():
    g = Graph(0, 21)
    zero = g.constant([0], "float32")
    with pytest.raises(RejectedError):
        g.op("Reciprocal", g.op("Relu", zero))
    with pytest.raises(RejectedError):
        g.op("Mul", g.op("Tanh", zero), g.op("Reciprocal", zero))
