"""What ONNX can say but onnxruntime's CPU provider refuses, or gets wrong."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from frontend.export.inspecting import is_all, made_by, sole_number
from frontend.export.operators import Operator, operator_of
from ir import Graph, Node, Op, OptionalType, Value, ops
from ir.core import dtypes
from ir.core.combiner import MAX, MIN, SUM
from ir.core.dtypes import FLOAT16, FLOAT32, FLOATS, INTEGERS, MINIFLOATS, DType
from ir.ops.sampling.filters import Cubic, Linear

_INTEGERS = "int8 uint8 int16 uint16 int32 uint32 int64 uint64"
_PLAIN = f"{_INTEGERS} float double bool string"

# The dtypes for which onnxruntime's CPU provider has working kernels, where it lacks some that the
# schema allows. It runs float16 wherever it runs float.
_KERNELS = {
    operator: frozenset(names.split())
    for names, operators in {
        "float": """Acos Acosh Asin Asinh Atan Atanh Attention AveragePool Conv ConvTranspose Cosh
            Det Elu Erf Gelu GlobalAveragePool GRU HardSigmoid HardSwish InstanceNormalization
            LayerNormalization LeakyRelu LSTM MaxRoiPool NonMaxSuppression PRelu RMSNormalization
            RNN RotaryEmbedding Sinh Softplus Swish Tan""",
        "float double": """BatchNormalization Ceil Cos DeformConv DFT Exp Floor Gemm GridSample
            IsNaN Log LogSoftmax ReduceMean RoiAlign Round Sigmoid Sin Softmax Sqrt Tanh""",
        "float double int32 int64": "CumProd CumSum Einsum MatMul Pow ReduceProd ReduceSum",
        "float double int8 int32": "Relu",
        "float double int8 uint8": "MaxPool",
        "float int8 uint8 int32": "Resize",
        "float double int8 int16 int32 int64": "Neg",
        "float double int8 uint8 int32 int64": "ArgMax ArgMin ReduceMax ReduceMin TopK",
        "float double uint8 int32 int64 string": "Where",
        "float double int8 uint8 int32 uint32 int64 uint64": "Clip Max Min",
        "float double int8 uint8 int32 uint32 int64 uint64 bool": "Pad",
        "float double int32 int64 bool string": "SplitToSequence",
        "uint8 uint16 uint32 uint64": "BitShift",
        _PLAIN: """Abs Add Div Equal Expand Greater GreaterOrEqual Less LessOrEqual Mod Mul
            ScatterElements ScatterND Sub""",
        f"{_PLAIN} bfloat16": """Concat Gather GatherElements GatherND Identity Reshape Shape Slice
            Squeeze Transpose Unsqueeze""",
    }.items()
    for operator in operators.split()
}

_LATE_KERNELS = {("Clip", "double"): 12}
"""The first opset at which there is a kernel, where the schema had the dtype before."""

_FUNCTIONS = {"Swish": 24}
"""Operators that it runs by their function bodies, and the last opset at which it finds those."""

_NEWEST_OPSET = 28
_LAST_OPSETS: dict[type[Op], int] = {
    **dict.fromkeys([ops.RandomUniform, ops.RoiAlign, ops.RoiPool], 21),
    **dict.fromkeys([ops.Quantize, ops.Dequantize], 27),
}
"""There are no kernels for the later versions of their operators."""

_INTERPOLATED_AXES: dict[type, dict[int, list[set[int]]]] = {
    Linear: {2: [{0, 1}], 3: [{1, 2}], 4: [{2, 3}, {1, 2}], 5: [{2, 3, 4}]},
    Cubic: {2: [{0, 1}], 4: [{2, 3}]},
}
"""By rank, the sets of axes along which Resize can interpolate."""

_POOLS = (ops.MaxPool, ops.AvgPool, ops.ReduceWindow)
_LAYERS = (ops.Rnn, ops.Gru, ops.Lstm)
_REFUSING_EMPTY = {
    *(ops.Conv, ops.ConvTranspose, ops.IntegerConv, ops.IntegerMatmul, ops.Resize, ops.Attention),
    *(ops.Normalize, ops.RmsNorm, *_POOLS, *_LAYERS),
}


@cache
def has_kernel(operator: str, opset: int, dtype: DType) -> bool:
    name = dtypes.onnx_name(FLOAT32 if dtype == FLOAT16 else dtype)
    if opset < _LATE_KERNELS.get((operator, name), 0) or opset > _FUNCTIONS.get(operator, opset):
        return False
    return operator not in _KERNELS or name in _KERNELS[operator]


def last_opset(node: Node) -> int:
    """The newest opset at which onnxruntime loads a model that has the node."""
    if any(isinstance(value.type, OptionalType) for value in node.outputs):
        return 27
    return _LAST_OPSETS.get(type(node.op), _NEWEST_OPSET)


def is_slowed_by_names(written: Graph) -> bool:
    """Whether it has a residual sum of open sizes that a layer norm reads, whole or spelled out.

    Told that the two terms have the same sizes, onnxruntime fuses these to SkipLayerNormalization,
    which is slower on a CPU than they are apart.
    """
    norms = (
        n for n in written.nodes if operator_of(n).type in ("LayerNormalization", "ReduceMean")
    )
    sums = (norm.inputs[0].producer for norm in norms)
    return any(
        isinstance(node.op, Operator) and node.op.type == "Add" and _are_open_twins(*node.inputs)
        for node in sums
    )


def _are_open_twins(x: Value, y: Value) -> bool:
    return x.type == y.type and len(x.type.shape or ()) == 3 and x.tensor.static_shape is None


def runs(node: Node) -> bool:
    """Whether onnxruntime runs the node's operator rightly, given a kernel for its dtype."""
    if type(node.op) in _REFUSING_EMPTY:
        tensors = node.inputs[:3] + node.outputs
        if any(0 in (value.type.shape or ()) for value in tensors):
            return False
    test = _TESTS.get(type(node.op))
    return test is None or test(node.op, *node.inputs)


