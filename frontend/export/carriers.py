"""Which dtypes an operator takes, and the wider ones that can carry those that it does not."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np

from ir.core import dtypes
from ir.core.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, FLOATS, INT64, STRING, DType

UINT64: DType = np.dtype(np.uint64)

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

_COPYING = frozenset(["GridSample", "MaxPool", "Resize"])
"""Given integers, these only choose among them, so that a float can carry one."""

ORDERING = frozenset(["ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "TopK"])
"""int64 carries uint64 through these only if it is shifted by half its range."""

_WIDER = tuple(map(np.dtype, ["uint8", "int8", "int32", "uint32", "int64", "uint64"]))


def has_kernel(operator: str, dtype: DType) -> bool:
    name = dtypes.spell(FLOAT32 if dtype == FLOAT16 else dtype)
    return operator not in _KERNELS or name in _KERNELS[operator]


def allowed_carriers(operator: str, dtype: DType, allowed: Collection[str]) -> list[DType]:
    """``dtype`` and whatever can carry it, best first, as far as a schema allows them."""
    candidates = (dtype, *_carriers(operator, dtype))
    return [wide for wide in candidates if f"tensor({dtypes.spell(wide)})" in allowed]


def _carriers(operator: str, dtype: DType) -> Iterator[DType]:
    if dtype in FLOATS:
        yield dtypes.widened(dtype)
    elif dtype == UINT64:
        yield INT64  # sums, products and copies have the same bits
    elif dtype != STRING and dtype.kind != "c":
        least, greatest = dtypes.finite_range(dtype)
        for wide in _WIDER:
            low, high = dtypes.finite_range(wide)
            if low <= least and greatest <= high:
                yield wide
        if operator in _COPYING and (dtype == BOOL or dtype.itemsize <= 4):
            yield FLOAT32 if dtype.itemsize <= 2 else FLOAT64
