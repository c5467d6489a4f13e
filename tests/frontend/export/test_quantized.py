"""A quantized model, written again, fuses on onnxruntime as its source does."""

import numpy as np
import pytest
from onnx import numpy_helper

import frontend
import ir
from tests.support import from_text, node_model, onnxruntime_outputs
from tests.support.exporting import check_export, operators, written

_random = np.random.default_rng(0)

GROUPS = {
    "conv": ("Conv<pads = [1, 1, 1, 1]>(u, w, b)", (8, 4, 3, 3)),
    "conv without a bias": ("Conv(u, w)", (8, 4, 3, 3)),
    "gemm": ("Gemm<transB = 1>(flat, w, b)", (8, 576)),
    "pool": ("GlobalAveragePool(u)", (8, 1)),
    "mean": ("ReduceMean(u, axes)", (8, 1)),
}


def codes(shape, dtype):
    return _random.integers(0, 256, shape).astype(dtype)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("group", GROUPS)
def test_a_qdq_group_gives_the_same_integers_with_default_optimisations(group, per_channel):
    operator, shape = GROUPS[group]
    step = 0.05 if "w" in operator else 0.002
    source = from_text(
        f"""g (uint8[16, 4, 12, 12] x) => (y) <float xs = {{0.02}}, uint8 z = {{128}},
            float ys = {{{step}}}, int64[2] axes = {{2, 3}}> {{
            u = DequantizeLinear(x, xs, z)
            rows = Flatten(x)
            flat = DequantizeLinear(rows, xs, z)
            w = DequantizeLinear<axis = 0>(wq, ws, wz)
            b = DequantizeLinear<axis = 0>(bq, bs)
            real = {operator}
            y = QuantizeLinear(real, ys, z)
        }}""",
        21,
    )
    scales = _random.uniform(0.001, 0.003, 8 if per_channel else ()).astype(np.float32)
    weights = {"wq": codes(shape, np.int8), "ws": scales, "wz": np.zeros_like(scales, np.int8)}
    weights |= {"bq": codes(8, np.int32), "bs": np.asarray(scales * np.float32(0.02))}
    source.graph.initializer.extend(numpy_helper.from_array(w, k) for k, w in weights.items())
    feeds, model = {"x": codes((16, 4, 12, 12), np.uint8)}, written(frontend.convert(source))
    found, expected = (onnxruntime_outputs(m, feeds, optimized=True)[0] for m in (model, source))
    np.testing.assert_array_equal(found, expected)
    assert operator.split("(")[0].split("<")[0] in operators(model)


@pytest.mark.parametrize("x_dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("w_dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("w_zero", [7, [7, 7, 7], [7, 0, 9]])
def test_a_convolution_of_bytes_keeps_its_weights(x_dtype, w_dtype, w_zero):
    w = codes((3, 2, 2), w_dtype)
    inputs = [codes((1, 2, 5), x_dtype), w, x_dtype(3), np.array(w_zero, w_dtype)]
    source, feeds = node_model("ConvInteger", 21, inputs, constant=(1, 2, 3), pads=[1, 0])
    graph = frontend.convert(source)
    (node,) = (node for node in graph.nodes if isinstance(node.op, ir.ops.IntegerConv))
    np.testing.assert_array_equal(node.inputs[1].constant, w, strict=True)
    model = check_export(graph, feeds)
    assert (operators(model) == ["ConvInteger"]) == (len(np.unique(w_zero)) == 1)
