"""What is folded and merged into weights, and what must stay stored as it is."""

import numpy as np
import pytest

import frontend
import ir
from frontend.export.simplifying import simplify_for_onnx
from tests.support import assert_close, from_text, onnxruntime_outputs
from tests.support.exporting import operators
from tests.support.recognizing import normal
from tests.support.simplifying import counts, names, simplified, stored

IMAGE, ROWS = normal(2, 4, 5, 6), normal(3, 64)
MATRIX, FILTERS = normal(64, 64) / 8, normal(40, 4, 3, 3) / 6


def batch_norm(b, x):
    channels = x.shape[1]
    return b.batch_norm(x, *normal(3, channels), 1 + normal(channels) ** 2)


def per_channel(b, x, seed=0):
    return b.constant(normal(x.shape[1], *[1] * (x.rank - 2), seed=seed))


LAYERS = {
    "conv": lambda b, x: b.conv(x, FILTERS, before=1),
    "grouped conv": lambda b, x: b.conv(x, normal(6, 2, 2, 2), normal(6), groups=2),
    "conv_transpose": lambda b, x: b.conv_transpose(x, normal(4, 3, 2, 2), groups=2, strides=2),
    "batch_norm": batch_norm,
}


@pytest.mark.parametrize("layer", LAYERS)
def test_scales_and_shifts_go_into_the_layer_before(layer):
    def function(b, x):
        y = batch_norm(b, LAYERS[layer](b, x))
        y = b.sub(1, b.mul(per_channel(b, y), y))
        return b.div(b.add(y, per_channel(b, y, 1)), 3)

    assert names(simplified(function, IMAGE)) == [layer.split()[-1]]


def test_a_dense_layer_takes_its_batch_norm():
    graph = simplified(lambda b, x: batch_norm(b, b.matmul(x, b.constant(MATRIX))), ROWS)
    assert names(graph) == ["matmul", "add"]


def test_a_scale_passes_the_split_into_heads():
    def function(b, x):
        y = b.add(b.matmul(x, b.constant(MATRIX)), b.constant(normal(64)))
        return b.mul(b.transpose(b.reshape(y, [3, 4, 16]), [1, 0, 2]), 0.25)

    assert names(simplified(function, ROWS)) == ["matmul", "add", "reshape", "transpose"]


@pytest.mark.parametrize(("padding", "left"), [(0, ["conv"]), (1, ["sub", "conv"])])
def test_a_normalized_input_keeps_its_shift_before_padding(padding, left):
    def function(b, x):
        x = b.div(b.sub(x, per_channel(b, x)), 2)
        return b.conv(x, normal(6, 2, 3, 3), groups=2, before=padding)

    assert names(simplified(function, IMAGE)) == left


def test_a_result_that_another_node_reads_is_not_scaled():
    def function(b, x):
        y = b.conv(x, FILTERS)
        return b.mul(y, 2), b.tanh(y)

    assert names(simplified(function, IMAGE)) == ["conv", "mul", "tanh"]


def test_a_term_that_is_there_to_round_stays():
    def function(b, x):
        return b.sub(b.add(b.conv(x, FILTERS), 1.5 * 2**23), 1.5 * 2**23)

    assert names(simplified(function, IMAGE)) == ["conv", "add", "sub"]


@pytest.mark.parametrize(("weight", "factor"), [(1000, 100), (1e-3, 1e-4)])
def test_float16_weights_neither_overflow_nor_vanish(weight, factor):
    def function(b, x):
        return b.mul(b.matmul(x, b.constant(np.full((2, 2), weight, np.float16))), factor)

    x = np.full((1, 2), 0.01 / weight, np.float16)
    assert names(simplified(function, x)) == ["matmul", "mul"]


def test_a_weight_is_rearranged_and_cut_once():
    def function(b, x):
        w = b.transpose(b.reshape(b.constant(normal(96 * 64)), [96, 64]), [1, 0])
        return [b.matmul(x, part) for part in b.split(w, 1, [32] * 3)]

    graph = simplified(function, ROWS)
    assert names(graph) == ["matmul"] * 3
    assert stored(graph) == 96 * 64 * 4


def test_a_tied_weight_is_not_copied_even_where_there_is_room():
    def function(b, x):
        w, large = b.constant(MATRIX), b.constant(normal(64, 8192))
        y = b.mul(b.matmul(x, w), 2)
        return b.matmul(b.tanh(b.matmul(y, b.transpose(w, [1, 0]))), large)

    graph = simplified(function, ROWS, tolerance=1e-4)
    assert counts(graph) == {"matmul": 3, "mul": 1, "transpose": 1, "tanh": 1}


def test_a_weight_that_a_branch_shares_is_not_copied():
    def function(b, x, condition):
        w = b.constant(MATRIX)
        y = b.mul(b.matmul(x, w), 2)
        return b.if_(condition, lambda b: b.mul(b.matmul(y, w), 3), lambda b: y)

    assert stored(simplified(function, ROWS, True)) < 1.1 * MATRIX.nbytes


