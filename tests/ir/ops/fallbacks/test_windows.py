import tracemalloc

import numpy as np
import pytest

import ir
from ir.core.combiner import MAX, SUM
from ir.ops import AvgPool, Conv, ReduceWindow
from tests.support.lowering import check_lowered, graph_of, names, outcome

PLAIN = {
    "2-D": lambda node: node.inputs[0].rank == 4,
    "undilated": lambda node: max(node.op.dilations) == 1,
    "one group": lambda node: node.op.groups == 1,
    "unpadded": lambda node: not any(node.op.before + node.op.after),
    "unbiased": lambda node: (bias := node.inputs[2].constant) is not None and not bias.any(),
}


def core_with(**tests):
    return ir.Target(dict.fromkeys(ir.ops.CORE, True) | tests)


def whole_numbers(rng, shape, dtype):
    """Sums of these are exact in any order. Floats have one infinity."""
    array = rng.integers(-3, 4, shape).astype(dtype)
    if array.size and array.dtype.kind == "f":
        array.flat[rng.integers(array.size)] = np.inf
    return array


def random_windows(rng, rank, longest):
    sizes = tuple(rng.integers(1, longest + 1, rank).tolist())
    geometry = {
        name: tuple(rng.integers(least, 4, rank).tolist())
        for name, least in {"strides": 1, "dilations": 1, "before": 0, "after": 0}.items()
    }
    spans = zip(sizes, geometry["dilations"], strict=True)
    return sizes, geometry, [(k - 1) * d + int(rng.integers(1, 3 * longest)) for k, d in spans]


def check_conv(seed, rank, longest, **options):
    rng = np.random.default_rng(seed)
    sizes, geometry, lengths = random_windows(rng, rank, longest)
    op, dtype = Conv(groups=1 + seed % 3, **geometry), ["float32", "int8", "float16"][seed // 2 % 3]
    x = whole_numbers(rng, [2 * (seed % 7 != 6), 2 * op.groups, *lengths], dtype)
    w = whole_numbers(rng, [3 * op.groups, 2, *sizes], dtype)
    bias = np.arange(len(w)).astype(dtype)

    def build(b, x):
        return b.emit(op, x, b.constant(w), b.constant(bias))

    return check_lowered(build, x, is_open=seed % 2, zero_signs=False, **options)


@pytest.mark.parametrize("seed", range(36))
def test_conv_on_the_core(seed):
    check_conv(seed, *[(1, 90), (2, 3), (3, 2), (2, 12), (1, 1)][seed % 5])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("limits", [*([name] for name in PLAIN), list(PLAIN)], ids="+".join)
def test_conv_takes_a_form_that_the_target_has(limits, seed):
    target = core_with(conv=lambda node: all(PLAIN[name](node) for name in limits))
    used = names(check_conv(seed, 1 + seed // 3, 3, target=target))
    assert "conv" in used
    assert "matmul" not in used


def test_copies_of_one_filter_give_the_same_sums():
    x, w = (np.random.default_rng(0).normal(size=(1, 300, n, n)).astype("float32") for n in (9, 3))

    def build(b, x, w):
        return b.conv(x, b.broadcast(w, [37, 300, 3, 3]))

    y = outcome(check_lowered(build, x, w, atol=1e-3), [x, w])
    assert (y == y[:, :1]).all()


def test_no_more_is_split_off_than_need_be():
    assert names(check_conv(1, 1, 3, target=core_with(conv=PLAIN["2-D"]))) == {"conv", "reshape"}


@pytest.mark.parametrize("length", [0, 2, 5])
@pytest.mark.parametrize("conv", [False, PLAIN["undilated"]])
def test_conv_with_fed_weights_and_no_window_that_fits(length, conv):
    op = Conv(strides=(5,), dilations=(2,), before=(0,), after=(0,))
    rng = np.random.default_rng(0)
    arrays = [whole_numbers(rng, shape, "int32") for shape in [(4, 6, length), (7, 6, 3), (7,)]]
    check_lowered(lambda b, *v: b.emit(op, *v), *arrays, target=core_with(conv=conv), is_open=True)


@pytest.mark.parametrize("seed", range(36))
def test_reduce_window(seed):
    rng, rank = np.random.default_rng(seed), 1 + seed % 3
    sizes, geometry, lengths = random_windows(rng, rank, [150, 8, 3][rank - 1])
    op = ReduceWindow(combiner=[SUM, MAX][seed // 2 % 2], sizes=sizes, **geometry)
    x = whole_numbers(rng, [2, 3, *lengths], ["float32", "int8", "uint64"][seed // 4 % 3])
    has = seed >= 24 and (lambda node: PLAIN["2-D"](node) and PLAIN["unpadded"](node))
    options = {"target": core_with(reduce_window=has), "is_open": seed % 2, "zero_signs": False}
    low = check_lowered(lambda b, x: b.emit(op, x), x, **options)
    assert ("reduce_window" in names(low)) == (bool(has) and rank < 3)


def test_a_pool_along_one_axis_stays_a_pool():
    op = AvgPool(sizes=(3,), strides=(2,), dilations=(1,), before=(1,), after=(1,))
    x, target = np.float32([[[3, 9, 6, 0, 12]]]), core_with(avg_pool=PLAIN["2-D"])
    assert names(check_lowered(lambda b, x: b.emit(op, x), x, target=target)) == {
        "avg_pool",
        "reshape",
    }


LONG = {"strides": (1,), "dilations": (1,), "before": (0,), "after": (0,)}


@pytest.mark.parametrize(
    "build",
    [
        lambda b, x: b.emit(Conv(**LONG), x, b.slice(x, 2, 0, 1000), b.constant([0], x.dtype)),
        lambda b, x: b.emit(ReduceWindow(combiner=MAX, sizes=(1000,), **LONG), x),
        lambda b, x: b.argsort(x, 2),
        lambda b, x: b.cumulate(SUM, x, 2),
        lambda b, x: b.nonzero(b.lt(b.squeeze(x, 0, 1), 2)),
    ],
    ids=["conv", "reduce_window", "argsort", "cumulate", "nonzero"],
)
def test_memory_stays_linear(build):
    x = np.ones((1, 1, 20_000), np.float32)
    low = ir.legalize(graph_of(build, [x]), core_with())
    tracemalloc.start()
    outcome(low, [x])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * x.nbytes
