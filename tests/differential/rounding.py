"""How far two right implementations may differ in a value.

Inputs are small multiples of a half, so most results are exact, and are compared for equality. The
others carry a bound on their error. Only an operator whose slope is bounded may read one of those,
so a last bit never meets a step, a pole or a tie.
"""

import numpy as np
from attrs import evolve

from tests.differential import oracle
from tests.differential.values import EXACT, RejectedError, Tolerance

MEASURING = frozenset(["Shape", "Size", "EyeLike", "SequenceLength"])
"""These read no elements."""

SELECTING = frozenset(
    [
        "Abs",
        "CenterCropPad",
        "Clip",
        "Compress",
        "Concat",
        "ConcatFromSequence",
        "ConstantOfShape",
        "DepthToSpace",
        "Dropout",
        "Expand",
        "Flatten",
        "Gather",
        "GatherElements",
        "GatherND",
        "GlobalMaxPool",
        "Identity",
        "Max",
        "MaxPool",
        "MaxUnpool",
        "Min",
        "Neg",
        "OneHot",
        "Pad",
        "ReduceMax",
        "ReduceMin",
        "Relu",
        "Reshape",
        "ReverseSequence",
        "Scatter",
        "SequenceAt",
        "SequenceConstruct",
        "SequenceErase",
        "SequenceInsert",
        "Slice",
        "SpaceToDepth",
        "Split",
        "SplitToSequence",
        "Squeeze",
        "TensorScatter",
        "Tile",
        "Transpose",
        "Trilu",
        "Unsqueeze",
        "Where",
    ]
)
"""Each result is one of the operands' elements, but for its sign."""

STEPPED = frozenset(
    [
        "BitCast",
        "Ceil",
        "Floor",
        "Hardmax",
        "MaxRoiPool",
        "Mod",
        "Round",
        "Sign",
        "ThresholdedRelu",
        "TopK",
        "Unique",
    ]
)
"""Exact on exact operands, as is every result that is not a float."""

POLYNOMIAL = frozenset(
    [
        "Add",
        "Col2Im",
        "Conv",
        "ConvTranspose",
        "CumSum",
        "Einsum",
        "Gemm",
        "MatMul",
        "Mul",
        "ReduceL1",
        "ReduceSum",
        "ReduceSumSquare",
        "Sub",
        "Sum",
    ]
)
"""Sums of products of at most two elements."""

SMOOTH = frozenset(
    [
        "Asinh",
        "Atan",
        "AveragePool",
        "Cast",
        "CastLike",
        "Cos",
        "Elu",
        "Erf",
        "Gelu",
        "GlobalAveragePool",
        "HardSigmoid",
        "HardSwish",
        "LeakyRelu",
        "LogSoftmax",
        "Mean",
        "Mish",
        "ReduceLogSumExp",
        "ReduceMean",
        "Sigmoid",
        "Sin",
        "Softmax",
        "Softplus",
        "Softsign",
        "Tanh",
    ]
)
STEEPEST = 2
"""No result of a smooth operator moves further than this times the operands' greatest error."""

POSITIONAL = frozenset(["DFT", "GridSample", "Resize", "RoiAlign"])
"""These compute positions in floats, and so lose in proportion to the length of an axis."""

ULPS = {2: 2, 4: 16, 8: 16}
"""What one operator may lose, by the size of the float. float16 is computed in float32."""

GRID = 4
"""Products of two multiples of 1 / GRID, scaled by one more, are multiples of 1 / GRID**3."""


def tolerance_of(node, y, runs):
    """Of the node's result ``y``. Rejects a node that could turn rounding into a large error."""
    operator, error = node.operator, max((x.error for x in node.reads), default=0)
    if operator in MEASURING:
        return EXACT
    if _hangs_on_a_zero(node, y, error):
        raise RejectedError
    if y.is_float and operator in SELECTING:
        return Tolerance(error)
    if y.is_float and operator in POLYNOMIAL:
        return _of_polynomial(node, y.dtype, error, runs)
    if error and not (y.is_float and operator in SMOOTH):
        raise RejectedError
    if not y.is_float or operator in STEPPED or (not error and _is_lossless_cast(node, y)):
        return EXACT
    floats = [x for x in node.reads if x.is_float]
    scale = max([1, *(x.magnitude for x in floats)])
    if operator in POSITIONAL:
        scale *= 2 * max(max(array.shape) for array in node.operands[0].arrays)
    rounding = max(_rounding(x.dtype) for x in (y, *floats))
    return Tolerance(STEEPEST * error + rounding * scale, rounding)


def _hangs_on_a_zero(node, y, error):
    """Arithmetic may give a zero either sign, and rounding may turn one into a tiny number."""
    if node.operator in ("Pow", "Reciprocal"):
        return node.operands[0].node and np.isinf(y.elements).any()
    return error and any(np.isinf(x.elements).any() for x in node.reads)


def _rounding(dtype):
    return ULPS[dtype.itemsize] * float(np.finfo(dtype).eps)


def _is_lossless_cast(node, y):
    return node.operator in ("Cast", "CastLike") and np.array_equal(
        node.operands[0].elements, y.elements, equal_nan=True
    )


def _of_polynomial(node, dtype, error, runs):
    """The operator itself, on magnitudes, bounds each partial sum and what errors add to it."""
    kernel = oracle.kernel(evolve(node, operator=node.operator.replace("Sub", "Add")), 1)

    def bound(run, errors):
        def magnitudes(x):
            array = x.arrays[run]
            if not x.is_float:
                return array
            return np.where(np.isfinite(array), abs(array) + errors * x.error, 0).astype(x.dtype)

        return kernel(magnitudes)[0].astype(float)

    sums = {run: bound(run, errors=0) for run in runs}
    greatest = max(x.max(initial=0) for x in sums.values())
    if not np.isfinite(greatest):
        raise RejectedError
    fits = greatest * GRID**3 * float(np.finfo(dtype).eps) <= 2
    if not error and fits and all(_is_on_grid(x) for x in node.reads if x.is_float):
        return EXACT
    carried = error and max((bound(run, errors=1) - sums[run]).max(initial=0) for run in runs)
    return Tolerance(carried + _rounding(dtype) * greatest)


def _is_on_grid(x):
    return not (x.elements[np.isfinite(x.elements)] * GRID % 1).any()


def mismatch(found, expected, tolerance):
    """What is wrong with ``found``, or None. A NaN matches a NaN, and 0 matches -0."""
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"{found.dtype}{list(found.shape)}, not {expected.dtype}{list(expected.shape)}"
    right = found == expected
    if right.all():
        return None
    if expected.dtype.kind == "f":
        wide = expected.astype(float)
        allowed = tolerance.absolute + tolerance.relative * abs(wide)
        close = np.isfinite(wide) & (abs(found - wide) <= allowed)
        right = right | close | (np.isnan(found) & np.isnan(wide))
        if right.all():
            return None
    at = tuple(np.argwhere(~right)[0].tolist())
    return f"{found[at]} at {list(at)}, not {expected[at]} (within {tolerance.absolute:.1e})"
