"""Every op class, and the classes of their attributes. docs/ir-ops.md says what each means."""

from ir.core.combiner import Combiner
from ir.core.op import Constant, Input
from ir.ops.activations import (
    Clip,
    Elu,
    Gelu,
    HardSigmoid,
    HardSwish,
    LeakyRelu,
    Prelu,
    Relu,
    Sigmoid,
    Softplus,
    Swish,
)
from ir.ops.attention import Attention, Rotary
from ir.ops.containers.optionals import OptionalEmpty, OptionalGet, OptionalHas, OptionalOf
from ir.ops.containers.sequences import (
    SequenceAt,
    SequenceErase,
    SequenceInsert,
    SequenceJoin,
    SequenceLength,
    SequenceOf,
)
from ir.ops.containers.splitting import Chunk, Partition, Unstack
from ir.ops.control.branching import If
from ir.ops.control.loops import Scan, While
from ir.ops.conv import Conv, ConvTranspose
from ir.ops.convert import Bitcast, Cast
from ir.ops.determinant import Det
from ir.ops.distances import SquaredDistances
from ir.ops.einsum import Einsum
from ir.ops.elementwise import (
    Abs,
    Add,
    And,
    Atan2,
    Cos,
    Div,
    Eq,
    Erf,
    Exp,
    Expm1,
    Floor,
    Le,
    Log,
    Log1p,
    Lt,
    Max,
    Min,
    Mul,
    Neg,
    Not,
    Or,
    Pow,
    Rem,
    Round,
    Select,
    Shl,
    Shr,
    Sin,
    Sqrt,
    Sub,
    Tanh,
    Xor,
)
from ir.ops.fourier import Dft
from ir.ops.gguf.dequantize import DequantizePacked
from ir.ops.grouped_matmul import GroupedMatmul
from ir.ops.image import DecodeImage
from ir.ops.index import Gather, Nonzero, PutAlong, Scatter, Take, TakeAlong
from ir.ops.integer_conv import IntegerConv
from ir.ops.layout import Broadcast, Concat, Pad, Reshape, Reverse, Slice, Transpose
from ir.ops.log_cum_sum_exp import LogCumSumExp
from ir.ops.lookup import Lookup
from ir.ops.maps import MapEntries, ZipMaps
from ir.ops.matmul import Matmul
from ir.ops.modulo import Mod
from ir.ops.normalization import BatchNorm, Normalize, RmsNorm
from ir.ops.padding import Border, PadMode
from ir.ops.pool import AvgPool, MaxPool, ReduceWindow
from ir.ops.quantization import Dequantize, IntegerMatmul, Quantize
from ir.ops.random import RandomUniform
from ir.ops.recurrent.activation import Activation, Function
from ir.ops.recurrent.cells import Gru, Lstm, Rnn
from ir.ops.reduce import ArgReduce, Argsort, Cumulate, Mean, Reduce
from ir.ops.sampling.alignment import Alignment, Crop
from ir.ops.sampling.blend import Blend
from ir.ops.sampling.deform_conv import DeformConv
from ir.ops.sampling.filters import Cubic, Linear, Nearest
from ir.ops.sampling.grid_sample import GridSample
from ir.ops.sampling.regions import RoiAlign, RoiPool
from ir.ops.sampling.resize import Resize
from ir.ops.sampling.sampler import Outside
from ir.ops.sizes import Check, Iota, ShapeOf, Sizes, Source
from ir.ops.softmax import LogSoftmax, Softmax
from ir.ops.strings import Alphabet, RegexMatch, StringCase, StringConcat, StringSplit
from ir.ops.suppression import NonMaxSuppression
from ir.ops.text_casts import FormatNumber, ParseNumber
from ir.ops.tokens import Tokenize
from ir.ops.top_k import TopK
from ir.ops.trees import TreeEnsemble
from ir.ops.trigonometry import Acos, Acosh, Asin, Asinh, Atan, Atanh, Cosh, Sinh, Tan

CORE = frozenset({
    *("add", "mul", "div", "rem", "pow", "max", "floor", "and", "eq", "lt", "select"),
    *("sqrt", "exp", "log", "sin", "cos", "tanh", "cast", "bitcast", "iota", "random_uniform"),
    *("reshape", "transpose", "broadcast", "slice", "concat", "gather", "scatter"),
    *("matmul", "reduce"),
})  # fmt: skip
"""Kernels for these give a backend every numeric op."""

__all__ = [
    "CORE",
    "Abs",
    "Acos",
    "Acosh",
    "Activation",
    "Add",
    "Alignment",
    "Alphabet",
    "And",
    "ArgReduce",
    "Argsort",
    "Asin",
    "Asinh",
    "Atan",
    "Atan2",
    "Atanh",
    "Attention",
    "AvgPool",
    "BatchNorm",
    "Bitcast",
    "Blend",
    "Border",
    "Broadcast",
    "Cast",
    "Check",
    "Chunk",
    "Clip",
    "Combiner",
    "Concat",
    "Constant",
    "Conv",
    "ConvTranspose",
    "Cos",
    "Cosh",
    "Crop",
    "Cubic",
    "Cumulate",
    "DecodeImage",
    "DeformConv",
    "Dequantize",
    "DequantizePacked",
    "Det",
    "Dft",
    "Div",
    "Einsum",
    "Elu",
    "Eq",
    "Erf",
    "Exp",
    "Expm1",
    "Floor",
    "FormatNumber",
    "Function",
    "Gather",
    "Gelu",
    "GridSample",
    "GroupedMatmul",
    "Gru",
    "HardSigmoid",
    "HardSwish",
    "If",
    "Input",
    "IntegerConv",
    "IntegerMatmul",
    "Iota",
    "Le",
    "LeakyRelu",
    "Linear",
    "Log",
    "Log1p",
    "LogCumSumExp",
    "LogSoftmax",
    "Lookup",
    "Lstm",
    "Lt",
    "MapEntries",
    "Matmul",
    "Max",
    "MaxPool",
    "Mean",
    "Min",
    "Mod",
    "Mul",
    "Nearest",
    "Neg",
    "NonMaxSuppression",
    "Nonzero",
    "Normalize",
    "Not",
    "OptionalEmpty",
    "OptionalGet",
    "OptionalHas",
    "OptionalOf",
    "Or",
    "Outside",
    "Pad",
    "PadMode",
    "ParseNumber",
    "Partition",
    "Pow",
    "Prelu",
    "PutAlong",
    "Quantize",
    "RandomUniform",
    "Reduce",
    "ReduceWindow",
    "RegexMatch",
    "Relu",
    "Rem",
    "Reshape",
    "Resize",
    "Reverse",
    "RmsNorm",
    "Rnn",
    "RoiAlign",
    "RoiPool",
    "Rotary",
    "Round",
    "Scan",
    "Scatter",
    "Select",
    "SequenceAt",
    "SequenceErase",
    "SequenceInsert",
    "SequenceJoin",
    "SequenceLength",
    "SequenceOf",
    "ShapeOf",
    "Shl",
    "Shr",
    "Sigmoid",
    "Sin",
    "Sinh",
    "Sizes",
    "Slice",
    "Softmax",
    "Softplus",
    "Source",
    "Sqrt",
    "SquaredDistances",
    "StringCase",
    "StringConcat",
    "StringSplit",
    "Sub",
    "Swish",
    "Take",
    "TakeAlong",
    "Tan",
    "Tanh",
    "Tokenize",
    "TopK",
    "Transpose",
    "TreeEnsemble",
    "Unstack",
    "While",
    "Xor",
    "ZipMaps",
]
