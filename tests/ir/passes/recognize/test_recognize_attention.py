import numpy as np
import pytest

import ir
from ir.core.combiner import MAX, SUM
from ir.ops import Attention, Einsum, Softmax
from tests.support import assert_close
from tests.support.recognizing import counts, graph_of, normal, raised

Q, K, V = (normal(2, 4, 3, 3, seed=seed) for seed in range(3))
SEEN = np.array([[[1, 1, 0], [0, 1, 0], [0, 0, 0]], [[1, 0, 0], [1, 1, 0], [1, 1, 1]]], bool)[
    :, None
]
"""One query sees no key."""
LOWEST = float(np.finfo(np.float32).min)


def scores(b, q, k):
    return b.matmul(q, b.move_axis(k, -1, -2))


def softmax(b, x):
    return b.emit(Softmax(x.rank - 1), x)


def guarded(b, weights):
    return b.select(b.ne(weights, weights), 0, weights)


def attend(b, logits, v):
    return b.matmul(softmax(b, logits), v)


def the_attention(graph):
    (node,) = [node for node in graph.nodes if isinstance(node.op, Attention)]
    assert not counts(graph).keys() & {"softmax", "matmul", "einsum", "exp", "tanh"}
    return node


@pytest.mark.parametrize(
    "logits",
    [
        lambda b, q, k: b.div(scores(b, q, k), 4),
        lambda b, q, k: scores(b, b.mul(0.25, q), k),
        lambda b, q, k: scores(b, q, b.div(k, 4)),
        lambda b, q, k: b.matmul(b.mul(q, 0.5), b.mul(b.move_axis(k, 2, 3), 0.5)),
        lambda b, q, k: b.sub(s := b.div(scores(b, q, k), 4), b.reduce(MAX, s, [3], True)),
    ],
)
def test_the_scale_may_be_anywhere(logits):
    graph = raised(lambda b, q, k, v: attend(b, logits(b, q, k), v), Q, K, V)
    assert (the_attention(graph).op, len(counts(graph))) == (Attention(0.25), 1)


@pytest.mark.parametrize("fill", [-np.inf, LOWEST, -1e9, -1e4])
@pytest.mark.parametrize("guard", [guarded, lambda b, weights: weights])
@pytest.mark.parametrize("masking", ["keep", "hide", "add"])
def test_a_query_that_sees_no_key_gets_what_the_spelling_gives(fill, guard, masking):
    def function(b, q, k, v, seen):
        s = scores(b, q, k)
        masked = {
            "keep": b.select(seen, s, fill),
            "hide": b.select(b.not_(seen), fill, s),
            "add": b.add(b.select(seen, b.scalar(0, s.dtype), fill), s),
        }
        return b.matmul(guard(b, softmax(b, masked[masking])), v)

    the_attention(raised(function, Q, K, V, SEEN))


def test_a_half_precision_mask_rounds_the_scores_away():
    def function(b, q, k, v, seen):
        return attend(b, b.add(scores(b, q, k), b.select(seen, b.scalar(0, q.dtype), -65504)), v)

    the_attention(raised(function, *(x.astype("float16") for x in (Q, K, V)), SEEN, tolerance=4e-3))


def test_a_finite_mask_needs_no_care():
    def function(b, q, k, v, seen):
        return attend(b, b.add(scores(b, q, k), b.mul(b.sub(1, b.cast(seen, q.dtype)), LOWEST)), v)

    assert not counts(raised(function, Q, K, V, SEEN)).keys() & {"select", "reduce"}


def test_a_soft_cap_and_a_scaled_bias():
    def function(b, q, k, v, bias):
        capped = b.mul(b.tanh(b.div(b.mul(scores(b, q, k), 0.5), 2)), 2)
        return attend(b, b.div(b.sub(capped, bias), 4), v)

    assert the_attention(raised(function, Q, K, V, normal(4, 1, 3))).op == Attention(0.125, 0.5)


