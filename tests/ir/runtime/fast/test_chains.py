import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import frontend
import ir
from ir.core import dims
from ir.core.combiner import MAX
from ir.ops import activations as act
from ir.ops import elementwise as ew
from ir.ops.layout import Reverse
from ir.ops.normalization import BatchNorm
from ir.runtime.fast.exact_erf import ExactErf
from ir.runtime.fast.in_place import SUPPORTED
from tests.support import from_text
from tests.support.plans import SPECIALS, Case, floats, generators, sample

pytestmark = pytest.mark.usefixtures("_tiny_blocks")

UNARY = [
    *(op() for op in (ew.Neg, ew.Abs, ew.Floor, ew.Round, ew.Sqrt, ew.Exp, ew.Log, ew.Tanh)),
    *(op() for op in (ew.Sin, ew.Cos, act.Relu, act.Sigmoid, act.HardSwish, act.Softplus)),
    *(act.LeakyRelu(alpha) for alpha in (0.1, 0, 2)),
    *(act.Elu(0.5), act.HardSigmoid(0.2, 0.5), act.Swish(1.0), act.Swish(1.7), act.Gelu(True)),
]
BINARY = [op() for op in (ew.Add, ew.Sub, ew.Mul, ew.Div, ew.Max, ew.Min, act.Prelu)]
ARITY = dict.fromkeys(UNARY, 1) | dict.fromkeys(BINARY, 2) | {act.Clip(): 3}
ARITHMETIC = [ew.Neg(), ew.Add(), ew.Sub(), ew.Mul(), act.LeakyRelu(0.1), act.Clip()]

shapes = st.lists(st.sampled_from([0, 1, 2, 3, 3, 5, 5, 7, 7]), min_size=1, max_size=4)


def test_every_kernel_is_tested():
    assert {*map(type, ARITY), ew.Erf, ExactErf} == SUPPORTED


@pytest.mark.parametrize("op", ARITY, ids=repr)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_kernel_is_its_definition(op, dtype):
    case, rng = Case(), np.random.default_rng(0)
    numbers = np.array([*SPECIALS, 1e-40, -1e-40, 3e38, -3e38, 100, -100, 0.5, -2.5], dtype)
    operands = [case.b.neg(case.fed(rng.choice(numbers, (40, 9)))) for _ in range(ARITY[op])]
    (step,) = case.check(case.b.emit(op, *operands))
    assert step.endswith(op.name)


@settings(max_examples=300)
@given(shapes, floats, generators)
def test_no_graph_of_arithmetic_and_views_overwrites_what_is_still_needed(shape, dtype, rng):
    case = Case()
    b = case.b
    values = [case.fed(sample(rng, shape, dtype)) for _ in range(2)]

    def operand():
        if rng.random() < 0.2:
            narrow = [size if rng.random() < 0.5 else 1 for size in shape[1:]]
            return b.constant(sample(rng, narrow[rng.integers(len(shape)) :], dtype))
        return recent()

    def recent():
        return values[-min(len(values), rng.geometric(0.6))]

    views = [
        lambda x: b.emit(Reverse((0,)), x),
        lambda x: b.reshape(b.neg(b.reshape(x, [dims.product(x.shape)])), x.shape),
        lambda x: b.move_axis(b.neg(b.move_axis(x, 0, -1)), -1, 0),
        lambda x: b.broadcast(b.reduce(MAX, x, [0], True), x.shape),
    ]
    for _ in range(rng.integers(1, 14)):
        if rng.random() < 0.25:
            values.append(views[rng.integers(len(views))](recent()))
        else:
            op = ARITHMETIC[rng.integers(len(ARITHMETIC))]
            operands = [recent(), *(operand() for _ in range(ARITY[op] - 1))]
            values.append(b.emit(op, *operands[:: rng.choice([1, -1])]))
    outputs = values[-1], *(value for value in values if rng.random() < 0.1)
    # Which of two equal zeros NumPy's clip gives depends on the strides of its operands.
    case.check(*outputs, signed_zeros=all(value.producer.op != act.Clip() for value in values))


