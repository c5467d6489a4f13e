"""Arithmetic, logic, activations and casts."""

import numpy as np

from tests.differential.families.sizes import size
from tests.differential.graph import DTYPES, FLOATS, INTEGERS, code
from tests.differential.recipes import draws


def with_extremes(g, operator, among=DTYPES, chance=0.15):
    """An operand. Now and then it has NaN and infinities, or the ends of its integer range."""
    x = g.operand(operator, among=among)
    if x.dtype.kind == "b" or not g.chance(chance):
        return x
    if x.is_float:
        return g.input(x.dtype, x.shape, among=[np.nan, np.inf, -np.inf, -0.0, 1, -2.5, 30, -30])
    limits = np.iinfo(x.dtype)
    return g.input(x.dtype, x.shape, among=[limits.min, limits.max, limits.max - 1, 0, 1, 3])


@draws("""Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp Floor HardSwish
    Identity Log Mish Neg Not Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan
    Tanh""")
def unary(g, operator):
    return g.op(operator, with_extremes(g, operator))


@draws("IsNaN IsInf")
def classify(g, operator):
    x = with_extremes(g, operator, chance=0.8)
    return g.op(operator, x, detect_negative=g.maybe(0, 1), detect_positive=g.maybe(0, 1))


@draws("Celu Elu Gelu HardSigmoid LeakyRelu Selu Swish ThresholdedRelu")
def activation(g, operator):
    """onnxruntime gives Gelu of doubles the constants of floats."""
    return g.op(
        operator,
        with_extremes(g, operator, FLOATS[:2] if operator == "Gelu" else FLOATS),
        alpha=g.maybe(0.25, 0.5, 1.0, 2.0),
        beta=g.maybe(0.25, -0.5),
        gamma=g.maybe(0.5, 2.0),
        approximate=g.maybe("none", "tanh"),
    )


@draws("Shrink")
def shrink(g, operator):
    x = g.operand(operator, among=(*FLOATS, "int8", "int32", "int64"))
    return g.op(operator, x, bias=g.maybe(1.0, -2.0, 0.5), lambd=g.maybe(0.0, 1.5, 2.0))


@draws("Dropout")
def dropout(g, operator):
    x = g.operand(operator)
    ratio = g.maybe(g.constant(0.25, "float32"))
    training = g.maybe(g.constant(False))
    outputs = g.pick(1, 2) if g.opset >= 12 else 1
    return g.op(operator, x, ratio=ratio, training_mode=training, outputs=outputs)


def _in_any_order(g, *operands):
    return g.rng.sample(operands, len(operands))


@draws("Add Mul Sub", weight=4)
@draws("And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual Or Xor")
def binary(g, operator):
    x = with_extremes(g, operator)
    y = g.op("Cast", size(g), to=code(x.dtype)) if g.chance(0.1) else g.partner(x)
    return g.op(operator, *_in_any_order(g, x, y))


@draws("Max Mean Min Sum")
def variadic(g, operator):
    x = with_extremes(g, operator)
    others = [g.partner(x, may_grow=False) for _ in range(g.pick(0, 1, 1, 2))]
    return g.op(operator, *_in_any_order(g, x, *(others if g.opset > 7 else [x])))


@draws("Div Mod", weight=2)
def divide(g, operator):
    """No integer is divided by 0, and the least is not divided by -1: both trap."""
    x = with_extremes(g, operator)
    divisors = {"f": [-3, -0.5, 0, 1, 1.5, 2], "i": [-3, -2, 1, 2, 5], "u": [1, 2, 3, 5]}
    fmod = 1 if x.is_float else g.maybe(0, 1)
    return g.op(operator, x, g.partner(x, among=divisors[x.dtype.kind]), fmod=fmod)


@draws("Pow", weight=2)
def power(g, operator):
    x = g.operand(operator)
    dtype = g.pick(x.dtype, x.dtype, "float32", "int64", "int32") if g.opset >= 12 else x.dtype
    exponents = [0, 1, 2, 3, *[-1, -2] * x.is_float]
    if x.is_float and np.dtype(dtype).kind == "f":
        exponents += [0.5, -0.5, 1.5]
    return g.op(operator, x, g.partner(x, dtype, among=exponents))


@draws("BitShift")
def shift(g, operator):
    x = with_extremes(g, operator)
    return g.op(operator, x, g.partner(x, low=0, high=7), direction=g.pick("LEFT", "RIGHT"))


@draws("PRelu")
def prelu(g, operator):
    x = with_extremes(g, operator)
    return g.op(operator, x, g.partner(x, may_grow=False))


@draws("Clip", weight=2)
def clip(g, operator):
    x = with_extremes(g, operator)
    return g.op(operator, x, min=g.maybe(g.fresh(x.dtype, [])), max=g.maybe(g.fresh(x.dtype, [])))


@draws("Where", weight=2)
def where(g, operator):
    x = with_extremes(g, "Identity")
    return g.op(operator, g.partner(x, "bool"), *_in_any_order(g, x, g.partner(x, may_grow=False)))


@draws("Cast CastLike", weight=3)
def cast(g, operator):
    """A float that the integer cannot hold has no defined result."""
    dtype = np.dtype(g.pick(*DTYPES))
    x = g.operand(operator) if dtype.name in INTEGERS else with_extremes(g, operator)
    if not x.is_float and g.chance(0.3):
        x = with_extremes(g, operator, INTEGERS, chance=1)
    if x.is_float and dtype.kind == "u":
        x = g.op("Abs", x)
    if operator == "Cast":
        return g.op(operator, x, to=code(dtype))
    return g.op(operator, x, g.fresh(dtype, [g.size()]))


@draws("BitCast")
def bitcast(g, operator):
    """Arithmetic need not keep the sign of a zero, so a float is a new input."""
    x = g.operand(operator, among=(*FLOATS, *INTEGERS))
    x = g.input(x.dtype, x.shape) if x.is_float else x
    dtype = g.pick(*(name for name in INTEGERS if np.dtype(name).itemsize == x.dtype.itemsize))
    return g.op(operator, x, to=code(dtype))
