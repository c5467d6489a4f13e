"""Each op's batching rule, on every mix of batched and shared operands, wherever the batch lies."""

import importlib
import itertools
import pkgutil

import numpy as np
import pytest

import ir
import ir.ops
from ir.core import dims
from ir.core.combiner import MAX, SUM
from ir.core.dtypes import FLOAT32, INT32, INT64
from ir.ops import (
    activations,
    attention,
    conv,
    convert,
    determinant,
    distances,
    einsum,
    elementwise,
    fourier,
    grouped_matmul,
    index,
    layout,
    log_cum_sum_exp,
    lookup,
    matmul,
    normalization,
    padding,
    pool,
    quantization,
    reduce,
    sizes,
    softmax,
    strings,
    text_casts,
    top_k,
    trees,
)
from ir.ops.batching import Batched
from ir.ops.gguf.dequantize import DequantizePacked
from ir.ops.recurrent import cells
from ir.ops.recurrent.activation import Activation, Function
from ir.ops.sampling import alignment, blend, deform_conv, filters, grid_sample, regions, resize
from ir.ops.sampling.sampler import Outside
from ir.passes.batching.walk import Walk
from tests.support import assert_close, run_typed

COUNT = 3


def floats(*shape, low=-2, high=2):
    return lambda rng: np.asarray(rng.uniform(low, high, shape), np.float32)


def positive(*shape):
    return floats(*shape, low=0.5)


def integers(low, high, *shape, dtype=np.int64):
    return lambda rng: np.asarray(rng.integers(low, high, shape), dtype)


def small(*shape):
    return integers(0, 40, *shape, dtype=np.uint8)


def texts(*shape):
    return lambda rng: rng.integers(0, 20, shape).astype(str).astype(object)


def permutations(rows, length):
    return lambda rng: rng.permuted(np.tile(np.arange(length), (rows, 1)), axis=1)


def always(*numbers):
    """An operand that may be batched, but must have the same value in each sample."""
    return lambda _: np.array(numbers)


WINDOW = {"strides": (2,), "dilations": (1,), "before": (1,), "after": (0,)}
PLANE = {"strides": (1, 1), "dilations": (1, 1), "before": (0, 0), "after": (0, 0)}
SIGMOID, TANH = Activation(Function.SIGMOID), Activation(Function.TANH)
X = floats(2, 1, 3)
TWO, FOUR = np.array([2]), np.array([4])