@given(shapes, floats, generators, st.sampled_from([2, 3]))
def test_squares_and_cubes(shape, dtype, rng, exponent):
    case = Case()
    x = case.fed(sample(rng, shape, dtype, [*SPECIALS, 3e38, -3e38]))
    power = case.b.emit(ew.Pow(), x, case.b.constant(exponent, dtype))
    assert case.check(power, tolerance=2 * np.finfo(dtype).eps) == ["mul"] or 0 in shape


@given(st.integers(0, 3), st.integers(0, 2), floats, generators)
def test_batch_norm(batch, axes, dtype, rng):
    case = Case()
    x = case.fed(sample(rng, [batch, 6, *[3] * axes], dtype, [*SPECIALS, 3e38]))
    vectors = [case.b.constant(sample(rng, [6], dtype)) for _ in range(4)]
    assert case.check(case.b.emit(BatchNorm(1e-5), x, *vectors)) == ["sub+mul+add"]


@given(shapes, floats, generators)
def test_gelu_whole_and_spelled_out(shape, dtype, rng):
    case = Case()
    b, x = case.b, case.fed(sample(rng, shape, dtype, [*SPECIALS, 3e38, -3e38, 1e10, -7]))
    spelled = b.mul(b.mul(b.add(b.erf(b.div(x, 2**0.5)), 1), 0.5), x)
    steps = case.check(spelled, b.emit(act.Gelu(), b.neg(x)), tolerance=4 * np.finfo(dtype).eps)
    assert steps == ["div+erf+add+mul", "neg+gelu"]


@pytest.mark.parametrize(
    ("op", "exact", "ulps"),
    [
        (ew.Erf(), special.erf, lambda x: 3.5),
        # The rounding of x alone moves the left tail by x * x / 2 ulps.
        (act.Gelu(), lambda x: x * special.ndtr(x), lambda x: 7 + np.minimum(x, 0) ** 2),
    ],
)
def test_erf_and_gelu_are_within_a_few_ulps(op, exact, ulps, monkeypatch):
    monkeypatch.setattr("ir.runtime.fast.chain.CACHED", 1 << 16)
    spread = np.geomspace(1e-37, 1e38, 50_000)
    x = np.concatenate([np.linspace(-15, 15, 300_001), spread, -spread]).astype(np.float32)
    case = Case()
    graph = case.b.finish({"y": case.b.emit(op, case.fed(x))})
    found, x = ir.run(graph, case.feeds)["y"], x.astype(np.float64)
    errors = np.abs(found - exact(x)) / np.spacing(np.abs(exact(x)).astype(np.float32))
    assert (errors <= ulps(x)).all()


def test_a_long_chain_needs_one_array(monkeypatch):
    monkeypatch.setattr("ir.runtime.fast.chain.CACHED", 1 << 14)
    case = Case()
    x = case.fed(np.ones(1 << 19, np.float32))
    for _ in range(50):
        x = case.b.mul(case.b.add(x, 1), 0.5)
    graph = case.b.finish({"y": x})
    tracemalloc.start()
    y = ir.run(graph, case.feeds)["y"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (y == 1).all()
    assert peak < 1.5 * y.nbytes


def test_operands_that_do_not_broadcast_fail_under_their_own_node():
    model = from_text("""g (float[N] x, bool[N] keep, float[5] y) => (z) {
        kept = Compress(x, keep)
        negated = Neg(kept)
        [sum] total = Add(negated, y)
        z = Relu(total)
    }""")
    feeds = {"x": np.ones(4, np.float32), "keep": np.ones(4, bool), "y": np.ones(5, np.float32)}
    with pytest.raises(ir.EvaluationError, match=r"node 'sum' \(Add"):
        ir.run(frontend.convert(model), feeds)
