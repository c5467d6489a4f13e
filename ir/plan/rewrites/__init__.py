"""The rules that make a plan fast, by the op that each one starts its match from."""

from ir.ops.base import Op
from ir.ops.conv import Conv, ConvTranspose
from ir.ops.convert import Cast
from ir.ops.elementwise import Pow, Select
from ir.ops.matmul import Matmul
from ir.ops.normalization import BatchNorm, Normalize, RmsNorm
from ir.ops.pool import MaxPool
from ir.ops.quantization import Dequantize, IntegerMatmul
from ir.ops.reduce import Mean
from ir.ops.softmax import Softmax
from ir.plan.draft import Rule
from ir.plan.rewrites import arithmetic, convolution, quantized, rows, weights

RULES: dict[type[Op], list[Rule]] = {
    BatchNorm: [arithmetic.batch_norm_as_chain],
    Cast: [quantized.product_as_float],
    Conv: [convolution.channels_last, weights.prepare],
    ConvTranspose: [weights.prepare],
    Dequantize: [quantized.round_trip],
    IntegerMatmul: [quantized.product_as_integer],
    Matmul: [weights.prepare],
    MaxPool: [convolution.pool_in_any_layout],
    Mean: [rows.mean],
    Normalize: [rows.normalize],
    Pow: [arithmetic.power_as_product],
    RmsNorm: [rows.normalize],
    Select: [rows.softmax_without_nan],
    Softmax: [rows.softmax],
}
