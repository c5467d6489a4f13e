"""``to_jax`` under JAX's transformations. Expected values are worked by hand, or by NumPy."""

import ml_dtypes
import numpy as np
import pytest

import frontend
import ir
from tests.support import from_text

jax = pytest.importorskip("jax")
checkify = pytest.importorskip("jax.experimental.checkify")
pytestmark = pytest.mark.jax
f32, i32 = np.float32, np.int32


def converted(text, opset=21, **options):
    graph = frontend.convert(from_text(text, opset), unsupported_dtypes="keep")
    return frontend.to_jax(graph, **options)


def bound(text, opset=21, **options):
    """A function from feeds by keyword to the output ``y``."""
    function, weights = converted(text, opset, **options)
    return lambda **feeds: function(weights, feeds)["y"]


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param


LOOKUP = "g (int64[N] i) => (y) <float[3] table = {10, 20, 30}> { [look] y = Gather(table, i) }"


def test_jit_grad_and_vmap(x64):
    function, weights = converted("""g (float[N, 2] x) => (y)
        <float[2, 2] w = {1, 2, 3, 4}, int64[2] order = {1, 0}, float two = {2}> {
            product = MatMul(x, w)
            swapped = Gather <axis = 1> (product, order)
            y = Pow(swapped, two)
        }""")
    assert list(weights) == ["w"]
    x = f32([[1, -1]])
    assert jax.jit(function)(weights, {"x": x})["y"].tolist() == [[4, 4]]
    gradient = jax.grad(lambda w: function(w, {"x": x})["y"].sum())(weights)
    assert gradient["w"].tolist() == [[-4, -4], [4, 4]]
    mapped = jax.vmap(function, (None, 0))(weights, {"x": np.stack([x, 2 * x])})
    assert mapped["y"].tolist() == [[[4, 4]], [[16, 16]]]
    assert "callback" not in str(jax.make_jaxpr(function)(weights, {"x": x}))


def test_small_weights_keep_their_names_and_layout():
    function, weights = converted("""g (float[1, 2] x) => (y)
        <float[3, 2] w = {1, 2, 3, 4, 5, 6}, float[3] b = {0, 0, 0}> {
            y = Gemm <transB = 1> (x, w, b)
        }""")
    gradient = jax.grad(lambda w: function(w, {"x": f32([[1, 2]])})["y"].sum())(weights)
    assert {n: x.tolist() for n, x in gradient.items()} == {"w": [[1, 2]] * 3, "b": [1, 1, 1]}


def test_quantized_weights_stay_quantized():
    function, weights = converted("""g (float[2] x) => (y)
        <int8[2] q = {3, -4}, float s = {0.5}> { w = DequantizeLinear(q, s)  y = Mul(x, w) }""")
    assert weights["q"].dtype == np.int8
    loss = lambda floats: function(weights | floats, {"x": f32([1, 2])})["y"].sum()  # noqa: E731
    assert jax.value_and_grad(loss)({"s": weights["s"]}) == (-2.5, {"s": -5})


def test_products_ask_for_full_precision_unless_told_otherwise():
    square = bound("g (float[2, 2] x) => (y) { y = MatMul(x, x) }")
    gradient = jax.grad(lambda x: square(x=x).sum())
    text = jax.jit(gradient).lower(np.eye(2, dtype=f32)).as_text()
    assert text.count("[HIGHEST, HIGHEST]") == text.count("dot_general") > 0
    with jax.default_matmul_precision("bfloat16"):
        assert "HIGHEST" not in jax.jit(square).lower(x=np.eye(2, dtype=f32)).as_text()


