"""Synthetic models that show how time and memory grow. Each function checks its result."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

import frontend
import ir
from benchmarks.workers import peak_megabytes, seconds


def _model(signature: str, lines: Iterable[str]) -> onnx.ModelProto:
    header = '<ir_version: 10, opset_import: ["" : 21]>'
    return onnx.parser.parse_model(f"{header} g {signature} {{ {' '.join(lines)} }}")


def _convert_and_run(model: onnx.ModelProto, feeds: dict[str, Any], expected: Any) -> float:
    outputs: list[Any] = []
    elapsed = seconds(lambda: outputs.extend(ir.run(frontend.convert(model), feeds).values()))
    if not (outputs[-1] == expected).all():
        raise AssertionError(f"expected {expected}, but found {outputs[-1]}")
    return elapsed


def chain(nodes: int, width: int = 4) -> float:
    """Every four nodes take ``v`` to ``v + 1``."""
    steps = "Add(v{}, one)", "Neg(v{})", "Abs(v{})", "Relu(v{})"
    lines = (f"v{i + 1} = {steps[i % 4].format(i)}" for i in range(nodes))
    model = _model(f"(float[N] v0) => (float[N] v{nodes}) <float one = {{1}}>", lines)
    return _convert_and_run(model, {"v0": np.zeros(width, np.float32)}, nodes // 4)


def loop(trips: int) -> float:
    body = """b (int64 i, bool go, float[4] v) => (bool again, float[4] next, float[4] item) {
        again = Identity(go) next = Add(v, one) item = Identity(next)
    }"""
    signature = "(int64 n, float[4] x) => (float[4] last, float[N, 4] all) <float one = {1}>"
    model = _model(signature, [f'last, all = Loop(n, "", x) <body = {body}>'])
    feeds = {"n": trips, "x": np.zeros(4, np.float32)}
    return _convert_and_run(model, feeds, np.arange(1, trips + 1)[:, None])


def concat(inputs: int) -> float:
    feeds = {f"x{i}": np.full(1, i, np.float32) for i in range(inputs)}
    signature = f"({', '.join(f'float[1] {name}' for name in feeds)}) => (float[N] y)"
    model = _model(signature, [f"y = Concat<axis = 0>({', '.join(feeds)})"])
    return _convert_and_run(model, feeds, np.arange(inputs))


def growth(measure: Callable[[int], float], size: int, repeats: int = 3) -> tuple[float, float]:
    """The best seconds at a tenth of the size, and at the size."""
    small, large = (min(measure(n) for _ in range(repeats)) for n in (size // 10, size))
    return small, large


def peak_of_wide_chain() -> float:
    chain(200, width=16 << 20)
    return peak_megabytes()


def peak_of_external_weights() -> float:
    """48 matrices of 64 MiB, in a sparse file: reading its holes would take memory all the same."""
    layers, side = 48, 4096
    length = 4 * side * side
    lines = (f"v{i + 1} = Gemm<transB = 1>(v{i}, w{i})" for i in range(layers))
    model = _model(f"(float[N, {side}] v0) => (float[N, {side}] v{layers})", lines)
    for i in range(layers):
        weight = model.graph.initializer.add(name=f"w{i}", dims=[side, side])
        weight.data_type, weight.data_location = weight.FLOAT, weight.EXTERNAL
        for key, value in {"location": "weights", "offset": i * length, "length": length}.items():
            weight.external_data.add(key=key, value=str(value))
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "weights").open("wb") as file:
            file.truncate(layers * length)
        Path(folder, "model.onnx").write_bytes(model.SerializeToString())
        frontend.convert(Path(folder, "model.onnx"))
    return peak_megabytes()
