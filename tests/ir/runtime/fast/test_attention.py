import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ir.ops import Attention, Not, Softmax
from tests.support.plans import SPECIALS, Case, floats, generators, sample

pytestmark = pytest.mark.usefixtures("_tiny_blocks")

sizes = st.tuples(st.integers(0, 2), st.integers(1, 3), st.integers(1, 7), st.integers(0, 9))


def operands(case, rng, sizes, dtype):
    """Queries, keys, values and a mask, some of whose rows hide every key or overflow ``exp``."""
    (batch, heads, queries, keys), specials = sizes, SPECIALS if rng.random() < 0.3 else []
    shapes = [(batch, heads, length, 4) for length in (queries, keys, keys)]
    mask = rng.choice([0, 0, 0, -np.inf, -3e38], (batch, 1, rng.choice([1, queries]), keys))
    mask += rng.choice([0, 0, 0, -np.inf, -20, 87], (*mask.shape[:3], 1))
    mask = np.maximum(mask, -3e38, where=mask > -np.inf, out=mask).astype(dtype)
    return [*(case.fed(sample(rng, shape, dtype, specials)) for shape in shapes), case.fed(mask)]


def close(dtype):
    return 300 * np.finfo(dtype).eps  # a score near 87 is rounded by 32 eps


@settings(max_examples=150)
@given(sizes, floats, generators, st.sampled_from([None, "mul", "div"]), st.booleans())
def test_spelled_out(sizes, dtype, rng, scaling, clears_nan):
    case = Case()
    b, (query, key, value, mask) = case.b, operands(case, rng, sizes, dtype)
    scores = b.matmul(query, b.transpose(key, [0, 1, 3, 2]))
    scores = getattr(b, scaling)(scores, 1.7) if scaling else scores
    p = b.emit(Softmax(3), [scores, b.add(scores, mask), b.add(mask, scores)][rng.integers(3)])
    p = b.select(b.emit(Not(), b.eq(p, p)), 0, p) if clears_nan else p
    steps = case.check(b.matmul(p, value), tolerance=close(dtype))
    assert steps == ["transpose", "blocked_attention"] or 0 in sizes


@given(sizes, floats, generators)
def test_whole(sizes, dtype, rng):
    case = Case()
    y = case.b.emit(Attention(0.5), *operands(case, rng, sizes, dtype))
    assert case.check(y, tolerance=close(dtype)) == ["whole_attention"] or 0 in sizes


def test_heads_that_share_their_keys():
    case, rng = Case(), np.random.default_rng(0)
    shapes = (2, 3, 5, 4), (2, 1, 4, 6), (1, 3, 6, 2)
    b, (query, keys, values) = case.b, (case.fed(sample(rng, s, specials=[])) for s in shapes)
    case.check(b.matmul(b.emit(Softmax(3), b.matmul(query, keys)), values), tolerance=1e-6)


def test_large_values_do_not_overflow_before_they_are_averaged():
    case = Case()
    b, ones = case.b, case.fed(np.ones((1, 2, 4, 4), np.float32))
    weights = b.emit(Softmax(3), b.matmul(ones, ones))
    y = b.matmul(weights, case.fed(np.full((1, 2, 4, 3), 1e38, np.float32)))
    assert case.check(y, tolerance=1e-6) == ["blocked_attention"]
