import numpy as np
import pytest

import frontend
from tests.support import check_model, node_model, onnxruntime_outputs
from tests.support.contrib import DOMAIN, agree, integers, opinion, run_contrib
from tests.support.samples import normal, symbolic

both_signs = pytest.mark.parametrize("dtype", [np.uint8, np.int8])
SCALES = [np.float32(0.013), np.abs(normal(5)) / 50]


def unit(scale, dtype):
    """A scale, and a zero point near the middle of the range."""
    return [np.float32(scale), dtype(121 if dtype == np.uint8 else -7)]


def tensor(shape, scale, dtype):
    return [symbolic(integers(*shape, dtype=dtype), f"n{len(shape)}"), *unit(scale, dtype)]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize(("scale", "axis"), [(SCALES[0], None), (SCALES[1], -1)])
def test_quantize_and_dequantize(dtype, scale, axis):
    zero = np.full(scale.shape, 3, dtype)
    agree("QuantizeLinear", [normal(2, 3, 5), scale, zero], axis=axis)
    agree("DequantizeLinear", [integers(2, 3, 5).astype(dtype), scale, zero], axis=axis)


@both_signs
@pytest.mark.parametrize("operator", ["QLinearAdd", "QLinearMul"])
def test_binary(dtype, operator):
    x, y = tensor((2, 3, 4), 0.0213, dtype), tensor((3, 1), 0.0171, dtype)
    agree(operator, [*x, *y, *unit(0.0307, dtype)])
    # onnxruntime's schema lets zero points be omitted, but its type inference does not.
    omitted, zeros = ([*x[:2], z, *y[:2], z, np.float32(0.0517), z] for z in (None, dtype(0)))
    agree(operator, omitted, expected=opinion(operator, zeros))


@both_signs
@pytest.mark.parametrize(
    ("operator", "scale", "options"),
    [
        ("QLinearSigmoid", 0.0081, {}),
        ("QLinearLeakyRelu", 0.0173, {"alpha": 0.2}),
        ("QLinearSoftmax", 1 / 256, {"opset": 13, "axis": 1}),
        ("QLinearSoftmax", 1 / 256, {"opset": 11, "axis": 2}),
        ("QLinearSoftmax", 0.0219, {"opset": 13, "axis": 0}),
        ("QLinearGlobalAveragePool", 0.0071, {}),
        ("QLinearGlobalAveragePool", 0.0071, {"channels_last": 1}),
        ("QLinearAveragePool", 0.0173, {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1]}),
        ("QLinearAveragePool", 0.0173, {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}),
        (
            "QLinearAveragePool",
            0.0173,
            {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1, "channels_last": 1},
        ),
    ],
)
def test_unary(dtype, operator, scale, options):
    agree(operator, [*tensor((2, 3, 4, 5), 0.0213, dtype), *unit(scale, dtype)], **options)


@both_signs
def test_where_and_concat(dtype):
    x, y, result = tensor((2, 3), 0.0213, dtype), tensor((2, 3), 0.0171, dtype), unit(0.019, dtype)
    agree("QLinearWhere", [normal(3) > 0, *x, *y, *result])
    agree("QLinearConcat", [*result, *x, *y, *x], axis=-1)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("result", [[], unit(0.0517, np.uint8)])
def test_qgemm(scale, result):
    weights = [integers(5, 4, dtype=np.int8), scale, np.int8(scale > 0.01)]
    inputs = [*tensor((4, 3), 0.0213, np.uint8), *weights, np.int32(normal(5) * 900), *result]
    agree("QGemm", inputs, transA=1, transB=1, alpha=0.7)


@both_signs
@pytest.mark.parametrize("scale", SCALES)
def test_products_that_give_floats(dtype, scale):
    weights, zero, bias = (
        integers(4, 5, dtype=dtype),
        integers(*scale.shape, dtype=dtype),
        normal(5),
    )
    agree("DynamicQuantizeMatMul", [symbolic(normal(2, 3, 4), "n"), weights, scale, zero, bias])
    x, x_scale, x_zero = tensor((2, 3, 4), 0.0213, np.uint8)
    agree("MatMulIntegerToFloat", [x, weights, x_scale, scale, x_zero, zero, bias])
    agree("MatMulIntegerToFloat", [x, weights, x_scale, scale])