def _power(op: ops.Pow, x: Value, y: Value) -> bool:
    """Integers go through doubles, which neither wrap nor hold 64 bits, but for these powers."""
    return x.dtype in FLOATS or is_all(y, 2) or is_all(y, 3)


def _reduce(op: ops.Reduce, x: Value) -> bool:
    """Integers are added and multiplied as doubles."""
    if x.dtype not in INTEGERS or op.combiner in (MAX, MIN) or x.type.shape is None:
        return True
    source, *_ = made_by(x, ops.Cast) or [x]
    return op.combiner is SUM and source.dtype.itemsize <= 4 and source.dtype not in FLOATS


def _pool(op: ops.MaxPool, x: Value) -> bool:
    margins = zip(op.before + op.after, op.sizes * 2, strict=True)
    return len(op.sizes) <= 3 and all(margin < size for margin, size in margins)


def _pad_mode(op: ops.PadMode, x: Value, *sides: Value) -> bool:
    """It goes over the tensor only once."""
    return op.border is ops.Border.EDGE or all(
        side.constant is not None
        and not any(
            isinstance(n, int) and n <= m for m, n in zip(side.constant, x.shape, strict=True)
        )
        for side in sides
    )


def _resize(op: ops.Resize, x: Value, *_: Value) -> bool:
    by_rank = _INTERPOLATED_AXES.get(type(op.filter))
    return by_rank is None or any(axes.issuperset(op.axes) for axes in by_rank.get(x.rank, []))


def _layer(op: ops.Rnn, *_: Value) -> bool:
    """Softplus overflows, ThresholdedRelu drops the threshold, and RNN misreads parameters."""
    return not any(
        activation.function in (ops.Function.SOFTPLUS, ops.Function.THRESHOLDED_RELU)
        or (isinstance(op, ops.Rnn) and activation.parameters)
        for way in op.activations
        for activation in way
    )


def _integer_conv(op: ops.IntegerConv, x: Value, w: Value, x_zero: Value, w_zero: Value) -> bool:
    """Every filter must have the same zero point."""
    return w_zero.rank == 0 or sole_number(w_zero) is not None


_TESTS: dict[type[Op], Callable[..., bool]] = {
    ops.Bitcast: lambda op, x: MINIFLOATS.isdisjoint([x.dtype, op.dtype]),
    ops.DeformConv: lambda op, x, *_: x.rank == 4,
    ops.GridSample: lambda op, x, _: x.rank == 4 or (x.rank == 5 and op.filter != Cubic()),
    ops.IntegerConv: _integer_conv,
    ops.PadMode: _pad_mode,
    ops.Pow: _power,
    ops.Reduce: _reduce,
    ops.Resize: _resize,
    **dict.fromkeys(_POOLS, _pool),
    **dict.fromkeys(_LAYERS, _layer),
}