@pytest.mark.parametrize("operator", ["Elu", "Selu", "Celu", "Softplus", "Sigmoid", "Mish", "Gelu"])
def test_gradients_are_finite_far_from_zero(operator):
    function = bound(f"g (float[3] x) => (y) {{ y = {operator}(x) }}")
    gradient = jax.jit(jax.grad(lambda x: function(x=x).sum()))(f32([-200, 0, 200]))
    top = {"Selu": 1.0507, "Sigmoid": 0}.get(operator, 1)
    np.testing.assert_allclose(gradient[::2], [0, top], atol=1e-4)
    assert np.isfinite(gradient[1])


def test_a_query_that_sees_no_key_has_a_zero_gradient():
    text = "g (float[1, 1, 2, 2] x, bool[2, 2] mask) => (y) { y = Attention(x, x, x, mask) }"
    attend, mask = bound(text, 23), np.array([[False, False], [True, False]])
    gradient = jax.jit(jax.grad(lambda x: attend(x=x, mask=mask).sum()))(np.ones((1, 1, 2, 2), f32))
    assert gradient.tolist() == [[[[1, 1], [0, 0]]]]


def test_division_is_correctly_rounded():
    divide = bound("g (float[N] x) => (y) <float d = {41}> { y = Div(x, d) }")
    x = np.arange(1000, dtype=f32)
    np.testing.assert_array_equal(jax.jit(divide)(x=x), x / f32(41))


def test_softmax_of_huge_products():
    function = bound("g (float[2] x, float s) => (y) { z = Mul(x, s)  y = Softmax(z) }")
    assert jax.jit(function)(x=f32([1.2345e15] * 2), s=f32(1 / 169)).tolist() == [0.5, 0.5]


def test_a_double_is_rounded_once():
    with jax.enable_x64(True):
        cast = bound("g (double x) => (y) { y = Cast <to = 16> (x) }")
        assert cast(x=np.float64(1 + 2.0**-8 + 2.0**-40)) == ml_dtypes.bfloat16(1 + 2.0**-7)


def test_an_index_out_of_range(x64):
    lookup, bad = bound(LOOKUP), np.int64([0, 3])
    assert jax.jit(lookup)(i=np.int64([-3, 2])).tolist() == [10, 30]
    with pytest.raises(ir.EvaluationError, match=r"'look'.*out of range"):
        lookup(i=bad)
    assert np.isnan(jax.jit(lookup)(i=bad)).all()
    error, _ = jax.jit(checkify.checkify(lambda i: lookup(i=i)))(bad)
    assert "'look'" in error.get()
    rows = jax.vmap(lambda i: lookup(i=i))(np.int64([[0, 1], [0, -4]]))
    np.testing.assert_array_equal(rows, [[10, 20], [np.nan, np.nan]])


def test_a_fault_spoils_gradients_too():
    function, weights = converted(LOOKUP)
    gradient = jax.jit(jax.grad(lambda w, i: function(w, {"i": i})["y"].sum()))
    assert np.isnan(gradient(weights, i32([0, 7]))["table"]).any()


def test_without_float_outputs_the_host_raises():
    text, x = "g (int32[2] x, int32[2] d) => (y) { y = Div(x, d) }", i32([7, -7])
    divide = jax.jit(bound(text))
    assert divide(x=x, d=i32([2, 2])).tolist() == [3, -3]
    assert jax.vmap(divide)(x=x[None], d=x[None]).tolist() == [[1, 1]]
    with pytest.raises(Exception, match="divided by zero"):
        divide(x=x, d=i32([2, 0])).block_until_ready()
    assert jax.jit(bound(text, callback=False))(x=x, d=i32([2, 0])).tolist() == [-(2**31)] * 2


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        ("y = Identity(x)", [2**40], [2**40]),
        ("y = Mul(x, x)", [2**16], [2**32]),
        ("y = Add(x, x)", [2**30], [2**31]),
        ("y = ReduceSum(x)", [2**30] * 4, [2**32]),
        ("f = Cast <to = 1> (x)  s = Mul(f, f)  y = Cast <to = 7> (s)", [2**20], [2**40]),
    ],
)
def test_what_needs_64_bits_is_right_or_refused(body, x, expected, x64):
    function = bound(f"g (int64[N] x) => (y) {{ {body} }}")
    assert function(x=np.int64([-1])).tolist() in ([-1], [1], [-2])
    if x64:
        assert function(x=np.int64(x)).tolist() == expected
    else:
        with pytest.raises(ir.Error, match="jax_enable_x64"):
            function(x=np.int64(x))


