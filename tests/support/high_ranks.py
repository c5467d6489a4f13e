"""Small programs that mean the same however many unit axes lead their operands.

``x`` and ``w`` are floats of shape (..., 2, 3), ``i`` is an index of that shape, and ``m`` a mask.
``{a}`` is the next to last axis; ``{ones}``, ``{zeros}`` and ``{axes}`` have an entry for each
leading one. ``last`` is fed, and holds -1.
"""

import numpy as np

from tests.support.models import from_text

PROGRAMS = {
    "elementwise": "p = Mul(x, w) q = Erf(p) r = Where(m, q, x) s = Pow(r, i) y = Sum(s, x, w)",
    "activations": "p = Gelu(x) q = PRelu(p, w) r = Selu(q) s = Softplus(r) y = Clip(s, f0, f1)",
    "integers": "p = Add(i, c1) q = Mod(i, p) r = Div(q, p) s = Pow(r, p) y = BitwiseOr(s, i)",
    "casts": "p = Cast<to=10>(x) q = Cast<to=3>(p) y = Cast<to=1>(q)",
    "text": "p = Cast<to=8>(i) q = StringConcat(p, p) y = Cast<to=7>(q)",
    "regex": 'p = Cast<to=8>(i) y = RegexFullMatch<pattern="1">(p)',
    "string_split": "p = Cast<to=8>(i) q, y = StringSplit(p)",
    "sizes": "s = Size(x) p = Reshape(s, vones) q = Add(p, p) r = Mul(q, q) y = Max(r, q)",
    "constants": "p = Expand(c1, vones) q = Add(p, p) s = Size(x) y = Add(q, s)",
    "reduce": "p = ReduceSum(x, v_1) q = ReduceLogSumExp(w, v_1) y = Add(p, q)",
    "reduce_all": "p = ReduceMax(x) q = ReduceL2(w) r = ReduceMean(x) y = Sum(p, q, r)",
    "reduce_fed_axes": "y = ReduceSum(x, last)",
    "mean_fed_axes": "y = ReduceMean<keepdims=0>(x, last)",
    "arg_max": "y = ArgMax<axis=-1, select_last_index=1>(x)",
    "softmax": "p = Softmax(x) q = LogSoftmax<axis={a}>(p) y = Hardmax(q)",
    "cumsum": "y = CumSum<exclusive=1, reverse=1>(x, c_1)",
    "cumsum_fed_axis": "a = Squeeze(last) y = CumSum(x, a)",
    "top_k": "p, y = TopK(x, v2)",
    "matmul": "t = Transpose<perm=[{axes}{z}, {a}]>(w) y = MatMul(x, t)",
    "matmul_integer": "p = Cast<to=2>(i) t = Transpose<perm=[{axes}{z}, {a}]>(p)"
    " y = MatMulInteger(p, t)",
    "einsum": 'y = Einsum<equation="...ab,...cb->...ac">(x, w)',
    "det": "p = Slice(x, v0, v2, v_1) y = Det(p)",
    "trilu": "y = Trilu(x)",
    "layer_norm": "y = LayerNormalization(x, row)",
    "lp_norm": "y = LpNormalization(x)",
    "mvn": "y = MeanVarianceNormalization<axes=[{z}]>(x)",
    "instance_norm": "y = InstanceNormalization(x, unit, unit)",
    "batch_norm": "y = BatchNormalization(x, unit, unit, unit, unit)",
    "global_pool": "y = GlobalAveragePool(x)",
    "max_pool": "y = MaxPool<kernel_shape=[{spatial}2, 2]>(x)",
    "max_pool_indices": "p, y = MaxPool<kernel_shape=[{spatial}2, 2]>(x)",
    "unpool": "p, q = MaxPool<kernel_shape=[{spatial}2, 2]>(x)"
    " y = MaxUnpool<kernel_shape=[{spatial}2, 2]>(p, q)",
    "average_pool": "y = AveragePool<kernel_shape=[{spatial}2, 2]>(x)",
    "lp_pool": "y = LpPool<kernel_shape=[{spatial}2, 2]>(x)",
    "conv": "y = Conv(x, w)",
    "conv_transpose": "y = ConvTranspose(x, w)",
    "resize": 'y = Resize<axes=[{z}]>(x, "", "", v4)',
    "resize_linear": 'y = Resize<axes=[{z}], mode="linear">(x, "", "", v4)',
    "concat_split": "p = Concat<axis=-1>(x, w) q, y = Split<axis=-1, num_outputs=2>(p)",
    "slice": "y = Slice(x, v2, v0, v_1, v_1)",
    "slice_fed_axes": "y = Slice(x, v0, v2, last)",
    "pad": 'y = Pad(x, v11, "", v_1)',
    "pad_reflect": 'y = Pad<mode="reflect">(x, v11, "", v_1)',
    "tile": "s = Shape(x) y = Tile(x, s)",
    "tile_fed": "p = Mul(vones, last) s = Neg(p) y = Tile(x, s)",
    "expand": "s = Shape(x) y = Expand(row, s)",
    "squeeze": "p = Squeeze(x, v0) y = Unsqueeze(p, last)",
    "gather": "y = Gather<axis=-1>(x, v11)",
    "gather_by_many": "y = Gather(row, i)",
    "gather_elements": "y = GatherElements<axis=-1>(x, i)",
    "gather_nd": "y = GatherND(x, place)",
    "gather_nd_batched": "p = ReduceMax(i, v_1) y = GatherND<batch_dims={z}>(x, p)",
    "scatter": "y = ScatterElements<axis=-1>(x, i, w)",
    "scatter_add": 'y = ScatterElements<axis=-1, reduction="add">(x, i, w)',
    "scatter_nd": "y = ScatterND(x, place, unit)",
    "scatter_nd_mul": 'y = ScatterND<reduction="mul">(x, place, unit)',
    "scatter_nd_rows": 'y = ScatterND<reduction="max">(x, first, w)',
    "one_hot": "p = Squeeze(i, v0) y = OneHot(p, v4, v01)",
    "compress": "y = Compress<axis=-1>(x, chosen)",
    "non_zero": "p = NonZero(m) y = Gather(p, v_1)",
    "unique": "y = Unique(i)",
    "unique_axis": "y = Unique<axis=-1>(i)",
    "reverse_sequence": "y = ReverseSequence(x, v1)",
    "quantize": "p = QuantizeLinear<axis=-1>(x, row) y = DequantizeLinear<axis=-1>(p, row)",
    "quantize_blocks": "p = QuantizeLinear<axis=-1, block_size=1>(x, w)"
    " y = DequantizeLinear<axis=-1, block_size=1>(p, w)",
    "dynamic_quantize": "y, p, q = DynamicQuantizeLinear(x)",
    "dft": "p = Slice(x, v0, v2, v_1) y = DFT(p)",
    "sequences": "p = SplitToSequence<axis=-1>(x) y = ConcatFromSequence<axis={a}>(p)",
    "dropout": "y, p = Dropout(x)",
    "random": "p = RandomNormalLike(x) q = Bernoulli(p) r = Mul(q, f0) y = Add(r, x)",
    "loss": "p = Squeeze(i, v0) q = Sub(p, p) y = SoftmaxCrossEntropyLoss(x, q)",
}