@pytest.mark.parametrize("stack", [(), (2,)])
@pytest.mark.parametrize(
    "shapes",
    [((5,), ()), ((3, 1), (5,)), ((5,), (3, 1)), ((), (3, 1)), ((), (2, 1, 5)), ((), (3, 5))],
)
def test_scales_of_any_shape_and_in_either_order(stack, shapes):
    x, weights = integers(2, 3, 4), integers(*stack, 4, 5, dtype=np.int8)
    scales = [normal(*shape, seed=i) / 50 for i, shape in enumerate(shapes)]
    if len(shapes[1]) == 3 and not stack:
        weights = np.stack([weights, -weights])
    agree("MatMulIntegerToFloat", [x, weights, *scales, np.uint8(9), None, normal(5)])
    agree("DynamicQuantizeMatMul", [normal(2, 3, 4), weights, scales[1], None, normal(5)])


@pytest.mark.parametrize("pads", [[0, 0, 0, 0], [1, 0, 1, 1]])
def test_an_average_that_counts_padding_counts_the_overhang(pads):
    x = symbolic(integers(2, 3, 6, 7), "n", None, "h", "w")
    inputs = [x, *unit(0.0213, np.uint8), *unit(0.0173, np.uint8)]
    options = {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}
    agree("QLinearAveragePool", inputs, pads=pads, **options)


def test_mixed_signs_are_refused():
    inputs = [*tensor((2,), 1, np.uint8), *tensor((2,), 1, np.int8), *unit(1, np.uint8)]
    with pytest.raises(frontend.InvalidModelError, match="same dtype"):
        run_contrib("QLinearAdd", inputs)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("lengths", [None, np.int32([4, 2, 0])])
def test_lstm(direction, per_channel, lengths):
    ways = 2 if direction == "bidirectional" else 1
    shape = (ways, 8) if per_channel else (ways,)
    weights = [integers(ways, rows, 8, dtype=np.int8) for rows in (5, 2)]
    units = [x for seed in (0, 1) for x in (normal(*shape, seed=seed) / 40, np.zeros(shape, "b"))]
    rest = [None] * 4 if lengths is None else [normal(ways, 16), lengths, *normal(2, ways, 3, 2)]
    inputs = [symbolic(normal(4, 3, 5), "t"), *weights, *rest, None, *units]
    options = {"hidden_size": 2, "direction": direction, "input_forget": int(per_channel)}
    agree("DynamicQuantizeLSTM", inputs, outputs=3, **options)


def lstm_inputs(x, lengths, peepholes=None):
    weights = [integers(2, rows, 8, dtype=np.int8) for rows in (5, 2)]
    units = [np.float32([0.02, 0.03]), np.zeros(2, np.int8)] * 2
    return [x, *weights, normal(2, 16), np.int32(lengths), *normal(2, 2, 3, 2), peepholes, *units]


LSTM = {"hidden_size": 2, "direction": "bidirectional"}


def test_lstm_takes_no_range_from_steps_past_the_longest_sample():
    x = normal(4, 3, 5)
    x[3], x[2, 1, 0] = 100, 5
    agree("DynamicQuantizeLSTM", lstm_inputs(x, [3, 1, 2]), outputs=3, **LSTM)


def test_lstm_with_only_its_final_states():
    inputs = lstm_inputs(normal(4, 3, 5), [1, 4, 1])
    model, feeds = node_model("DynamicQuantizeLSTM", 1, inputs, outputs=3, domain=DOMAIN, **LSTM)
    model.graph.node[0].output[0] = ""
    del model.graph.output[0]
    check_model(model, feeds, onnxruntime_outputs(model, feeds), atol=1e-5)


def test_lstm_with_peepholes_a_clip_and_activations():
    functions = ["HardSigmoid", "Tanh", "Softsign", "Sigmoid", "Relu", "Tanh"]
    options = {"activations": functions, "activation_alpha": [0.3], "activation_beta": [0.4]}
    inputs = lstm_inputs(normal(4, 3, 5), [4, 2, 3], normal(2, 6))
    agree("DynamicQuantizeLSTM", inputs, outputs=3, clip=0.9, **LSTM, **options)