# An op and its operands: a function draws one for each sample, and an array is a constant.
CASES = [
    (elementwise.Exp(), floats()),
    (elementwise.Sub(), X, floats(4, 1)),
    (elementwise.Sub(), floats(3), floats(2, 3)),
    (elementwise.Select(), integers(0, 2, 2, 1, 1, dtype=bool), floats(), floats(1, 3)),
    (activations.Clip(), floats(1, 3), floats(), floats()),
    (convert.Cast(INT32), X),
    (convert.Bitcast(INT32), X),
    (strings.RegexMatch("1.*"), texts(2, 1)),
    (text_casts.ParseNumber(FLOAT32), texts(1, 2)),
    (text_casts.FormatNumber(), integers(0, 9, 2)),
    (sizes.Check("never"), integers(1, 2, 2, dtype=bool)),
    (layout.Reshape(), X, np.array([3, 2])),
    (layout.Reshape(), X, np.array([1, 2, 3, 1])),
    (layout.Reshape(), floats(1, 1), np.array([], np.int64)),
    (layout.Reshape(), floats(2, 0), np.array([0, 3])),
    (layout.Transpose((2, 0, 1)), X),
    (layout.Broadcast(), X, np.array([2, 2, 4, 3])),
    (layout.Broadcast(), floats(1, 1), np.array([1, 3])),
    (layout.Slice((0, 2), (1, 2)), X, always(1, 0), np.array([1, 2])),
    (layout.Slice((1,), (1,)), floats(1, 5), integers(0, 4, 1), TWO),
    (layout.Reverse((0, 2)), X),
    (layout.Concat(1), X, floats(2, 2, 3), X),
    (layout.Pad(), X, floats(), np.array([0, 1, 0]), np.array([0, 0, 2])),
    (padding.PadMode(padding.Border.REFLECT), X, np.array([1, 0, 0]), np.array([0, 0, 2])),
    (index.Gather(), floats(3, 4, 2), integers(-3, 3, 2, 1), integers(-4, 4, 3)),
    (index.Scatter(SUM), floats(3, 4, 2), floats(2, 3, 2), integers(-3, 3, 2, 1), always(1, 1, -1)),
    (index.Scatter(), floats(3, 1), floats(1), integers(-3, 3)),
    (index.Take(1), floats(2, 3, 1), integers(-3, 3, 1, 2)),
    (index.Take(0), floats(1, 3), integers(-1, 1)),
    (index.TakeAlong(1), floats(3, 4, 1), integers(-4, 4, 2, 5, 1)),
    (index.PutAlong(1), floats(2, 3), floats(2, 3), permutations(2, 3)),
    (reduce.Reduce(SUM, (0, 1, 2)), X),
    (reduce.Reduce(MAX, (0,), True), X),
    (reduce.Mean((0, 1)), X),
    (reduce.ArgReduce(MAX, 1), floats(2, 3, 1)),
    (reduce.Cumulate(SUM, 0), X),
    (reduce.Argsort(2), X),
    (log_cum_sum_exp.LogCumSumExp(1), floats(1, 3)),
    (top_k.TopK(0, True), floats(4, 1), np.array(2)),
    (softmax.Softmax(1), X),
    (softmax.LogSoftmax(0), X),
    (matmul.Matmul(), floats(1, 3), floats(3, 2)),
    (matmul.Matmul(), X, floats(3, 1)),
    (matmul.Matmul(), floats(2, 3), floats(1, 2, 3, 2)),
    (matmul.Matmul(), floats(2, 1, 2, 3), floats(2, 3, 2)),
    (einsum.Einsum(("ab", "cbb"), "ca"), floats(1, 3), floats(2, 3, 3)),
    (determinant.Det(), floats(2, 3, 3)),
    (distances.SquaredDistances(), floats(2, 3), floats(4, 3)),
    (grouped_matmul.GroupedMatmul(), floats(2, 3), floats(4, 3, 2), integers(0, 4, 2, 1)),
    (normalization.Normalize(1, 1e-3), floats(2, 1, 3), floats(3), floats(2, 1, 1)),
    (normalization.RmsNorm(0, 1e-3), floats(1, 3), floats(3)),
    (normalization.BatchNorm(1e-3), floats(2, 3, 2), *[positive(3)] * 4),
    (conv.Conv(groups=2, **WINDOW), floats(2, 4, 5), floats(2, 2, 3), floats(2)),
    (ir.ops.IntegerConv(**WINDOW), small(2, 2, 5), small(3, 2, 2), small(), small(3)),
    (conv.ConvTranspose(**WINDOW), floats(1, 2, 3), floats(2, 3, 2), floats(3)),
    (pool.MaxPool(sizes=(2,), **WINDOW), floats(2, 1, 5)),
    (pool.AvgPool(sizes=(2,), **WINDOW), floats(1, 2, 5)),
    (attention.Attention(0.5), floats(2, 2, 3, 2), *[floats(2, 1, 4, 2)] * 2, floats(3, 4)),
    (attention.Attention(0.5), *[floats(2, 1, 2, 2)] * 3, floats(2, 1, 1, 2)),
    (attention.Rotary(), floats(2, 1, 3, 4), floats(1, 3, 2), floats(1, 3, 2)),
    (
        cells.Lstm((False, True), ((SIGMOID, TANH, TANH),) * 2, peepholes=True),
        *[floats(3, 1, 2), floats(2, 8, 2), np.full((2, 8, 2), 0.3, np.float32)],
        *[np.full((2, 16), 0.1, np.float32), floats(2, 1, 2), floats(2, 1, 2)],
        *[np.full((2, 6), 0.2, np.float32), integers(0, 4, 1)],
    ),
    (
        cells.Gru((False,), ((SIGMOID, TANH),)),
        *[floats(3, 2, 2), floats(1, 6, 2), floats(1, 6, 2), floats(1, 12), floats(1, 2, 2)],
    ),
    (quantization.Quantize(), X, positive(), small()),
    (quantization.Quantize(2), X, positive(3), small(3)),
    (quantization.Dequantize(), small(1, 3), positive(), small()),
    (quantization.Dequantize(1, 2), small(1, 4), positive(1, 2), small(1, 2)),
    (quantization.IntegerMatmul(), small(1, 2, 3), small(3, 2), small(), small(2)),
    (quantization.IntegerMatmul(), small(2, 3), small(2, 3, 2), small(2, 1), np.array(7, np.uint8)),
    (DequantizePacked("gguf:q8_0"), small(2, 34)),
    (fourier.Dft(1), floats(1, 3, 1), np.array(4)),
    (lookup.Lookup(), integers(0, 5, 4), integers(0, 5, 1, 3)),
    (blend.Blend(0), X, integers(0, 2, 3, 2), floats(3, 2)),
    (
        resize.Resize((2,), filters.Linear(), alignment.Alignment.EDGES),
        *[X, FOUR, floats(1, low=1.3, high=1.6)],
    ),
    (
        grid_sample.GridSample(filters.Linear(), Outside.ZERO, False),
        *[floats(2, 1, 3, 3), floats(2, 1, 2, 2)],
    ),
    (
        deform_conv.DeformConv(groups=1, offset_groups=1, **PLANE),
        *[floats(1, 1, 2, 3), floats(2, 1, 1, 2), floats(1, 4, 2, 2), floats(1, 2, 2, 2)],
        np.float32([1, 2]),
    ),
    (
        regions.RoiAlign((1, 2), 1.0, 2, True, False),
        *[floats(2, 1, 3, 3), floats(3, 4, low=0), integers(0, 2, 3)],
    ),
    (
        trees.TreeEnsemble(SUM, 1, 1),
        *[floats(2, 1), TWO, np.zeros(3, np.int64), floats(3)],
        *[np.array([[0] * 4, [1] * 4, [0, 0, 1, 1]]), np.zeros((2, 1), np.int64), floats(2, 1)],
    ),
]
TESTED_ELSEWHERE = {"sizes", "random_uniform", "if", "scan", "while"}
"""Their operands are not just tensors: ``test_set_dim`` and ``test_control_flow`` have them."""


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].name)
def test_rule(case):
    op, *operands = case
    rng = np.random.default_rng(0)
    draws = [[x(rng) if callable(x) else x for _ in range(COUNT)] for x in operands]
    drawn = [slot for slot, x in enumerate(operands) if callable(x)]
    graph = _one_node(op, [samples[0] for samples in draws], drawn)
    answered = False
    for length in range(1, len(drawn) + 1):
        for batched in itertools.combinations(drawn, length):
            runs = [
                ir.run(graph, {f"x{i}": draws[i][k if i in batched else 0] for i in drawn})
                for k in range(COUNT)
            ]
            expected = [np.stack([run[name] for run in runs]) for name in graph.outputs]
            choices = list(_layouts({i: draws[i][0].ndim for i in batched}, rng))
            for layouts in choices if len(drawn) <= 3 else rng.choice(choices, 1):
                count = COUNT if rng.random() < 0.5 else dims.symbol("N")
                b, feeds = ir.Builder(), {}
                given = {i: _operand(b, feeds, i, draws[i], layouts.get(i), count) for i in drawn}
                wanted = {value: name for name, value in graph.outputs.items()}
                results = Walk(b, graph, count, wanted).run(list(given.values()))
                new = b.finish({str(i): x.stacked(b) for i, x in enumerate(results)})
                assert_close(list(run_typed(new, feeds).values()), expected, atol=1e-5)
            answered = answered or _rule_answers(b, op, operands, given, count)
    assert answered, "the rule gave way to the decomposition or a loop on every mix"