def test_a_constant_that_needs_64_bits_is_refused():
    with pytest.raises(ir.TransformError, match=r"does not fit(.|\n)*jax_enable_x64"):
        converted("g (int64 x) => (y) <int64 big = {5000000000}> { y = Add(x, big) }")
    with pytest.raises(ir.TransformError, match="does not fit float32"):
        converted("g (double x) => (y) <double big = {1e100}> { y = Div(x, big) }")


def test_an_infinity_that_is_cast_and_not_chosen_is_no_fault():
    bucket = bound("""g (float[N] x, bool[N] far) => (y) <int64 near = {7}> {
        l = Log(x)  i = Cast <to = 7> (l)  y = Where(far, i, near) }""")
    assert bucket(x=f32([0, 8]), far=np.array([False, True])).tolist() == [7, 2]


def test_a_size_that_outgrows_32_bits_is_refused():
    square = bound("""g (float[N] x, int64[1] n) => (y, z) {
        z = Reshape(x, n)  big = Constant <value_ints = [1000000000]> ()  y = Mul(n, big) }""")
    assert square(x=f32([1, 2]), n=i32([2])).tolist() == [2 * 10**9]
    with pytest.raises(ir.Error, match="fit"):
        square(x=f32([1, 2, 3]), n=i32([3]))


def test_a_transposed_convolution_of_nothing():
    spread = bound("""g (float[1, 1, N] x) => (y) <float[1, 1, 3] w = {1, 2, 3}> {
        y = ConvTranspose <strides = [2]> (x, w) }""")
    assert spread(x=np.zeros((1, 1, 0), f32)).tolist() == [[[0]]]  # 2 * (0 - 1) + 3 elements


def test_bad_arguments():
    function, weights = converted(LOOKUP)
    for given, feeds, message in [
        (weights, {"i": f32([0])}, "is float32, but"),
        (weights, {"i": i32([[0]])}, "has shape"),
        (weights, {}, "is missing"),
        ({"tabel": f32([1, 2, 3])}, {"i": i32([0])}, "no weight 'tabel'"),
    ]:
        with pytest.raises(ir.InputError, match=message):
            function(given, feeds)


def test_sizes_that_depend_on_data():
    find = bound("g (float[N] x) => (y) { [find] y = NonZero(x) }")
    assert find(x=f32([0, 5, 7])).tolist() == [[1, 2]]
    with pytest.raises(ir.EvaluationError, match=r"'find'.*depends on the data"):
        jax.jit(find)(x=f32([0, 5, 7]))


def test_sizes_that_floats_compute_from_shapes_are_known_under_jit():
    function, weights = converted("""g (float[N] x) => (y) <float[1] half = {0.5}> {
        n = Shape(x)  f = Cast <to = 1> (n)  l = Log(f)  h = Mul(l, half)  e = Exp(h)  r = Round(e)
        side = Cast <to = 7> (r)  both = Concat <axis = 0> (side, side)  y = Reshape(x, both) }""")
    assert jax.jit(function)(weights, {"x": np.zeros(9, f32)})["y"].shape == (3, 3)


def test_if_is_a_cond_and_only_the_taken_branch_can_fail():
    choose = bound("""g (bool c, float[2] x, int64 i) => (y) { y = If(c) <
        then_branch = t () => (a) { a = Gather(x, i) },
        else_branch = e () => (b) { b = ReduceSum <keepdims = 0> (x) }> }""")
    feeds = {"x": f32([1, 2]), "i": i32(5)}
    assert "cond[" in str(jax.make_jaxpr(choose)(c=True, **feeds))
    assert jax.jit(choose)(c=False, **feeds) == 3
    assert np.isnan(jax.jit(choose)(c=True, **feeds))


