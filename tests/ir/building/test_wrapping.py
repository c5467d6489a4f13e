"""Sizes in integer arithmetic that may overflow. An empty tensor can have an axis of any length."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper

import frontend
import ir
from tests.support import check_model, from_text


def check_everywhere(model, feeds, expected):
    graph = check_model(model, feeds, [expected])
    session = onnxruntime.InferenceSession(frontend.to_onnx(graph).SerializeToString())
    np.testing.assert_array_equal(session.run(None, feeds)[0], expected, strict=True)


def program(dtype, factor, body):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return from_text(f"""g (float[N, 0] x) => (y)
        <{dtype}[1] k = {{{factor}}}, {dtype}[1] d = {{7}}>
        {{ s = Shape<end=1>(x) n = Cast<to={code}>(s) {body} }}""")


PROGRAMS = {
    "y = Cast<to=7>(n)": lambda n, k: n.astype(np.int64),
    "p = Mul(n, k) y = Cast<to=7>(p)": lambda n, k: (n * k).astype(np.int64),
    "p = Mul(n, k) y = Div(p, d)": lambda n, k: (n * k - np.fmod(n * k, 7)) // 7,
    "p = Add(n, k) y = Less(p, d)": lambda n, k: n + k < 7,
    "p = Sub(d, n) y = Equal(p, k)": lambda n, k: 7 - n == k,
    "p = Mul(n, n) q = Mul(p, p) y = Mod(q, d)": lambda n, k: n * n * n * n % 7,
    "p = Mul(n, k) y = Cast<to=9>(p)": lambda n, k: n * k != 0,
    "p = Mul(n, k) y = Cast<to=1>(p)": lambda n, k: (n * k).astype(np.float32),
}


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64"])
@pytest.mark.parametrize("body", PROGRAMS)
def test_values_wrap(dtype, body):
    factor = np.iinfo(dtype).max // 2 + 1
    graph = frontend.convert(program(dtype, factor, body))
    assert not graph.constraints
    session = onnxruntime.InferenceSession(frontend.to_onnx(graph).SerializeToString())
    for length in (1, 3, 4, 200, 70_001, 2**31 + 5, 2**32 + 2):
        feeds = {"x": np.empty((length, 0), np.float32)}
        expected = PROGRAMS[body](np.array([length]).astype(dtype), np.array([factor], dtype))
        found = [ir.run(form, feeds)["y"] for form in (graph, ir.decompose(graph))]
        for y in (*found, *session.run(None, feeds)):
            np.testing.assert_array_equal(y, expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "factor"), [("int8", 100), ("int32", 10**9), ("int64", 3 * 10**18)]
)
@pytest.mark.parametrize("length", [2, 5])
def test_a_wrapped_number_as_a_size(dtype, factor, length):
    body = "p = Mul(n, k) q = Mod(p, d) r = Cast<to=7>(q) y = ConstantOfShape(r)"
    size = np.array([length], dtype) * np.array([factor], dtype) % 7
    feeds = {"x": np.empty((length, 0), np.float32)}
    check_everywhere(program(dtype, factor, body), feeds, np.zeros(size, np.float32))


AS_TENSORFLOW_WRITES = """
    g (float[N, T, 6] x, bool c) => (y, z)
    <int64[1] i0 = {0}, int64[1] i1 = {1}, int32[1] two = {2}, int32[1] three = {3}> {
        s = Shape(x)  small = Cast<to=6>(s)
        n = Gather(small, i0)  t = Gather(small, i1)
        rows = Mul(n, t)  more = Mul(rows, two)
        target = Concat<axis=0>(more, three)  wide = Cast<to=7>(target)
        y = Reshape(x, wide)
        z = If(c) <
            then_branch = a () => (u) {
                half = Div(t, two)  h = Cast<to=7>(half)  u = ConstantOfShape(h)
            },
            else_branch = b () => (v) {
                same = Div(t, two)  k = Cast<to=7>(same)  v = ConstantOfShape(k)
            }>
    }
"""


def test_shapes_that_pass_through_int32_stay_plain():
    graph = frontend.convert(from_text(AS_TENSORFLOW_WRITES))
    for form in (graph, ir.decompose(graph)):
        assert [str(y.type) for y in form.outputs.values()] == ["float[2*N*T, 3]", "float[T//2]"]
        assert "2147483647" not in str(form)
        assert not {"cast", "check"} & {node.op.name for node in form.walk()}


def test_a_shape_that_int32_cannot_hold_is_refused():
    model = from_text("""g (float[N, 0] x) => (y) {
        s = Shape(x) small = Cast<to=6>(s) wide = Cast<to=7>(small) y = ConstantOfShape(wide) }""")
    graph = frontend.convert(model)
    longest = np.empty((2**31 - 1, 0), np.float32)
    for form in (graph, ir.decompose(graph), frontend.convert(frontend.to_onnx(graph))):
        assert ir.run(form, {"x": longest})["y"].shape == longest.shape
        with pytest.raises(ir.InputError, match="int32"):
            ir.run(form, {"x": np.empty((2**32 + 1, 0), np.float32)})


def test_a_fed_sentinel_wraps_in_int32():
    model = from_text("""g (float[4] x, int64[1] end) => (y) <int32[1] start = {0}> {
        small = Cast<to=6>(end) y = Slice(x, start, small) }""")
    feeds = {"x": np.float32([1, 2, 3, 4]), "end": np.int64([2**63 - 1])}
    check_everywhere(model, feeds, np.float32([1, 2, 3]))


def test_a_slice_to_a_sum_that_overflows():
    model = from_text("""
        g (float[N] x) => (y) <int64[1] start = {0}, int64[1] most = {9223372036854775807}> {
            n = Shape(x) end = Add(n, most) y = Slice(x, start, end) }""")
    check_everywhere(model, {"x": np.float32([1, 2])}, np.float32([]))
