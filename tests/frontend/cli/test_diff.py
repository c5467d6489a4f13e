import numpy as np
import onnx
import pytest

from tests.support import from_text

NETWORK = """g (float[N, 2] x) => (y) <float[2, 2] w = {1, 2, 3, 4}, float k = {0.5}> {
    a = Tanh(x) b = MatMul(a, w) c = Mul(b, k) y = Add(c, x) }"""


@pytest.fixture
def diff(cli):
    def call(first, second, *flags):
        for name, text in (("a.onnx", first), ("b.onnx", second)):
            onnx.save(from_text(text), name)
        return cli("diff", "a.onnx", "b.onnx", *flags)

    return call


def says(done, status, *phrases):
    assert [phrase for phrase in phrases if phrase not in done.out] == [], done.out + done.err
    assert done.status == status
    assert ("same " in done.out) == (status == 0)


def test_other_spellings_and_other_symbols_are_the_same(diff):
    other = NETWORK.replace("Mul(b, k)", "Div(b, k)").replace("0.5", "2").replace("[N", "[batch")
    says(diff(NETWORK, other), 0, "at N=3", "at N=1", "at N=4", "random inputs (seed 0)")


def test_a_stored_graph(cli):
    cli("convert", "classifier.onnxtxt", "stored.safetensors", "--decompose")
    says(cli("diff", "stored.safetensors", "classifier.onnxtxt"), 0)


@pytest.mark.parametrize(
    ("old", "new", "phrases"),
    [
        ("Tanh", "Sigmoid", ["first value that departs is 'a'", "(Tanh-13)"]),
        ("3, 4}", "3, 4.1}", ["first value that departs is 'b'", "weight 'w' differs"]),
        ("Add", "Sub", ["first value that departs is 'y'"]),
    ],
)
def test_the_first_value_that_departs(diff, old, new, phrases):
    says(diff(NETWORK, NETWORK.replace(old, new)), 1, "output 'y'", *phrases)


def test_a_namesake_before_a_value_that_agrees_is_not_blamed(diff):
    first = "g (float[2] x) => (y) { t = Neg(x) u = Abs(t) v = Exp(u) y = Neg(v) }"
    second = "g (float[2] x) => (y) { t = Abs(x) u = Relu(t) v = Sin(u) y = Neg(v) }"
    says(diff(first, second), 1, "departs is 'v'")


def test_models_that_share_no_inner_names(diff):
    first = "g (float[2] x) => (y) { t = Exp(x) y = Neg(t) }"
    says(diff(first, "g (float[2] x) => (y) { u = Sin(x) y = Neg(u) }"), 1, "may lie earlier")


def test_a_difference_at_one_size_only(diff):
    first = "g (float[N] x) => (y) { y = Neg(x) }"
    second = """g (float[N] x) => (y) {
        n = Size(x) one = Constant<value_int = 1>() alone = Equal(n, one)
        m = Neg(x) y = Where(alone, x, m) }"""
    says(diff(first, second), 1, "at N=1")


@pytest.mark.parametrize(
    ("second", "phrases"),
    [
        (
            "(float[7] x, float[7] z) => (y) { y = Sub(x, z) }",
            ["float[7] in B", "at", "error is 0"],
        ),
        ("(float[N] x, float[M] z) => (y) { y = Sub(x, z) }", ["input 'z'", "float[M] in B"]),
        ("(float[N] z, float[N] x) => (y) { y = Sub(x, z) }", ["in the order"]),
        ("(float[N] x, float[N] q) => (y) { y = Sub(x, q) }", ["'q' is only in B", "no results"]),
        ("(float[N] x, float[N] z) => (r) { r = Sub(x, z) }", ["'y' is only in A", "no results"]),
        ("(double[N] x, double[N] z) => (y) { y = Sub(x, z) }", ["double[N] in B", "error is"]),
        ("(int32[N] x, int32[N] z) => (y) { y = Sub(x, z) }", ["int32[N] in B", "no results"]),
        ("(float[N] x, float[N] z) => (y) { y = Concat<axis = 0>(x, z) }", ["float[2*N] in B"]),
        (
            """(float[N] x, float[N] z) => (y) <int64[2] two = {2, -1}, int64[1] one = {-1}> {
                d = Sub(x, z) e = Reshape(d, two) y = Reshape(e, one) }""",
            ["only B requires", "at N=2"],
        ),
    ],
)
def test_interfaces(diff, second, phrases):
    first = "g (float[N] x, float[N] z) => (y) { y = Sub(x, z) }"
    says(diff(first, f"g {second}"), 1, *phrases)


