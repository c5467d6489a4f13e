"""Run a folder of models on JAX, PyTorch or IREE, and hold each to its stored outputs.

Usage: python -m benchmarks.backends FOLDER PATH... [--match GLOB] [--device cuda]

``benchmarks.cases`` says what the folder holds. JAX runs under ``jit`` with 32 bits, unless the
data decides a size. Inductor and IREE leave such a model out, and IREE one with open sizes too.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import frontend
import ir
from benchmarks.cases import Case, cases
from benchmarks.comparison import relative_distance
from benchmarks.models import MODELS, Feeds
from benchmarks.workers import in_new_process

TOLERANCE, HALF_TOLERANCE = 1e-3, 2e-2

Outcome = tuple[str, dict[str, Any] | None]
"""How it ran and its outputs, or why it is left out."""


def _on_jax(graph: ir.Graph, feeds: Feeds, device: str) -> Outcome:
    import jax

    from frontend.backends.jax.tracer import needs_values

    with jax.default_device(jax.devices(device)[0]):
        function, weights = frontend.to_jax(graph)
        try:
            return "under jit", jax.jit(function)(weights, feeds)
        except ir.EvaluationError as error:
            if not needs_values(error):
                raise
        return "eagerly", function(weights, feeds)


def _on_torch(graph: ir.Graph, feeds: Feeds, device: str) -> Outcome:
    from frontend.backends.torch.backend import Runner

    return "eagerly", Runner(graph, device)(feeds)


def _on_inductor(graph: ir.Graph, feeds: Feeds, device: str) -> Outcome:
    import torch

    from frontend.backends.torch.roles import reads_data

    if reads_data(graph):
        return "the data decides a size", None
    module = torch.compile(frontend.to_torch(graph).to(device), fullgraph=True)
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        results = module(*(torch.tensor(feeds[name], device=device) for name in graph.inputs))
    arrays = (x.cpu().numpy() for x in (results if len(graph.outputs) > 1 else [results]))
    return "as one graph", dict(zip(graph.outputs, arrays, strict=True))


def _on_iree(graph: ir.Graph, feeds: Feeds, device: str) -> Outcome:
    from benchmarks.iree_backends import through_stablehlo

    if any(x.tensor.static_shape is None for node in graph.nodes for x in node.outputs):
        return "a size is open", None
    return "compiled", through_stablehlo(graph)(feeds)


PATHS: dict[str, Callable[[ir.Graph, Feeds, str], Outcome]] = {
    "jax": _on_jax,
    "torch": _on_torch,
    "inductor": _on_inductor,
    "iree": _on_iree,
}


def _tolerance(graph: ir.Graph) -> float:
    nodes = list(graph.walk())
    if any(isinstance(node.op, ir.ops.Quantize) for node in nodes):
        return MODELS["minilm_int8"].tolerance
    has_halves = any(x.dtype == np.float16 for node in nodes for x in node.outputs)
    return HALF_TOLERANCE if has_halves else TOLERANCE


def verdict(path: str, case: Case, device: str) -> tuple[str, str]:
    graph = frontend.convert(case.path)
    try:
        how, found = PATHS[path](graph, case.feeds, device)
    except Exception as error:
        return "failed", " ".join(f"{type(error).__name__}: {error}".split())[:400]
    if found is None:
        return "left out", how
    pairs = ((np.float64(found[name]), np.float64(x)) for name, x in case.expected.items())
    apart = np.max([0 if np.array_equal(*pair) else relative_distance(*pair) for pair in pairs])
    return "right" if apart <= _tolerance(graph) else "wrong", f"{how}, {apart:.0e} apart"


def _tally(path: str, options: argparse.Namespace) -> Counter[str]:
    counts = Counter[str]()
    for case in cases(options.folder, options.match):
        word, detail = verdict(path, case, options.device)
        counts[word] += 1
        print(f"{path}: {case.name}: {word}: {detail}", flush=True)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("paths", nargs="+", choices=PATHS, metavar="PATH", help=", ".join(PATHS))
    parser.add_argument("--match", default="*", metavar="GLOB", help="only these models")
    parser.add_argument("--device", default="cpu")
    options, passes = parser.parse_args(), True
    for path in options.paths:
        counts = in_new_process(_tally, path, options)
        print(f"{path}:", ", ".join(f"{count} {word}" for word, count in counts.items()))
        passes &= counts["right"] > 0 and not counts["wrong"] + counts["failed"]
    return int(not passes)


if __name__ == "__main__":
    sys.exit(main())