def test_every_rule_has_a_case():
    for module in pkgutil.walk_packages(ir.ops.__path__, "ir.ops."):
        importlib.import_module(module.name)
    reached = {_owner(type(op)) for op, *_ in CASES}
    owners = {_owner(op) for op in _subclasses(ir.Op) if op.__module__.startswith("ir.ops.")}
    assert {op.name for op in owners - reached - {ir.Op}} == TESTED_ELSEWHERE


def _subclasses(base):
    for op in base.__subclasses__():
        yield op
        yield from _subclasses(op)


def _owner(op):
    """By name, since attrs leaves behind the class that it replaces."""
    owner = next(base for base in op.__mro__ if "batch" in vars(base))
    return getattr(importlib.import_module(owner.__module__), owner.__name__)


def _one_node(op, arrays, fed):
    b = ir.Builder()
    operands = [
        b.input(f"x{i}", ir.TensorType.of(x)) if i in fed else b.constant(x)
        for i, x in enumerate(arrays)
    ]
    return b.finish({f"y{i}": value for i, value in enumerate(b.apply(op, *operands))})


def _layouts(ranks, rng):
    """Each way to hold the batch in the first batched operand, and random ways in the others."""

    def ways(rank):
        return [(np.stack, i) for i in range(rank + 1)] + [(np.concatenate, i) for i in range(rank)]

    first = min(ranks)
    for way in ways(ranks[first]):
        others = {i: ways(rank)[rng.integers(2 * rank + 1)] for i, rank in ranks.items()}
        yield others | {first: way}


def _operand(b, feeds, slot, samples, way, count):
    name, sample = f"x{slot}", samples[0]
    if way is None:
        feeds[name] = sample
        return Batched(b.input(name, ir.TensorType.of(sample)), count)
    if "count" not in feeds:
        feeds["count"] = np.zeros(COUNT, INT64)
        b.input("count", ir.TensorType(INT64, [count]))
    join, axis = way
    feeds[name] = join(samples, axis)
    length = None if join is np.stack else sample.shape[axis]
    shape = list(feeds[name].shape)
    shape[axis] = count if length is None else count * length
    return Batched(b.input(name, ir.TensorType(sample.dtype, shape)), count, axis, length)


def _rule_answers(b, op, operands, given, count):
    everything = [given.get(i) or Batched(b.constant(x), count) for i, x in enumerate(operands)]
    return op.batch(b, *everything) is not None
