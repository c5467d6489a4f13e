"""Each reading has its line in the docs, is needed, and covers no fault."""

import pathlib

import numpy as np
import pytest

from tests.differential import drawing, judging, readings  # noqa: F401 (drawing fills the table)
from tests.differential.families.sizes import ints
from tests.differential.graph import Graph
from tests.differential.judging import first_difference
from tests.differential.models import Cut
from tests.differential.paths import PATHS, Path

PAGE = pathlib.Path(__file__).parents[2] / "docs" / "spec-readings.md"
N, RUN = (4, 1, 0), 2
"""Every example departs from onnxruntime in the last run, where N is 0."""


def floats(g, *shape):
    return g.input("float32", shape, low=1)


def pool(g, operator, length, batch=1, **attributes):
    return g.op(operator, floats(g, batch, 1, length), **attributes)


def reshaped(g, x):
    length = g.op("Shape", floats(g, N))
    return g.op("Reshape", x, g.op("Concat", length, ints(g, -1), axis=0))


def no_products(g):
    scale, zero = g.constant(1, "float32"), g.constant(77, "uint8")
    a, b = g.input("uint8", [8, N]), g.input("uint8", [N, 8])
    return g.op("QLinearMatMul", a, scale, zero, b, scale, zero, scale, zero)


def recurrence(g):
    weights = floats(g, 1, 1, 1)
    named = {"initial_h": floats(g, 1, 1, 1), "hidden_size": 1}
    return g.op("RNN", floats(g, N, 1, 1), weights, weights, outputs=2, **named)[1]


def joined(g):
    parts = g.op("SequenceConstruct", floats(g, N, 2), floats(g, N, (2, 2, 1)))
    return g.op("ConcatFromSequence", parts, axis=0)


def resized(g):
    x = g.made([1, 7], lambda sizes, run: np.arange(7, dtype="float32").reshape(sizes))
    return g.op("Resize", x, sizes=ints(g, 1, 1), mode="nearest", nearest_mode="floor")


def clipped(g):
    g.opset = 11
    return g.op("Clip", g.input("float16", [1], among=[np.inf]))


STEPPING_OVER = {"kernel_shape": [2], "dilations": [2], "pads": [1, 1]}
SAME = {"kernel_shape": [1], "strides": [2], "auto_pad": "SAME_UPPER"}
EXAMPLES = {
    "mean of nothing": lambda g: g.op("ReduceMean", floats(g, N)),
    "extreme of nothing": lambda g: g.op("ArgMax", floats(g, N, N)),
    "code computed for nothing": lambda g: reshaped(g, floats(g, 3, N)),
    "code computed in a target": lambda g: reshaped(g, floats(g, (2, 2, 3), 4)),
    "pool over nothing": lambda g: pool(
        g, "AveragePool", N, kernel_shape=[1], strides=[3], batch=N, ceil_mode=1
    ),
    "empty parts that differ": joined,
    "index out of range": lambda g: g.op("GatherND", floats(g, N, N), ints(g, 0)),
    "window far wider than the input": (
        lambda g: pool(g, "MaxPool", (4, 4, 1), kernel_shape=[4], strides=[2])
    ),
    "window wider than the input": (
        lambda g: pool(g, "MaxPool", (4, 4, 1), kernel_shape=[2], strides=[2])
    ),
    "average of only padding": lambda g: pool(g, "AveragePool", 1, **STEPPING_OVER),
    "maximum of only padding": lambda g: pool(g, "MaxPool", 1, **STEPPING_OVER),
    "same with a short kernel": (
        lambda g: g.op("ConvTranspose", floats(g, 1, 1, 2), floats(g, 1, 1, 1), **SAME)
    ),
    "sum of no products": no_products,
    "sign of nan": lambda g: g.op("Sign", g.input("float16", [1], among=[np.nan])),
    "clip of infinity": clipped,
    "nearest at a tie": resized,
    "recurrence over nothing": recurrence,
    "transform of nothing": lambda g: g.op("DFT", floats(g, 1, N, 2), axis=1),
}
UNPREDICTABLE = "sum of no products"
"""Memory that onnxruntime leaves unwritten may happen to be right."""

each_reading = pytest.mark.parametrize("reading", readings.READINGS, ids=lambda found: found.name)


def example(reading):
    return Cut([EXAMPLES[reading.name](Graph(0, 21))])


@each_reading
def test_a_reading_quotes_its_line(reading):
    rows = [line for line in PAGE.read_text("utf-8").splitlines() if reading.quote in line]
    assert len(rows) == 1
    subject = rows[0].split("|")[1]
    assert any(name in subject for name in (*reading.operators, "Pools", "All"))


@each_reading
def test_a_reading_is_needed(reading, monkeypatch):
    cut = example(reading)
    assert cut.readings(RUN) == [reading]
    assert first_difference(cut, [RUN], PATHS) is None
    monkeypatch.setattr(readings, "READINGS", [])
    assert reading.name == UNPREDICTABLE or first_difference(example(reading), [RUN], PATHS)


@each_reading
def test_a_reading_covers_no_other_result_or_error(reading, monkeypatch):
    monkeypatch.setattr(judging, "_converted", lambda model: None)  # which may refuse, too
    cut = example(reading)
    (expected,) = cut.outputs[0].arrays[RUN:]
    for fault in (lambda feeds: [expected[None]], lambda feeds: 1 / 0):
        assert first_difference(cut, [RUN], {"": Path(lambda graph, fault=fault: fault)})
    assert reading.binds_exports or not all(x.arrays[RUN].size for x in cut.inputs + cut.outputs)
