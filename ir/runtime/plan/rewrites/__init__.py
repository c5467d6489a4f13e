"""The rules that make a plan fast, by the op that each one starts its match from."""

from ir.core.op import Op
from ir.ops.conv import Conv, ConvTranspose
from ir.ops.convert import Cast
from ir.ops.elementwise import Pow, Select
from ir.ops.layout import Pad
from ir.ops.matmul import Matmul
from ir.ops.normalization import BatchNorm, Normalize, RmsNorm
from ir.ops.pool import AvgPool, MaxPool
from ir.ops.quantization import Dequantize, IntegerMatmul
from ir.ops.reduce import Mean
from ir.ops.softmax import Softmax
from ir.runtime.plan.draft import Rule
from ir.runtime.plan.rewrites import arithmetic, convolution, pooling, quantized, rows, weights

EXACT_RULES: dict[type[Op], list[Rule]] = {
    BatchNorm: [arithmetic.batch_norm_as_chain],
    Cast: [quantized.product_as_float],
    Conv: [weights.prepare],
    ConvTranspose: [weights.prepare],
    Dequantize: [quantized.round_trip],
    IntegerMatmul: [quantized.product_as_integer],
    Matmul: [weights.product_with_matrix, weights.prepare],
    Pow: [arithmetic.square_as_product],
}
"""These round just as the ops' definitions do."""

RULES: dict[type[Op], list[Rule]] = EXACT_RULES | {
    AvgPool: [pooling.pool],
    Conv: [convolution.convolve, *EXACT_RULES[Conv]],
    MaxPool: [pooling.pool],
    Mean: [rows.mean],
    Normalize: [rows.normalize],
    Pad: [pooling.pad],
    Pow: [arithmetic.cube_as_product, *EXACT_RULES[Pow]],
    RmsNorm: [rows.normalize],
    Select: [rows.softmax_without_nan],
    Softmax: [rows.softmax],
}
