"""Each primitive, on every dtype and at its edges, at the oldest opset and the default."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import frontend
import ir
from ir.core import dims
from ir.core.combiner import MAX, MIN, PROD, SUM
from ir.ops.conv import Conv
from ir.ops.modulo import Mod
from ir.ops.pool import ReduceWindow
from ir.ops.random import RandomUniform
from tests.support import from_text, onnxruntime_outputs
from tests.support.exporting import check_export, operators, traced, written

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
WINDOW = {"strides": (2,), "dilations": (2,), "before": (3,), "after": (1,)}

both_opsets = pytest.mark.parametrize("opset", [11, None])


def edges(dtype):
    if dtype in FLOATS:
        return np.array([0, -0.0, 1e-4, -1, 2.5, -7, 300, np.inf, -np.inf, np.nan], dtype)
    if dtype == "bool":
        return np.array([True, False])
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    numbers = [
        0,
        1,
        2,
        7,
        8,
        63,
        64,
        high // 2 + 2,
        high - 1,
        high,
        -1,
        -3,
        low + 1,
        low,
        2**31 + 5,
    ]
    return np.array([n for n in numbers if low <= n <= high], dtype)


def pairs(dtype):
    x = edges(dtype)
    return np.repeat(x, x.size), np.tile(x, x.size)


@both_opsets
@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, "bool"])
def test_elementwise(dtype, opset):
    names = ["max", "min", "eq", "lt", "le"]
    names += [] if dtype in FLOATS else ["and_", "or_", "xor"]
    names += [] if dtype == "bool" else ["add", "sub", "mul"]
    names += ["shl", "shr", "pow"] if dtype in INTEGERS else []

    def function(b, x, y):
        unary = [b.ceil(x) if dtype in FLOATS else b.not_(x)]
        unary += [] if dtype == "bool" else [b.neg(x), b.abs(x)]
        return [*(getattr(b, name)(x, y) for name in names), b.select(b.lt(x, y), y, x), *unary]

    check_export(*traced(function, *pairs(dtype)), opset)


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS])
def test_division_and_remainders(dtype):
    x, y = pairs(dtype)
    y = y if dtype in FLOATS else np.where(y == 0, 5, y)
    check_export(*traced(lambda b, x, y: [b.rem(x, y), b.emit(Mod(), x, y)], x, y))
    fits = np.full(x.shape, True) if dtype in FLOATS else (x != np.iinfo(dtype).min) | (y != -1)
    check_export(*traced(lambda b, x, y: b.div(x, y), x[fits], y[fits]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_that_the_opset_lacks_keep_their_accuracy(dtype):
    x = np.concatenate([edges(dtype), np.geomspace(1e-30, 80, 50), -np.geomspace(1e-30, 0.99, 50)])
    rtol = 8 * np.finfo(dtype).eps
    check_export(*traced(lambda b, x: [b.expm1(x), b.log1p(x)], x.astype(dtype)), rtol=rtol, atol=0)
    check_export(*traced(lambda b, y, x: b.atan2(y, x), *pairs(dtype)), rtol=rtol, atol=0)


def test_erf_of_doubles():
    x = np.concatenate([edges("float64"), np.linspace(-7, 7, 281), np.geomspace(1e-30, 1, 20)])
    check_export(*traced(lambda b, x: b.erf(x), x), rtol=1e-14, atol=0)


@both_opsets
@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, "bool"])
def test_combining_along_axes(dtype, opset):
    x = np.stack([edges(dtype), np.roll(edges(dtype), 1)])
    x = np.nan_to_num(x, posinf=9, neginf=-9) if dtype in FLOATS else x
    combiners = [MAX, MIN] if dtype == "bool" else [SUM, PROD, MAX, MIN]

    def function(b, x, nothing, at):
        for combiner in combiners:
            yield from (b.reduce(combiner, y, [1]) for y in (x, nothing))
            yield b.cumulate(combiner, x, 1)
            yield b.scatter(x, [at], x, combiner)
        yield from (b.arg_reduce(MAX, x, 1), b.arg_reduce(MIN, x, 1), b.argsort(x, 1))

    check_export(*traced(function, x, x[:, :0], np.array([1, -1])), opset)


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, "bool", object])
def test_moving_elements(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    x = x.astype(str).astype(object) if dtype is object else x

    def function(b, x, at):
        yield b.pad(x, [1, 0], [0, 2], b.gather(x, *b.alike(1, 1)))
        yield b.broadcast(x, [2, *x.shape])
        yield b.concat([b.reverse(x, 0, 1), b.slice(x, 1, 1, 1, 2)], 1)
        yield b.gather(b.transpose(x, [1, 0]), at, b.unsqueeze(at, 1))
        yield b.scatter(x, [b.scalar(1), at], b.take(b.take(x, 0, 0), at, 0))

    check_export(*traced(function, x, np.array([1, 0], np.int32)))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "uint64", *FLOATS])
def test_contractions(dtype):
    x, w = (
        np.random.default_rng(0).integers(0, 9, s).astype(dtype) for s in [(2, 4, 6), (2, 2, 2)]
    )

    def function(b, x, w):
        yield b.matmul(b.transpose(x, [0, 2, 1]), x)
        yield b.emit(Conv(groups=2, **WINDOW), x, w, b.constant([1, 2], dtype))
        yield from (b.emit(ReduceWindow(combiner=c, sizes=(2,), **WINDOW), x) for c in (SUM, MAX))

    check_export(*traced(function, x, w))


def test_argsort_puts_nan_last():
    x = np.array([np.nan, np.inf, 1, np.nan, -np.inf, 1, 0], np.float32)
    model = written(traced(lambda b, x: b.argsort(x, 0), x)[0])
    assert onnxruntime_outputs(model, {"x0": x})[0].tolist() == [4, 6, 2, 5, 1, 0, 3]


def test_many_updates_to_one_place_all_count():
    zeros, at = np.zeros((2, 8), np.float32), np.zeros(40_000, np.int64)
    graph, feeds = traced(
        lambda b, x, at: b.scatter(x, [at], b.full([at.shape[0], 8], 1, x.dtype), SUM), zeros, at
    )
    (found,) = onnxruntime_outputs(written(graph), feeds)
    assert found.tolist() == [[40_000] * 8, [0] * 8]


@pytest.mark.parametrize("opset", [13, 26])
@pytest.mark.parametrize("dtype", FLOATS)
def test_bitcast(dtype, opset):
    info, integer = np.finfo(dtype), np.dtype(dtype.replace("float", "int"))
    x = np.array([*edges(dtype)[:-1], info.max, info.tiny, -info.smallest_subnormal], dtype)
    graph, feeds = traced(
        lambda b, x, n: [b.bitcast(x, integer), b.bitcast(n, x.dtype)], x, x.view(integer)
    )
    assert ("BitCast" in operators(check_export(graph, feeds, opset, rtol=0, atol=0))) == (
        opset == 26
    )


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "int4", "bfloat16"])
def test_a_narrow_type_is_carried_and_never_saturates(dtype):
    narrow = np.dtype(getattr(ml_dtypes, dtype))
    x = np.array([0.75, -1.75, 3, 7.9] if dtype == "int4" else [0.3, -1.7, 1e6, np.inf], np.float32)

    def function(b, x):
        y = b.reverse(b.cast(x, narrow), 0)
        return b.cast(b.concat([y, b.neg(y)], 0), x.dtype)

    check_export(*traced(function, x))


@both_opsets
@pytest.mark.parametrize("shape", [(2, 3), (0, 3), (2, 0), (0, 0)])
def test_a_zero_in_a_reshape_is_a_size(shape, opset):
    def function(b, x):
        n, m = x.shape
        targets = [[m, n], [n * m], [n, 1, m], [1, m, n], [n, m, 1]]
        return [b.reshape(x, target) for target in targets] + [
            b.reshape(b.concat([x, x], 1), [n, 2, m])
        ]

    check_export(*traced(function, np.ones(shape, np.float32), symbolic=True), opset)


def test_size_formulas_round_down_and_survive_a_divisor_of_zero():
    def function(b, x, k):
        (n,), (i, j) = x.shape, b.sizes(k)
        choice = dims.where(dims.at_most(i, j), n, i - j)
        return b.vector(
            [(n - 5) // 2, i // j, i % 3, 7 // n, choice, dims.broadcast(n, 1 + n // 9)]
        )

    for n, i, j in itertools.product([0, 1, 2], [-7, 7], [-2, 0, 2]):
        feeds = np.ones(n, np.float32), np.array([i, j])
        b = ir.Builder()
        x = b.input("x0", ir.TensorType(feeds[0].dtype, [dims.symbol("n")]))
        graph = b.finish({"y": function(b, x, b.input("x1", ir.TensorType.of(feeds[1])))})
        check_export(graph, dict(zip(graph.inputs, feeds, strict=True)))


@pytest.mark.parametrize("seed", [0, 2**24 - 1, 2**32 - 1])
def test_a_seed_is_kept(seed):
    graph, feeds = traced(
        lambda b, x: b.emit(RandomUniform(seed=seed), b.shape_of(x)), [1, 2, 3], symbolic=True
    )
    model = check_export(graph, feeds, on_onnxruntime=False, rtol=0, atol=0)
    assert onnxruntime_outputs(model, feeds)[0].shape == (3,)


def test_a_dropout_seed_that_no_float_holds_is_kept():
    source = from_text("""g (float[64] x) => (y) <float r = {0.5}, bool t = {1}> {
        y = Dropout<seed = 123456789>(x, r, t) }""")
    check_export(frontend.convert(source), {"x": np.ones(64, np.float32)}, on_onnxruntime=False)


@pytest.mark.parametrize("dividend", ["x", "one"])
@pytest.mark.parametrize("dtype", ["uint8", "int64"])
@pytest.mark.parametrize("operator", ["Div", "Mod", "Mod<fmod = 1>"])
def test_a_constant_divisor_of_zero_fails_only_where_it_is_reached(operator, dtype, dividend):
    source = from_text(f"""g ({dtype}[2] x, bool c) => (y)
        <{dtype}[2] d = {{3, 0}}, {dtype} one = {{1}}> {{
        y = If(c) <then_branch = a () => (p) {{ p = {operator}({dividend}, d) }},
                   else_branch = b () => (q) {{ q = Identity(x) }}> }}""")
    model, x = written(frontend.convert(source)), np.array([4, 5], dtype)
    (y,) = onnxruntime_outputs(model, {"x": x, "c": np.array(False)}, optimized=True)
    assert y.tolist() == [4, 5]
    with pytest.raises(Exception, match="by zero"):
        onnxruntime_outputs(model, {"x": x, "c": np.array(True)}, optimized=True)


def test_an_integer_power_of_a_size_loads():
    source = from_text("""g (float[N] x) => (y) <int64[2] bases = {3, -2}> {
        s = Shape(x)  y = Pow(bases, s) }""")
    model = written(frontend.convert(source))
    (y,) = onnxruntime_outputs(model, {"x": np.ones(5, np.float32)}, optimized=True)
    assert y.tolist() == [3**5, -(2**5)]
