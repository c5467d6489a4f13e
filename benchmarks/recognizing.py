"""Recognize models, say what is left spelled out, and hold the results to the models' own.

Usage: python -m benchmarks.recognizing [MODEL...] [--growth]

Each model is taken as it is, and again after an export to opset 13. Its inputs are the ``in_*`` of
``NAME.npz`` beside it or, failing that, the arrays of ``inputs.npz`` in its folder.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import frontend
import ir
from ir import ops

TOLERANCE = 1e-4
MOST_GROWTH = 12
RAISED = (
    *(ops.Normalize, ops.RmsNorm, ops.Gelu, ops.Swish, ops.HardSwish),
    *(ops.Attention, ops.Rotary, ops.Softmax),
)


def left_over(graph: ir.Graph) -> Iterator[ir.Node]:
    """The ops that betray a spelled-out norm, activation or attention, found without patterns."""
    for node in graph.walk():
        sources = [value.producer for value in node.inputs]
        match node.op:
            case ops.Erf() | ops.Sqrt() | ops.Exp() if node.outputs[0].type.shape not in ((), (1,)):
                yield node
            case ops.Tanh() if not isinstance(sources[0].op, ops.Matmul | ops.Add):
                yield node
            case ops.Mul() if any(_gates(source, node) for source in sources):
                yield node
            case ops.Matmul() if isinstance(_weights(sources[0]).op, ops.Softmax):
                yield node


def _gates(gate: ir.Node, product: ir.Node) -> bool:
    return isinstance(gate.op, ops.Sigmoid | ops.HardSigmoid) and gate.inputs[0] in product.inputs


def _weights(node: ir.Node) -> ir.Node:
    while isinstance(node.op, ops.Select | ops.Reshape | ops.Cast):
        node = node.inputs[-1 if isinstance(node.op, ops.Select) else 0].producer
    return node


def feeds_of(model: Path) -> dict[str, Any]:
    if not (data := model.with_suffix(".npz")).exists():
        return dict(np.load(model.with_name("inputs.npz")))
    return {name[3:]: array for name, array in np.load(data).items() if name.startswith("in_")}


def report(label: str, graph: ir.Graph, feeds: Mapping[str, Any], expected: list[Any]) -> bool:
    """The error is a part of the largest expected value."""
    raised = ir.recognize(graph)
    pairs = zip(ir.run(raised, feeds).values(), expected, strict=True)
    error = max(np.abs(found - wanted).max() / np.abs(wanted).max() for found, wanted in pairs)
    found = Counter(node.op.name for node in raised.walk() if isinstance(node.op, RAISED))
    missed = [node.place for node in left_over(raised)]
    tally = ", ".join(f"{count} {name}" for name, count in sorted(found.items()))
    print(f"{label}: {tally or 'nothing'}; error {error:.1e}; left: {missed or 'none'}", flush=True)
    return bool(error <= TOLERANCE) and not missed


def decoder(layers: int) -> ir.Graph:
    """Blocks of a norm, rotated attention and a GELU, in primitives."""
    b = ir.Builder()
    x = b.input("x", ir.TensorType(np.float32, ("batch", 4, "length", 16)))
    table = b.input("table", ir.TensorType(np.float32, (1, "length", 8)))
    mask = b.input("mask", ir.TensorType(np.float32, ("batch", 1, 1, "length")))
    scale = b.constant(np.arange(16), np.float32)
    for _ in range(layers):
        normed = b.emit(ops.Normalize(3, 1e-5), x, scale, scale)
        turned = b.emit(ops.Rotary(), normed, b.cos(table), b.sin(table))
        x = b.add(x, b.emit(ops.Gelu(), b.emit(ops.Attention(0.25), turned, turned, normed, mask)))
    return ir.decompose(b.finish({"y": x}))


def seconds(layers: int) -> float:
    graph = decoder(layers)
    start = time.process_time()
    raised = ir.recognize(graph)
    elapsed = time.process_time() - start
    if (count := sum(isinstance(node.op, RAISED) for node in raised.nodes)) != 4 * layers:
        raise AssertionError(f"expected {4 * layers} composites, but found {count}")
    return elapsed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, metavar="MODEL")
    parser.add_argument("--growth", action="store_true", help="time 40 layers and 400")
    args = parser.parse_args()
    verdicts = []
    for model in args.models:
        graph, feeds = frontend.convert(model), feeds_of(model)
        expected = list(ir.run(graph, feeds).values())
        verdicts.append(report(str(model), graph, feeds, expected))
        exported = frontend.convert(frontend.to_onnx(graph, opset=13))
        verdicts.append(report(f"{model} at opset 13", exported, feeds, expected))
    if args.growth:
        small, large = (min(seconds(layers) for _ in range(3)) for layers in (40, 400))
        print(
            f"40 layers: {small:.2f} s of CPU; 400: {large:.2f} s, {large / small:.1f} times that"
        )
        verdicts.append(large / small <= MOST_GROWTH)
    print(f"{sum(verdicts)} of {len(verdicts)} pass")
    return int(not verdicts or not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
