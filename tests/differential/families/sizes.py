"""Sizes computed from shapes, as exporters write them, and tensors made from sizes."""

import numpy as np
from onnx import numpy_helper

from tests.differential.graph import code
from tests.differential.recipes import draws


def ints(g, *numbers):
    return g.constant(numbers, "int64")


def vector(g, *parts):
    """Of numbers and sizes."""
    if all(isinstance(part, int) for part in parts):
        return g.parameter(parts)
    parts = [ints(g, part) if isinstance(part, int) else part for part in parts]
    return g.op("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]


def dim(g, x, axis):
    """The size of an axis, as a vector of one int64."""
    axis %= x.rank
    if g.opset >= 15 and g.chance(0.6):
        return g.op("Shape", x, start=axis, end=axis + 1)
    if g.chance(0.3):
        return g.op("Slice", g.op("Shape", x), starts=ints(g, axis), ends=ints(g, axis + 1))
    return g.op("Gather", g.op("Shape", x), ints(g, axis))


def dim_or_number(g, x, axis):
    return x.shape[axis] if isinstance(x.shape[axis], int) else dim(g, x, axis)


def size(g, depth=2):
    """A vector of one int64, which may be negative."""
    kind = g.rng.randrange(11 if depth else 4)
    if kind == 0:
        return ints(g, g.pick(-3, -1, 0, 1, 1, 2, 2, 3, 5))
    if kind < 6:
        x = g.pick(*[x for x in g.tensors if x.rank] or [g.input("float32", [g.size()])])
        return dim(g, x, g.rng.randrange(x.rank))
    a = size(g, depth - 1)
    if kind == 6:
        return g.op(g.pick("Div", "Mod", "Mul"), a, ints(g, g.pick(2, 3, -2)))
    if kind == 7:
        factor = g.constant(g.pick(0.5, 1.5, 3.0, 0.7, -0.3), "float32")
        scaled = g.op(g.pick("Mul", "Div"), _cast(g, a, "float32"), factor, exact=True)
        return _cast(g, g.op(g.pick("Floor", "Ceil", "Round", "Abs"), scaled), "int64")
    if kind == 8 and g.chance(0.5):
        return g.op("Where", g.op(g.pick("Equal", "Less"), a, size(g, 0)), size(g, 0), a)
    if kind == 8:
        narrow = _cast(g, g.op(g.pick("Neg", "Abs"), a), g.pick("int32", "int8", "bool"))
        return _cast(g, narrow, "int64")
    return g.op(g.pick("Add", "Sub", "Mul", "Min", "Max"), a, size(g, 0))


def size_or(g, *numbers):
    return size(g) if g.chance(0.35) else g.pick(*numbers)


def scalar(g, x):
    return g.op("Squeeze", x, axes=ints(g, 0))


def _cast(g, x, dtype):
    return g.op("Cast", x, to=code(dtype))


@draws("Shape")
def shape(g, operator):
    ends = range(-5, 6)
    return g.op(operator, g.operand(operator), start=g.maybe(*ends), end=g.maybe(*ends))


@draws("Size")
def count(g, operator):
    return g.op(operator, g.operand(operator))


@draws("Constant")
def constant(g, operator):
    forms = {"value": numpy_helper.from_array(g.elements(g.dtype(), [2, 1][: g.pick(0, 1, 2)]))}
    if g.opset >= 12:
        forms |= {"value_int": -3, "value_ints": [1, 4], "value_float": 1.5, "value_floats": [0.5]}
    key = g.pick(*forms)
    return g.op(operator, exact=True, **{key: forms[key]})


@draws("ConstantOfShape")
def constant_of_shape(g, operator):
    target = vector(g, *(size_or(g, 0, 1, 2, 3) for _ in range(g.pick(0, 1, 2, 2))))
    return g.op(
        operator, target, value=g.maybe(numpy_helper.from_array(g.elements(g.dtype(), [1])))
    )


@draws("Range", weight=3)
def count_up(g, operator):
    dtype = g.dtype(("int64", "int32", "int16", "float32", "float64"))

    def end():
        if g.chance(0.4):
            return g.fresh(dtype, [])
        number = scalar(g, size(g))
        return number if dtype == "int64" else _cast(g, number, dtype)

    steps = (1, 1, 2, 3, -1, -2, *[0.5, -1.5] * (np.dtype(dtype).kind == "f"))
    return g.op(operator, end(), end(), g.parameter(g.pick(*steps), dtype), exact=True)


@draws("EyeLike")
def eye_like(g, operator):
    dtype = g.maybe(*map(code, ("float32", "float64", "int32", "int64")))
    return g.op(operator, g.operand(operator, [2]), k=g.maybe(-4, -1, 0, 1, 2, 7), dtype=dtype)
