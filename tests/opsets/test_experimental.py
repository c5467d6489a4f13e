import numpy as np
import pytest

import frontend
from tests.support import Fed, check, check_model, node_model, onnxruntime_outputs, run

pytestmark = pytest.mark.filterwarnings("ignore:operator .* is not standard")

X = np.random.default_rng(0).normal(size=(2, 3, 4, 5)).astype(np.float32)
OPEN = Fed(X, ("N", "C", "H", "W"))


@pytest.mark.parametrize(
    ("operator", "others", "attributes"),
    [
        ("Affine", [], {}),
        ("Affine", [], {"alpha": 2.5, "beta": -1.0}),
        ("Scale", [], {"scale": 0.3}),
        ("ImageScaler", [], {"scale": 0.3, "bias": [1.0, -2.0, 3.0]}),
        ("ScaledTanh", [], {"alpha": 1.5, "beta": 0.7}),
        ("ParametricSoftplus", [], {"alpha": 0.5, "beta": 90.0}),
        ("ThresholdedRelu", [], {}),
        ("ThresholdedRelu", [], {"alpha": -0.2}),
        ("MeanVarianceNormalization", [], {}),
        ("MeanVarianceNormalization", [], {"across_channels": 1}),
        ("MeanVarianceNormalization", [], {"normalize_variance": 0}),
        ("Crop", [], {"border": [1, 0, 2, 1]}),
        ("Crop", [], {"border": [1, 2, 0, 0], "scale": [2, 3]}),
        ("DynamicSlice", [np.int32([1, -2]), np.int32([9, 3])], {}),
        ("DynamicSlice", [np.int64([1]), np.int64([-1]), np.int64([3])], {}),
        ("MemcpyToHost", [], {}),
        ("MemcpyFromHost", [], {}),
    ],
)
def test_as_in_onnxruntime(operator, others, attributes):
    model, feeds = node_model(operator, 8, [OPEN, *others], **attributes)
    with pytest.warns(UserWarning, match=f"{operator} is not standard at opset 8"):
        check_model(model, feeds, onnxruntime_outputs(model, feeds))


def test_an_image_scaler_without_a_bias():
    half = X.astype(np.float16)
    check("ImageScaler", 7, [half], half * 2, scale=2.0)


@pytest.mark.parametrize(
    ("inputs", "attributes", "shape"),
    [
        ([], {"shape": [2, 3]}, (2, 3)),
        ([Fed(X[0, 0], ("H", "W"))], {"extra_shape": [2]}, (4, 5, 2)),
        ([np.int64([3, 1])], {"input_as_shape": 1}, (3, 1)),
        ([np.int32([3])], {"input_as_shape": 1, "extra_shape": [2]}, (3, 2)),
    ],
)
def test_fills(inputs, attributes, shape):
    check("ConstantFill", 6, inputs, np.zeros(shape, np.float32), **attributes)
    check("ConstantFill", 6, inputs, np.full(shape, 3, np.int64), value=3.0, dtype=7, **attributes)
    values = np.arange(np.prod(shape), dtype=np.float32)
    check("GivenTensorFill", 6, inputs, values.reshape(shape), values=values.tolist(), **attributes)


@pytest.mark.parametrize("drop", [0, 1])
def test_gru_unit(drop):
    """The update gate is sigmoid(log 3) = 3/4, and the second sample has ended."""
    hidden = np.float32([[[4], [8]]])
    gates = np.float32([[[9, np.log(3), np.arctanh(0.5)]] * 2])
    expected = np.float32([[[3.125], [0 if drop else 8]]])
    check("GRUUnit", 6, [hidden, gates, np.int32([2, 1]), np.int32(1)], expected, drop_states=drop)


def test_fully_connected():
    weights, bias = X[0], X[0, :, 0, 0]
    expected = np.einsum("abij,cij->abc", X, weights).reshape(6, 3) + bias
    check("FC", 1, [X, weights, bias], expected, axis=2, atol=1e-5)


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "cause"),
    [
        ("Affine", [np.int32([1])], {}, "int32"),
        ("ScaledTanh", [X], {}, "'alpha' is required"),
        ("ImageScaler", [X], {"bias": [1.0]}, "a bias for each channel"),
        ("Crop", [X], {"border": [1, 1]}, "must have 4 entries"),
        ("Crop", [X], {"border": [3, 0, 3, 0]}, "within axis 3"),
        ("Crop", [X], {"border": [0, 3, 0, 0], "scale": [2, 2]}, "within axis 2"),
        ("ConstantFill", [X], {"shape": [1]}, "both an input and the attribute"),
        ("DynamicSlice", [X, np.float32([0]), np.float32([1])], {}, "float"),
    ],
)
def test_refusals(operator, inputs, attributes, cause):
    with pytest.raises(frontend.InvalidModelError, match=cause):
        run(operator, 8, inputs, **attributes)


@pytest.mark.parametrize("domain", ["", "org.pytorch.aten"])
def test_aten_is_refused_with_the_function_that_it_calls(domain):
    model, _ = node_model("ATen", 1, [X], domain=domain)
    model.graph.node[0].attribute.add(name="operator", s=b"index_put")
    with pytest.raises(frontend.UnsupportedError, match=r"ATen \(PyTorch's 'index_put'\)"):
        frontend.convert(model)
