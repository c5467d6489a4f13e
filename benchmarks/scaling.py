"""Synthetic models that show how time and memory grow. Each function checks its result."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

import frontend
import ir
from benchmarks.tables import heading, row
from benchmarks.workers import in_new_process, peak_megabytes, seconds

_LONG_CHAIN = 100_000


def _model(signature: str, lines: Iterable[str]) -> onnx.ModelProto:
    header = '<ir_version: 10, opset_import: ["" : 21]>'
    return onnx.parser.parse_model(f"{header} g {signature} {{ {' '.join(lines)} }}")


def _convert_and_run(model: onnx.ModelProto, feeds: dict[str, Any], expected: Any) -> float:
    outputs: list[Any] = []
    elapsed = seconds(lambda: outputs.extend(ir.run(frontend.convert(model), feeds).values()))
    if not (outputs[-1] == expected).all():
        raise AssertionError(f"expected {expected}, but found {outputs[-1]}")
    return elapsed


def _chain(nodes: int) -> onnx.ModelProto:
    """Every four nodes take ``v`` to ``v + 1``."""
    steps = "Add(v{}, one)", "Neg(v{})", "Abs(v{})", "Relu(v{})"
    lines = (f"v{i + 1} = {steps[i % 4].format(i)}" for i in range(nodes))
    return _model(f"(float[N] v0) => (float[N] v{nodes}) <float one = {{1}}>", lines)


def chain(nodes: int, width: int = 4) -> float:
    return _convert_and_run(_chain(nodes), {"v0": np.zeros(width, np.float32)}, nodes // 4)


def convert_chain(nodes: int) -> float:
    return seconds(partial(frontend.convert, _chain(nodes)))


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
    measure(size // 100)  # which imports what it needs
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


def report(baseline: Path | None) -> None:
    heading("Task", "Seconds", "At a tenth of the size", "Ratio")
    for label, measure, size, repeats in (
        ("Convert a chain of {:,} nodes", convert_chain, _LONG_CHAIN, 2),
        ("Convert and run that chain", chain, _LONG_CHAIN, 1),
        ("Convert and run a Loop of {:,} trips with a scan output", loop, 20_000, 3),
        ("Convert and run a Concat of {:,} inputs", concat, 10_000, 3),
    ):
        small, large = in_new_process(growth, measure, size, repeats)
        row(label.format(size), f"{large:.3f}", f"{small:.3f}", f"{large / small:.1f}")
    if baseline:
        heading("Task", "Seconds", "Baseline", "Speed-up")
        times = [
            [in_new_process(convert_chain, _LONG_CHAIN, checkout=at) for at in (None, baseline)]
            for _ in range(2)
        ]
        ours, theirs = map(min, zip(*times, strict=True))
        cells = (f"{figure:.2f}" for figure in (ours, theirs, theirs / ours))
        row(f"Convert a chain of {_LONG_CHAIN:,} nodes", *cells)
    heading("Task", "Peak memory, MB")
    for label, peak in (
        ("Convert a model with 3 GiB of external weights", peak_of_external_weights),
        ("Run a chain of 200 ops on a 64 MiB tensor", peak_of_wide_chain),
    ):
        row(label, f"{in_new_process(peak):.0f}")