def repeated(b, x, in_runs=True):
    spread = b.broadcast(b.unsqueeze(x, 2 if in_runs else 1), [2, 2, 2, *x.shape[2:]])
    return b.reshape(spread, [2, 4, *x.shape[2:]])


@pytest.mark.parametrize(
    ("repeat", "heads"),
    [
        (repeated, 2),
        (lambda b, x: b.take(x, b.constant([0, 0, 1, 1]), 1), 2),
        (lambda b, x: b.slice(x, 1, 0, 1), 1),
        (lambda b, x: repeated(b, x, in_runs=False), 4),
        (lambda b, x: b.take(x, b.constant([0, 1, 1, 0]), 1), 4),
    ],
)
def test_grouped_heads_with_a_cache(repeat, heads):
    def function(b, q, k, v, past):
        k, v = b.concat([past, k], 2), b.concat([b.neg(past), v], 2)
        return attend(b, scores(b, q, repeat(b, k)), repeat(b, v)), k, v

    node = the_attention(raised(function, Q, K[:, :2], V[:, :2], normal(2, 2, 5, 3)))
    assert [x.shape for x in node.inputs[1:3]] == [(2, heads, 8, 3)] * 2


def test_heads_merged_into_the_batch():
    def function(b, q, k, v, bias):
        q, k, v = (b.reshape(x, [8, 3, 3]) for x in (q, k, v))
        biased = b.add(b.reshape(scores(b, q, k), [2, 4, 3, 3]), bias)
        return attend(b, b.reshape(biased, [8, 3, 3]), v)

    node = the_attention(raised(function, Q, K, V, normal(2, 1, 3, 3)))
    assert [x.producer.op.name for x in node.inputs[:3]] == ["input"] * 3


def test_einsums_and_a_transposed_product():
    def by_einsums(b, q, k, v):
        s = b.emit(Einsum(("bkhd", "bqhd"), "bhqk"), k, q)
        return b.emit(Einsum(("bhqk", "bkhd"), "bqhd"), softmax(b, s), v)

    def transposed(b, q, k, v):
        return b.matmul(v, b.move_axis(softmax(b, scores(b, q, k)), 2, 3))

    for function in (by_einsums, transposed):
        the_attention(raised(function, Q, K, V))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("target", [None, ir.Target({"attention"})])
def test_a_decomposition_is_undone(dtype, target):
    op, bias = Attention(0.5, 4.0), np.where(SEEN, 0, -np.inf)
    feeds = [x.astype(dtype) for x in (Q, K[:, :2], V[:, :2], bias)]
    graph = ir.decompose(graph_of(lambda b, *operands: b.emit(op, *operands), *feeds))
    graph = ir.recognize(graph, target)
    assert (the_attention(graph).op, len(counts(graph))) == (op, 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda b, s, v, seen: b.matmul(b.emit(Softmax(2), s), v),
        lambda b, s, v, seen: (attend(b, s, v), softmax(b, s)),
        lambda b, s, v, seen: (attend(b, s, v), b.reduce(SUM, s, [3])),
        lambda b, s, v, seen: attend(b, b.select(seen, s, -5), v),
        lambda b, s, v, seen: attend(b, b.mul(s, b.cast(seen, s.dtype)), v),
        lambda b, s, v, seen: attend(b, b.tanh(b.add(s, v)), v),
        lambda b, s, v, seen: attend(b, b.max(s, 0), v),
        lambda b, s, v, seen: attend(b, b.widen(b.cast(s, np.dtype("float16"))), v),
        lambda b, s, v, seen: b.matmul(b.select(seen, 0, softmax(b, s)), v),
        lambda b, s, v, seen: attend(b, b.add(b.select(seen, s, -1e4), b.mul(v, 1e4)), v),
    ],
)
def test_a_near_miss_stays(function):
    graph = raised(lambda b, q, k, v, seen: function(b, scores(b, q, k), v, seen), Q, K, V, SEEN)
    assert "attention" not in counts(graph)


