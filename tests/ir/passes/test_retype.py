import pickle

import numpy as np
import pytest

import frontend
import ir
from tests.support import assert_close, from_text

EVERYTHING = {
    op.name for op in vars(ir.ops).values() if isinstance(op, type) and issubclass(op, ir.Op)
}
MAX, MIN = 2**63 - 1, -(2**63)
X = np.float32([[3, 0, 1, 2], [0, 5, 4, 0]])


def narrowed(text, ops=EVERYTHING, **retype):
    graph = frontend.convert(from_text(text))
    low = ir.legalize(graph, ir.Target(ops, retype))
    ir.verify(low)
    for form in (low, ir.decompose(low)):
        assert not {str(v.dtype) for node in form.walk() for v in node.outputs} & retype.keys()
    return low


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = ArgMax<axis = 1, keepdims = 0>(x)", [0, 1]),
        ("y = NonZero(x)", [[0, 0, 0, 1, 1], [0, 2, 3, 1, 2]]),
        ("k = Constant<value_ints = [2]>() v, y = TopK(x, k)", [[0, 3], [1, 2]]),
        ("s = Shape(x) y = Mul(s, s)", [4, 16]),
        ("n = Size(x) t = Constant<value_int = 3>() y = Range(t, n, t)", [3, 6]),
    ],
)
def test_indices_and_sizes_are_narrowed(body, expected):
    low = narrowed(f"g (float[N, M] x) => (y) {{ {body} }}", int64="int32")
    assert_close(ir.run(low, {"x": X})["y"], np.int32(expected))


@pytest.mark.parametrize(("chosen", "expected"), [(True, X[:, 1:]), (False, X[:, 1:3])])
def test_a_slice_to_the_largest_int64_keeps_its_meaning(chosen, expected):
    low = narrowed(
        f"""g (float[N, M] x, bool c, int64[1] e) => (y, z)
        <int64[1] one = {{1}}, int64[1] far = {{{MAX}}}, int64[1] back = {{-1}},
         int64[1] start = {{{MIN}}}> {{
            end = Where(c, far, e) y = Slice(x, one, end, one) z = Slice(x, e, start, one, back)
        }}""",
        int64="int32",
    )
    outputs = ir.run(low, {"x": X, "c": np.array(chosen), "e": np.int32([3])})
    assert_close(outputs, {"y": expected, "z": X[:, ::-1]})


def test_a_loop_without_a_limit():
    low = narrowed(
        """g (float x, bool go) => (y, trips) <float top = {100}> {
            y, trips = Loop("", go, x) <body = b (i, c, s) => (d, t, j) {
                t = Add(s, s) d = Less(t, top) j = Identity(i) }>
        }""",
        int64="int32",
    )
    outputs = ir.run(low, {"x": np.float32(20), "go": np.array(True)})
    assert_close(outputs, {"y": np.float32(160), "trips": np.int32([0, 1, 2])})


def test_the_index_dtype_is_stored_and_pickled(tmp_path):
    low = narrowed("g (float[N, M] x) => (y) { y = ArgMax(x) }", int64="int32")
    ir.save(low, tmp_path / "low.safetensors")
    for copy in (ir.load(tmp_path / "low.safetensors"), pickle.loads(pickle.dumps(low))):
        assert_close(ir.run(ir.decompose(copy), {"x": X})["y"], np.int32([[0, 1, 1, 0]]))


def test_a_limit_may_be_any_number():
    text = f"g (int64[2] x) => (y) <int64 k = {{{2**40}}}> {{ y = Min(x, k) }}"
    x = np.int32([-5, 2**31 - 1])
    assert_close(ir.run(narrowed(text, int64="int32"), {"x": x})["y"], x)


@pytest.mark.parametrize("number", [2**31, -(2**40), MAX])
@pytest.mark.parametrize("body", ["y = Add(x, k)", "y = Identity(k)", "y = Mod(x, k)"])
def test_a_constant_that_does_not_fit_is_refused(number, body):
    text = f"g (int64[2] x) => (y) <int64 k = {{{number}}}> {{ {body} }}"
    with pytest.raises(ir.TransformError, match=f"constant {number} does not fit int32"):
        narrowed(text, int64="int32")


def test_one_error_names_ops_dtypes_and_ranks():
    graph = frontend.convert(
        from_text(f"""g (int64[2] x, float16[1, 1, 2] z) => (y, w) <int64 k = {{{2**40}}}> {{
            [far] y = Add(x, k) [wave] w = Sin(z) }}""")
    )
    ops = {"add": True, "sin": lambda node: node.inputs[0].dtype == np.float32}
    with pytest.raises(ir.MissingOpsError) as info:
        ir.legalize(graph, ir.Target(ops, {"int64": "int32"}, max_rank=2))
    _, op, rank, dtype = str(info.value).splitlines()
    assert "op sin: node 'wave' (Sin-7) on float16[1, 1, 2]" in op
    assert "rank 3: input 'z'" in rank
    assert "dtype int64" in dtype
    assert "node 'far'" in dtype


def test_a_wider_integer_wraps_and_saturates_as_the_narrow_one_does():
    low = narrowed(
        """g (int8[2] x, float[2] f) => (y, q) <float s = {1}, int8 z = {0}> {
            y = Add(x, x) q = QuantizeLinear(f, s, z) }""",
        int8="int16",
    )
    outputs = ir.run(low, {"x": np.int16([100, -3]), "f": np.float32([300, -300])})
    assert_close(outputs, {"y": np.int16([-56, -6]), "q": np.int16([127, -128])})


@pytest.mark.parametrize("retype", [{"int64": "float"}, {"bool": "uint8"}])
def test_a_stand_in_is_of_the_same_kind(retype):
    with pytest.raises(ValueError, match="cannot stand in"):
        ir.Target({"add"}, retype)