def test_the_tolerance_is_for_floats_alone(diff):
    first = "g (float[2] x) => (y) <float k = {1000}> { y = Add(x, k) }"
    says(diff(first, first.replace("1000", "1001")), 1)
    says(diff(first, first.replace("1000", "1001"), "--tolerance", 0.01), 0)
    first = first.replace("float", "int64")
    says(diff(first, first.replace("1000", "1001"), "--tolerance", 0.01), 1)


def test_a_branch_that_no_input_reaches_and_inputs_that_do(diff):
    first = """g (float x) => (y) <float far = {100}> { big = Greater(x, far)
        y = If(big) <then_branch = t () => (p) { p = Neg(x) },
                     else_branch = e () => (q) { q = Abs(x) }> }"""
    says(diff(first, second := first.replace("Neg", "Sqrt")), 2, "no input reached a subgraph")
    np.save("x.npy", np.float32(200))
    says(diff(first, second, "-i", "x.npy"), 1, "the given inputs")
    says(diff(near := first.replace("100", "0"), near), 0)


def test_a_branch_of_one_constant_and_a_loop_that_never_runs(diff):
    model = """g (float x) => (y) <float far = {100}> { big = Greater(x, far)
        y = If(big) <then_branch = t () => (p) { p = Constant<value_float = 1.0>() },
                     else_branch = e () => (q) { q = Abs(x) }> }"""
    says(diff(model, model.replace("1.0", "2.0")), 2, "no input reached")
    model = """g (float x) => (y) <float far = {100}> { big = Greater(x, far)
        y = Loop("", big, x) <body = b (int64 i, bool c, float s) => (again, t) {
            t = Sub(s, far) again = Greater(t, far) }> }"""
    says(diff(model, model), 2, "no input reached")
    np.save("x.npy", np.float32(250))
    says(diff(model, model, "-i", "x.npy"), 0)


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ("{ y = RandomUniformLike(x) }", "random draws"),
        ("{ a = Exp(x) b = Neg(a) y = Log(b) }", "empty or NaN"),
    ],
)
def test_what_was_not_compared_is_not_the_same(diff, body, phrase):
    model = f"g (float[N] x) => (y) {body}"
    says(diff(model, model), 2, phrase)


def test_rows_of_a_table_that_were_not_looked_up(diff):
    first = "g (int64[N] i) => (y) <float[3] table = {1, 2, 3}> { y = Gather(table, i) }"
    says(diff(first, first.replace("3}", "4}")), 2, "table 'table' differs")


def test_models_that_fail(diff):
    first = "g (int64[4] i) => (y) <int64 k = {0}> { z = Mul(i, k) y = Div(i, z) }"
    says(diff(first, first), 2, "both fail")
    third = "g (float[N] x) => (y) <int64 i = {2}> { y = Gather(x, i) }"
    says(diff(third, third), 0, "both fail at N=1", "at N=3", "at N=4")
    says(diff(first.replace("Div", "Add"), first), 1, "only B fails")


def test_an_error_is_not_a_difference(cli):
    for arguments in (["absent.onnx"], ["classifier.onnxtxt", "--tolerance", "nan"]):
        done = cli("diff", "classifier.onnxtxt", *arguments)
        assert (done.status, done.out) == (2, "")
        assert "not expected" not in done.err
