"""Forms that the spec forbids and onnxruntime runs: its result, and one warning."""

import numpy as np
import pytest
from onnx.numpy_helper import from_array

import frontend
from tests.support import check_model, from_text, node_model, onnxruntime_outputs


def noise(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


IMAGE, VOLUME, GRID = noise(2, 3, 4, 5), noise(1, 2, 3, 3, 4), noise(1, 2, 2, 3, 3)
SCALES, PADS = np.float32([1, 1, 1.5, 2]), np.int64([0, 0, 1, 2, 0, 0, 2, 1])
STEPS = np.float32([0.01, 0.02, 0.05])
SCATTERED = [noise(3), np.int64([0, 0]), noise(2)]
SYMMETRIC = {"mode": "linear", "coordinate_transformation_mode": "half_pixel_symmetric"}
WINDOW = {"kernel_shape": [2, 3], "pads": [1, 1, 1, 1]}


@pytest.mark.parametrize(
    ("operator", "opset", "inputs", "attributes", "warning"),
    [
        ("Pad", 7, [IMAGE], {"mode": "wrap", "pads": PADS}, "'wrap' .* before opset 19"),
        ("Pad", 13, [IMAGE, PADS], {"mode": "wrap"}, "'wrap' .* before opset 19"),
        ("Pad", 18, [IMAGE, PADS], {"mode": "wrap"}, "'wrap' .* before opset 19"),
        ("Upsample", 9, [IMAGE, SCALES], {"mode": "cubic"}, "'cubic' .* before opset 11"),
        ("Resize", 10, [IMAGE, SCALES], {"mode": "cubic"}, "'cubic' .* before opset 11"),
        ("Resize", 13, [VOLUME[0], None, SCALES], SYMMETRIC, "symmetric' .* before opset 19"),
        ("GridSample", 16, [VOLUME, GRID], {}, "a volume .* before opset 20"),
        ("GridSample", 16, [VOLUME, GRID], {"mode": "nearest"}, "a volume .* before opset 20"),
        ("ScatterElements", 16, SCATTERED, {"reduction": "max"}, "'max' .* before opset 18"),
        ("Unsqueeze", 9, [IMAGE], {"axes": [-1]}, "negative axis .* before opset 11"),
        ("Concat", 9, [IMAGE, IMAGE], {"axis": -2}, "negative axis .* before opset 11"),
        ("Squeeze", 11, [VOLUME], {"axes": [0, -5]}, "named twice"),
        ("ReduceMax", 13, [IMAGE], {"axes": [1, -3]}, "named twice"),
        ("ReduceSum", 13, [IMAGE, np.int64([2, 2])], {}, "named twice"),
        ("MeanVarianceNormalization", 13, [IMAGE], {"axes": [3, 3]}, "named twice"),
        ("MaxPool", 12, [IMAGE], {**WINDOW, "auto_pad": "SAME_UPPER"}, "'pads' is ignored"),
        ("AveragePool", 11, [IMAGE], {**WINDOW, "auto_pad": "VALID"}, "'pads' is ignored"),
        ("Constant", 8, [], {"value": from_array(PADS)}, "element type is not standard"),
        ("QuantizeLinear", 10, [IMAGE, STEPS], {}, "each channel .* before opset 13"),
        ("DequantizeLinear", 12, [np.int8(9 * IMAGE), STEPS], {}, "each channel .* opset 13"),
        ("LayerNormalization", 13, [IMAGE, noise(5)], {}, "not standard at opset 13"),
    ],
)
def test_forms(operator, opset, inputs, attributes, warning):
    constant = [i for i, x in enumerate(inputs) if x is not None and x.dtype == np.int64]
    model, feeds = node_model(operator, opset, inputs, constant=constant, **attributes)
    with pytest.warns(UserWarning, match=f"{operator}.*{warning}.*node 'tested'"):
        check_model(model, feeds, onnxruntime_outputs(model, feeds), atol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("operator", "opset", "inputs", "attributes"),
    [
        ("Pad", 19, [IMAGE, PADS], {"mode": "wrap"}),
        ("Concat", 11, [IMAGE], {"axis": -1}),
        ("Concat", 9, [IMAGE], {"axis": 1}),
        ("TopK", 9, [IMAGE], {"axis": -1, "k": 1, "outputs": 2}),
    ],
)
def test_a_standard_form_has_no_warning(operator, opset, inputs, attributes):
    frontend.convert(node_model(operator, opset, inputs, **attributes)[0])


@pytest.mark.parametrize("operator", ["com.microsoft.Gelu", "ai.onnx.ml.Binarizer"])
def test_a_domain_that_is_not_imported_is_warned_of_once(operator):
    model = from_text(f"g (float[5] x) => (y) {{ t = {operator}(x) y = {operator}(t) }}")
    feeds = {"x": noise(5)}
    with pytest.warns(UserWarning, match="is not imported.*node 't', node 'y'") as caught:
        check_model(model, feeds, onnxruntime_outputs(model, feeds))
    assert len(caught) == 1


def test_the_default_domain_may_be_left_out_only_beside_another():
    model = from_text("g (float[5] x) => (y) { y = Neg(x) }")
    model.opset_import[0].domain, model.opset_import[0].version = "ai.onnx.ml", 1
    with pytest.warns(UserWarning, match="'ai.onnx' is not imported"):
        check_model(model, {"x": noise(5)}, [-noise(5)])
    model.ClearField("opset_import")
    with pytest.raises(frontend.InvalidModelError, match="does not import"):
        frontend.convert(model)


def test_an_operator_that_onnxruntime_too_refuses_before_its_opset():
    with pytest.raises(frontend.UnsupportedError, match=r"Gelu at opset 17.*came with opset 20"):
        frontend.convert(from_text("g (float[5] x) => (y) { y = Gelu(x) }", 17))