_CONSTANTS = """
    int64 c1 = {{1}}, int64 c_1 = {{-1}}, float f0 = {{0}}, float f1 = {{1}}, int64[1] v0 = {{0}},
    int64[1] v1 = {{1}}, int64[1] v2 = {{2}}, int64[1] v4 = {{4}}, int64[1] v_1 = {{-1}},
    int64[2] v11 = {{1, 1}}, int64[2] v01 = {{0, 1}}, int64[{rank}] vones = {{{ones}1, 1}},
    int64[1, {rank}] place = {{{zeros}1, 2}}, int64[1, 1] first = {{0}}, float[1] unit = {{2}},
    float[3] row = {{0.5, 0.25, 2}}, bool[3] chosen = {{1, 0, 1}}
"""


def at_rank(name, rank):
    """The program as a model, and its feeds."""
    leading = rank - 2
    fields = {
        "rank": rank,
        "a": rank - 2,
        "z": rank - 1,
        "ones": "1, " * leading,
        "zeros": "0, " * leading,
        "spatial": "1, " * (leading - 2),
        "axes": "".join(f"{axis}, " for axis in range(leading)),
    }
    shape = f"[{fields['ones']}2, N]"
    inputs = f"float{shape} x, float{shape} w, int64{shape} i, bool{shape} m, int64[1] last"
    constants, body = _CONSTANTS.format(**fields), PROGRAMS[name].format(**fields)
    arrays = {
        "x": np.float32([[1, 4, 2], [8, 3, 5]]),
        "w": np.float32([[2, 1, 7], [1, 6, 3]]) / 4,
        "i": np.int64([[0, 2, 1], [1, 0, 2]]),
        "m": np.array([[True, False, True], [False, False, True]]),
    }
    feeds = {name: x.reshape((1,) * leading + x.shape) for name, x in arrays.items()}
    model = from_text(f"g ({inputs}) => (y) <{constants}> {{ {body} }}")
    return model, feeds | {"last": np.int64([-1])}