def test_equal_weights_are_stored_once_and_so_is_what_they_compute():
    def function(b, x):
        other = MATRIX.copy()
        other[-1, -1] += 1
        return [b.matmul(x, b.constant(w)) for w in (MATRIX, MATRIX.copy(), other)]

    graph = simplified(function, ROWS)
    assert (names(graph), stored(graph)) == (["matmul"] * 2, 2 * MATRIX.nbytes)


def test_a_narrow_weight_stays_behind_its_cast():
    def function(b, x):
        w = b.cast(b.transpose(b.constant(MATRIX, np.float16), [1, 0]), np.dtype(np.float32))
        return b.matmul(x, b.mul(w, 2))

    graph = simplified(function, ROWS)
    assert names(graph) == ["cast", "mul", "matmul"]
    assert stored(graph) == MATRIX.nbytes // 2 + 4


def test_nothing_large_is_made_from_something_small():
    def function(b, x):
        row = b.constant(normal(1, 64))
        return b.matmul(x, b.sin(b.mul(row, b.reshape(row, [64, 1]))))

    assert stored(simplified(function, ROWS)) <= 2 * 64 * 4


def on_onnxruntime(source, feeds):
    model = frontend.to_onnx(ir.simplify(frontend.convert(source)))
    assert_close(onnxruntime_outputs(model, feeds), onnxruntime_outputs(source, feeds))
    return operators(model)


def test_a_resize_of_a_constant_folds():
    source = from_text("""g (float[1, 1, 3, 5] x) => (float[1, 1, 3, 5] y)
        <float[1, 1, 2, 2] table = {1, 2, 4, 8}, int64[4] sizes = {1, 1, 3, 5}> {
        resized = Resize <mode = "cubic"> (table, , , sizes)
        y = Add(x, resized) }""")
    assert on_onnxruntime(source, {"x": normal(1, 1, 3, 5)}) == ["Add"]


def test_the_positions_of_a_constant_mask_fold():
    source = from_text("""g (float[2, 3] x) => (float[K] y) <bool[2, 3] mask = {0, 1, 1, 1, 0, 0}> {
        found = NonZero(mask)
        places = Transpose(found)
        y = GatherND(x, places) }""")
    assert on_onnxruntime(source, {"x": normal(2, 3)}) == ["GatherND"]


def test_a_constant_that_fails_is_left_to_the_run():
    b = ir.Builder()
    graph = ir.simplify(b.finish({"y": b.take(b.constant(MATRIX), b.constant([0, 64]), 0)}))
    with pytest.raises(ir.EvaluationError):
        ir.run(graph, {})


def test_a_quantized_group_stays_whole():
    def function(b, x):
        scale, zero = np.float32(0.05), np.int8(0)
        w = b.dequantize((MATRIX * 100).astype(np.int8), scale / 8, zero)
        x = b.transpose(b.dequantize(b.quantize(x, scale, zero), scale, zero), [1, 0])
        y = b.relu(b.matmul(b.transpose(w, [1, 0]), x))
        return b.quantize(y, scale, zero)

    expected = {"quantize": 2, "dequantize": 2, "transpose": 2, "matmul": 1, "relu": 1}
    assert counts(simplified(function, ROWS)) == expected


@pytest.mark.parametrize(
    "body",
    [
        "y = QLinearConv(x, one, zero, w, one, zero, one, zero)",
        "y = QLinearConv(x, one, zero, w, one, zero, half, zero, bias)",
        "y, a, b = DynamicQuantizeLinear(f)",
    ],
)
def test_a_quantized_operator_comes_back(body):
    source = from_text(f"""g (uint8[1, 1, 4] x, float[1, 1, 4] f) => (uint8[1, 1, 4] y)
        <uint8[1, 1, 1] w = {{3}}, float one = {{1}}, float half = {{0.5}}, uint8 zero = {{0}},
        int32[1] bias = {{0}}> {{ {body} }}""")
    feeds = {"x": np.uint8([[[1, 2, 3, 90]]]), "f": normal(1, 1, 4)}
    assert on_onnxruntime(source, feeds) == operators(source)


def test_a_quantized_group_is_not_raised_to_integer_products():
    source = from_text("""g (uint8[2, 2] x) => (uint8[2, 2] y)
        <uint8[2, 2] w = {1, 2, 3, 4}, float scale = {0.5}, uint8 zero = {1}> {
        left = DequantizeLinear(x, scale, zero)
        right = DequantizeLinear(w, scale, zero)
        product = MatMul(left, right)
        y = QuantizeLinear(product, scale, zero) }""")
    model = frontend.to_onnx(simplify_for_onnx(frontend.convert(source)))
    assert operators(model) == operators(source)
