"""Narrow a folder of models to float16, and measure the written files on onnxruntime.

Usage: python -m benchmarks.narrowing FOLDER

Each ``NAME.onnx`` is narrowed on the ``in_*`` of ``NAME.npz``, and held to its ``out_*``. It is
also held to ``NAME.other.npz``, which it has not seen, if it takes those sizes. Quantized models
are left out. A network whose activations pass 65,504 is always added.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from onnx import ModelProto

import frontend
import ir
from frontend.comparison.measuring import measure
from ir.runtime.feeds import check_feeds

TOLERANCE = 0.03
LEAST_SHARE = 0.5

Sample: TypeAlias = tuple[Mapping[str, Any], Mapping[str, Any]]
Subject: TypeAlias = tuple[str, ir.Graph, list[Sample]]


def on_onnxruntime(
    model: ModelProto, feeds: Mapping[str, Any], optimize: bool = False
) -> dict[str, Any]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    return {port.name: y for port, y in zip(model.graph.output, results, strict=True)}


def loud_network() -> Subject:
    """Residual layers whose stream grows to millions, and a norm that brings it back."""
    random, b = np.random.default_rng(0), ir.Builder()

    def dense(x: ir.Value, gain: float) -> ir.Value:
        return b.matmul(x, b.constant(random.normal(0, gain / 8, (64, 64)), np.float32))

    x = b.input("x", ir.TensorType(np.float32, ("N", 64)))
    for _ in range(4):
        x = b.add(x, dense(b.relu(dense(x, 6)), 6))
    graph = b.finish({"y": dense(b.normalize(x), 1)})
    feeds = [{"x": random.normal(0, size, (8, 64)).astype(np.float32)} for size in (1, 4)]
    return "loud_network", graph, [(x, on_onnxruntime(frontend.to_onnx(graph), x)) for x in feeds]


def subjects(folder: Path) -> Iterator[Subject]:
    for path in sorted(folder.glob("*.onnx")):
        graph = frontend.convert(path)
        if not any(isinstance(node.op, ir.ops.Quantize) for node in graph.walk()):
            files = (path.with_suffix(suffix) for suffix in (".npz", ".other.npz"))
            samples = [_read(file, graph) for file in files if file.exists()]
            yield path.stem, graph, [sample for sample in samples if _takes(graph, sample[0])]


def _read(path: Path, graph: ir.Graph) -> Sample:
    with np.load(path) as arrays:
        feeds = {name: arrays[f"in_{name}"] for name in graph.inputs}
        return feeds, {name: arrays[f"out_{name}"] for name in graph.outputs}


def _takes(graph: ir.Graph, feeds: Mapping[str, Any]) -> bool:
    try:
        check_feeds(graph, feeds)
    except ir.InputError:
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    rows = []
    for name, graph, samples in (loud_network(), *subjects(parser.parse_args().folder)):
        report = ir.calibrate_float16(graph, samples[0][0])
        model = frontend.to_onnx(report.graph)
        error = max(
            measure(expected[output], found, TOLERANCE).error
            for feeds, expected in samples
            for optimize in (False, True)
            for output, found in on_onnxruntime(model, feeds, optimize).items()
        )
        casts = sum(node.op_type == "Cast" for node in model.graph.node)
        rows.append((error, report.weight_share, report.runs))
        print(
            f"{name}: error {error:.2%} ({report.error:.2%} foreseen), "
            f"{report.weight_share:.1%} of weight bytes in float16, {len(report.kept)} ops kept, "
            f"{casts} casts in {len(model.graph.node)} nodes, {report.runs} runs",
            flush=True,
        )
    errors, shares, runs = zip(*rows, strict=True)
    passed = sum(error <= TOLERANCE and share > LEAST_SHARE for error, share, _ in rows)
    print(
        f"{passed} of {len(rows)} pass; the largest error is {max(errors):.2%}, "
        f"the least share {min(shares):.1%}, the most runs {max(runs)}"
    )
    return int(passed < len(rows))


if __name__ == "__main__":
    sys.exit(main())