STACKS = [(), (6,), (2, 3), (1, 6), (3, 2), (2, 1, 3), (1, 2, 3)]


@pytest.mark.parametrize("seed", range(8))
def test_random_steps_on_random_layouts_keep_their_values(seed):
    rng, found = np.random.default_rng(seed), 0

    def within(shape):
        sizes = [size if rng.random() < 0.7 else 1 for size in shape]
        return sizes[rng.integers(2) :]

    def drawn(b, x, shape):
        return b.mul(b.constant(rng.normal(size=shape), np.float32), x)

    def step(b, x, s):
        mask = b.gt(drawn(b, x, within(s.shape)), -0.5)
        fill = rng.choice([-np.inf, LOWEST, -1e4])
        count = np.prod(s.shape[:-2], dtype=int)
        stacks = [stack for stack in STACKS if np.prod(stack) == count] or [s.shape[:-2]]
        return rng.choice(
            [
                lambda: b.mul(s, 0.5),
                lambda: b.mul(s, drawn(b, x, within([*s.shape[:-1], 1]))),
                lambda: b.add(drawn(b, x, within(s.shape)), s),
                lambda: b.select(mask, s, fill),
                lambda: b.add(s, b.select(mask, b.scalar(0, s.dtype), fill)),
                lambda: b.reshape(s, [*stacks[rng.integers(len(stacks))], *s.shape[-2:]]),
            ]
        )()

    def function(b, x):
        stack, rows, keys = STACKS[rng.integers(len(STACKS))], *rng.integers(1, 4, 2).tolist()
        s = scores(
            b, drawn(b, x, [*within(stack), rows, 2]), drawn(b, x, [*within(stack), keys, 2])
        )
        for _ in range(rng.integers(4)):
            s = step(b, x, s)
        weights = guarded(b, softmax(b, s)) if rng.integers(2) else softmax(b, s)
        return b.matmul(weights, drawn(b, x, [*within(s.shape[:-2]), keys, 3]))

    for _ in range(12):
        found += counts(raised(function, np.ones((), np.float32), tolerance=2e-3))["attention"]
    assert found >= 6


def test_narrow_masks_that_are_summed_in_float32_do_not_overflow():
    def function(b, q, k, v, mask):
        q, k, v, mask = map(b.widen, (q, k, v, mask))
        return attend(b, b.add(b.add(scores(b, q, k), mask), mask), v)

    feeds = (x.astype("float16") for x in (Q, K, V, np.where(SEEN, 0, -65504)))
    the_attention(raised(function, *feeds, tolerance=2e-2))


@pytest.mark.parametrize("sizes", [(0, 2, 3), (1, 0, 3), (2, 1, 0), (1, 1, 1)])
def test_open_sizes_may_be_zero_or_one(sizes):
    b = ir.Builder()
    q, k = (b.input(name, ir.TensorType(np.float32, ("N", 4, name.upper(), 3))) for name in "qk")
    mask = b.input("mask", ir.TensorType(np.float32, ("N", 1, 1, "K")))
    graph = b.finish({"y": attend(b, b.add(scores(b, q, k), mask), k)})
    n, queries, keys = sizes
    feeds = {
        "q": normal(n, 4, queries, 3),
        "k": normal(n, 4, keys, 3),
        "mask": normal(n, 1, 1, keys),
    }
    the_attention(result := ir.recognize(graph))
    assert not result.constraints
    assert_close(ir.run(result, feeds), ir.run(graph, feeds), atol=1e-6)


def test_a_long_chain_of_scalings_is_not_followed_to_its_start():
    def function(b, q, k, v):
        for _ in range(1200):
            q = b.mul(q, 1)
        return attend(b, scores(b, q, k), v)

    the_attention(ir.recognize(graph_of(function, Q, K, V)))
