import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import frontend
from frontend import InvalidModelError, LimitError, UnsupportedError
from tests.support import from_text


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Add(x, t) t = Add(x, y)", "cycle through 'y', 't'|cycle through 't', 'y'"),
        ("y = Add(x, y)", "cycle through 'y'"),
        ("y = Add(x, nothing)", r"\(Add-14\): value 'nothing' is not defined"),
        ("t = Add(x, x)", "'y' is not defined"),
        ("y = Add(x, x) y = Mul(x, x)", "'y' is defined twice"),
        ("x = Constant<value_int = 1>() y = Add(x, x)", "'x' is defined twice"),
        ("[sum] y = Add(x)", r"node 'sum' \(Add-14\): it has 1 inputs, and must have 2"),
        ("y = Add(, x)", r"input 0 \(A\) is required"),
        ('y = Add(x, "")', r"input 1 \(B\) is required"),
        ("y, z = Add(x, x)", "2 outputs, and must have 1"),
        ("y = ReduceSum<keepdims = 1.0>(x)", "'keepdims' is FLOAT, and must be INT"),
        ("y = ReduceSum<axes = [0]>(x)", "no attribute 'axes'"),
        ("y = Concat(x, x)", "'axis' is required"),
        ("y = Concat<axis = 1>(x, x)", "axis 1 is out of range for rank 1"),
        ("t = Concat<axis = 0>(x, x) y = Add(x, t)", r"\[2\] and \[4\] must broadcast"),
        ("y = other.Op(x)", "domain 'other', which the model does not import"),
    ],
)
def test_invalid_graphs(body, cause):
    with pytest.raises(InvalidModelError, match=cause):
        frontend.convert(from_text(f"g (float[2] x) => (y) {{ {body} }}"))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "need 12 bytes of data, but it has 8"),
        ({"dims": [3], "float_data": [1, 2]}, "need 3 entries"),
        ({"dims": [-1], "float_data": [1]}, r"dims \[-1\]"),
        ({"dims": [2**20, 2**20], "raw_data": bytes(4)}, "need 4398046511104 bytes"),
        ({"dims": [2**62, 0]}, "no tensor can have"),
        ({"dims": [2**40], "data_type": TensorProto.INT4}, "entries"),
        ({"data_type": 0}, "0 is not the code"),
        ({"data_type": TensorProto.STRING, "string_data": [b"\xff"]}, "not UTF-8"),
    ],
)
def test_invalid_tensors(fields, cause):
    model = from_text("g () => (w) { }")
    model.graph.initializer.add(name="w", **{"data_type": TensorProto.FLOAT, **fields})
    with pytest.raises(InvalidModelError, match=f"tensor 'w'.*{cause}"):
        frontend.convert(model)


@pytest.mark.parametrize(
    ("dims", "error", "cause"),
    [([2**40], LimitError, "dense form"), ([5], InvalidModelError, "index outside")],
)
def test_invalid_sparse_tensors(dims, error, cause):
    model = from_text("g () => (w) { }")
    values = numpy_helper.from_array(np.float32([7]), "w")
    indices = numpy_helper.from_array(np.int64([5]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, dims))
    with pytest.raises(error, match=f"tensor 'w'.*{cause}"):
        frontend.convert(model)


def test_a_name_that_is_not_utf8():
    data = from_text("g (float[2] xxx) => (y) { y = Add(xxx, xxx) }").SerializeToString()
    with pytest.raises(InvalidModelError, match="not UTF-8"):
        frontend.convert(data.replace(b"xxx", b"x\xffx"))


def test_an_opset_from_the_future():
    with pytest.raises(UnsupportedError, match=r"opset 99 of ai\.onnx"):
        frontend.convert(from_text("g (float[2] x) => (y) { y = Add(x, x) }", 99))


def test_all_that_is_unsupported_is_listed_at_once():
    model = from_text(
        """g (float[2] x, bool c) => (y) {
            a = acme.First(x)
            b = acme.First(a)
            y = If(c) <
                then_branch = t () => (r) { r = acme.Second(b) },
                else_branch = e () => (r) { r = Third(b) }>
        }""",
        acme=1,
    )
    with pytest.raises(UnsupportedError, match=r"(?s)First.*node 'a', node 'b'.*Second.*Third"):
        frontend.convert(model)
