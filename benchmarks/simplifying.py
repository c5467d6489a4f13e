"""Simplify models, and count their nodes against onnxslim's and onnxruntime's.

Usage: python -m benchmarks.simplifying [MODEL...] [--growth]

Each model is held to its source on onnxruntime. Its inputs are the ``in_*`` of ``NAME.npz`` beside
it or, failing that, the arrays of ``inputs.npz`` in its folder. Needs onnxslim.
"""

from __future__ import annotations

import argparse
import gc
import sys
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import onnx

import frontend
import ir
from benchmarks.recognizing import feeds_of
from frontend.comparison.measuring import measure
from frontend.export.simplifying import simplify_for_onnx

TOLERANCE = 1e-3
LEAST_SHARE = 0.9
MOST_SIZE = 1.05
MOST_GROWTH = 13


class Row(NamedTuple):
    source: int
    ours: int
    onnxslim: int
    source_optimised: int
    ours_optimised: int
    size: float
    error: float

    @property
    def is_right(self) -> bool:
        return self.error <= TOLERANCE and self.size <= MOST_SIZE

    @property
    def is_fewest(self) -> bool:
        return self.ours <= self.onnxslim and self.ours_optimised <= self.source_optimised


def nodes(graph: onnx.GraphProto) -> int:
    bodies = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    return len(graph.node) + sum(map(nodes, bodies))


def on_onnxruntime(model: onnx.ModelProto, feeds: dict[str, Any]) -> tuple[int, list[Any]]:
    """The nodes after all optimisations that suit any processor, and the results."""
    ort = import_module("onnxruntime")
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.log_severity_level = 3
    with TemporaryDirectory() as folder:
        options.optimized_model_filepath = path = str(Path(folder, "optimised.onnx"))
        session = ort.InferenceSession(model.SerializeToString(), options)
        return nodes(onnx.load(path).graph), session.run(None, feeds)


def row_of(path: Path) -> Row:
    source, feeds = onnx.load(path), feeds_of(path)
    ours = frontend.to_onnx(simplify_for_onnx(frontend.convert(path)))
    onnx.checker.check_model(ours, full_check=True)
    slim = import_module("onnxslim").slim(onnx.load(path))
    (before, expected), (after, found) = (on_onnxruntime(m, feeds) for m in (source, ours))
    error = max(measure(*pair, TOLERANCE).error for pair in zip(expected, found, strict=True))
    counts = (nodes(model.graph) for model in (source, ours, slim))
    return Row._make([*counts, before, after, ours.ByteSize() / source.ByteSize(), error])


def untidy(blocks: int) -> ir.Graph:
    """Residual blocks that keep their channels last, each with a pad and a batch norm."""
    b, random = ir.Builder(), np.random.default_rng(0)
    x = b.input("x", ir.TensorType(np.float32, ("batch", 8, 8, 16)))
    for _ in range(blocks):
        y = b.pad(b.transpose(x, [0, 3, 1, 2]), [0, 0, 1, 1], [0, 0, 1, 1])
        w = b.transpose(b.constant(random.random((3, 3, 16, 16)), np.float32), [3, 2, 0, 1])
        y = b.batch_norm(b.conv(y, w), *random.random((4, 16), np.float32))
        x = b.relu(b.add(x, b.transpose(y, [0, 2, 3, 1])))
    return b.finish({"y": x})


def seconds(blocks: int) -> float:
    graph = untidy(blocks)
    start = time.process_time()
    result = ir.simplify(graph)
    elapsed = time.process_time() - start
    if (count := sum(bool(node.inputs) for node in result.nodes)) != 3 * blocks + 2:
        raise AssertionError(f"expected {3 * blocks + 2} ops, but found {count}")
    return elapsed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, metavar="MODEL")
    parser.add_argument("--growth", action="store_true", help="time 100 blocks and 1,000")
    args = parser.parse_args()
    rows, verdicts = [], []
    for path in args.models:
        rows.append(row := row_of(path))
        print(
            f"{path}: {row.source} nodes become {row.ours}, and {row.onnxslim} by onnxslim; "
            f"optimised, {row.source_optimised} and {row.ours_optimised}; "
            f"size {row.size:.2f}; error {row.error:.1e}",
            flush=True,
        )
    if rows:
        right, fewest = sum(row.is_right for row in rows), sum(row.is_fewest for row in rows)
        totals = ", ".join(f"{sum(r[i] for r in rows)} {Row._fields[i]}" for i in range(5))
        print(f"of {len(rows)}, {right} are right and {fewest} have the fewest nodes: {totals}")
        verdicts += [right == len(rows), fewest >= LEAST_SHARE * len(rows)]
    if args.growth:
        gc.disable()  # its sweeps of a growing heap are no work of the pass
        small, large = (min(seconds(blocks) for _ in range(2)) for blocks in (100, 1000))
        print(f"100 blocks: {small:.2f} s of CPU; 1,000: {large / small:.1f} times that")
        verdicts.append(large / small <= MOST_GROWTH)
    return int(not verdicts or not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
