"""Writing new weights into a model."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import frontend
import ir
from tests.support import from_text
from tests.support.oracles import onnxruntime_outputs

MODEL = """g (float[2] x) => (float[2] y) <float[2] w = {1, 2}, int8[2] q = {1, 1}> {
    c = Constant <value = float[2] {0, 0}> ()
    wide = Cast <to = 1> (q)
    h = Mul(x, w)
    y = Sum(h, c, wide)
}"""
FEEDS = {"x": np.float32([1, 10])}


def test_initializers_and_constants_are_replaced_in_a_copy():
    model = from_text(MODEL, opset=21)
    new = frontend.replace_weights(model, {"w": np.float64([3, 4]), "c": [100, 200]})
    assert onnxruntime_outputs(new, FEEDS)[0].tolist() == [104, 241]
    assert model == from_text(MODEL, opset=21)


def test_external_data_is_read_in(tmp_path):
    model = from_text(MODEL, opset=21)
    for tensor in model.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    new = frontend.replace_weights(tmp_path / "m.onnx", {"q": [5, 6]})
    assert onnxruntime_outputs(new, FEEDS)[0].tolist() == [6, 26]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"h": [1, 2]}, "no dense tensor named 'h'"),
        ({"w": [1, 2, 3]}, r"'w' has the shape \[3\], but the model's has \[2\]"),
        ({"q": [1, 300]}, "'q' holds 300, which does not fit int8"),
        ({"q": [1, 0.5]}, "'q' holds 0.5"),
        ({"w": [1, 1e100]}, "does not fit float"),
    ],
)
def test_what_does_not_fit_is_refused(weights, message):
    with pytest.raises(ir.InputError, match=message):
        frontend.replace_weights(from_text(MODEL, opset=21), weights)