def test_a_branch_that_does_not_fit_the_sizes_fails_only_if_taken():
    choose = jax.jit(
        bound("""g (bool c, float[N] x) => (y) <int64[1] two = {2}> { y = If(c) <
            then_branch = t () => (a) { pair = Reshape(x, two)  a = ReduceMax(pair) },
            else_branch = e () => (b) { b = ReduceSum(x) }> }""")
    )
    assert choose(c=False, x=f32([1, 2, 3])).tolist() == [6]
    assert np.isnan(choose(c=True, x=f32([1, 2, 3]))).all()


DOUBLING = """g (float x) => (y) <bool yes = {1}, int64 limit = {20}, float top = {100}> {
    y = Loop(LIMIT, yes, x) <body = b (i, c, s) => (again, t) {
        t = Add(s, s)  again = Less(t, top) }> }"""


def test_loops(x64):
    endless, limited = (bound(DOUBLING.replace("LIMIT", limit)) for limit in ('""', "limit"))
    assert "while[" in str(jax.make_jaxpr(endless)(x=f32(3)))
    assert jax.jit(jax.vmap(endless))(x=f32([3, 60])).tolist() == [192, 120]
    assert jax.jit(jax.grad(lambda x: limited(x=x)))(f32(3)) == 64
    assert jax.grad(lambda x: endless(x=x))(f32(3)) == 64
    assert jax.jit(limited)(x=f32(2**-30)) == 2**-10


def test_scan_is_a_scan():
    running = bound("""g (float[N] x, float s) => (y) { last, y = Scan <num_scan_inputs = 1,
        body = b (t, item) => (u, out) { u = Mul(t, item)  out = Identity(u) }> (s, x) }""")
    last = lambda x: running(x=x, s=f32(1))[-1]  # noqa: E731
    assert "scan[" in str(jax.make_jaxpr(last)(f32([2, 3, 4])))
    assert jax.jit(jax.grad(last))(f32([2, 3, 4])).tolist() == [12, 8, 6]
    assert jax.jit(running)(x=f32([]), s=f32(1)).shape == (0,)


def test_a_loop_that_grows_its_state():
    text = """g (float[1] x, int64 n) => (y) <bool yes = {1}, int64 three = {3}> {
        y = Loop(TRIPS, yes, x) <body = b (i, c, s) => (d, t) {
            d = Identity(c)  t = Concat <axis = 0> (s, s) }> }"""
    counted, open_ended = (bound(text.replace("TRIPS", trips)) for trips in ("three", "n"))
    feeds = {"x": f32([5]), "n": i32(2)}
    assert jax.jit(counted)(**feeds).tolist() == [5] * 8
    assert open_ended(**feeds).tolist() == [5] * 4
    with pytest.raises(ir.EvaluationError, match=r"Loop.*on the data"):
        jax.jit(open_ended)(**feeds)


def test_a_loop_that_only_counts_to_an_input_is_traced():
    power = bound("""g (float x, int64 n) => (y) <bool yes = {1}> {
        y = Loop(n, yes, x) <body = b (i, c, s) => (d, t) { d = Identity(c)  t = Add(s, s) }> }""")
    assert jax.jit(power)(x=f32(1), n=i32(5)) == 32


def test_the_key_decides_the_draws():
    function, _ = converted("""g (float[8] x) => (y, z) {
        y = RandomUniformLike(x)  z = RandomUniformLike(x) }""")
    one, same, other = (
        jax.jit(function)({}, {"x": np.zeros(8, f32)}, jax.random.key(n)) for n in (1, 1, 2)
    )
    assert one["y"].tolist() == same["y"].tolist()
    assert len({tuple(x.tolist()) for x in (one["y"], one["z"], other["y"])}) == 3
