import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ir
from ir.ops.elementwise import Not, Pow
from ir.ops.normalization import Normalize, RmsNorm
from ir.ops.softmax import Softmax
from tests.support.plans import SPECIALS, Case, floats, generators, sample

pytestmark = pytest.mark.usefixtures("_tiny_blocks")

shapes = st.tuples(st.integers(0, 4), st.integers(1, 3), st.sampled_from([0, 1, 2, 9, 70]))


def close(dtype):
    return 30 * np.finfo(dtype).eps


@given(shapes, floats, generators, st.booleans())
def test_means_of_rows_and_of_their_squares(shape, dtype, rng, keepdims):
    case = Case()
    b, x = case.b, case.fed(sample(rng, shape, dtype, [*SPECIALS, 3e38]))
    terms = x, b.mul(x, x), b.emit(Pow(), x, b.constant(2, dtype)), b.mul(x, 2)
    steps = case.check(*(b.mean(t, [2], keepdims) for t in terms), tolerance=close(dtype))
    assert steps == ["mul", *["row_mean"] * 4] or 0 in shape


@given(shapes, floats, generators, st.sampled_from([Normalize, RmsNorm]), st.sampled_from([0, 1]))
def test_norms(shape, dtype, rng, kind, epsilon):
    case = Case()
    x = case.fed(sample(rng, shape, dtype, [*SPECIALS, 1e30]))
    count = 2 if kind is Normalize else 1
    affine = [case.b.constant(sample(rng, shape[2:], dtype)) for _ in range(count)]
    steps = case.check(case.b.emit(kind(2, epsilon), x, *affine), tolerance=close(dtype))
    assert steps == ["row_norm"] or 0 in shape


@given(shapes, floats, generators, st.booleans())
def test_softmax(shape, dtype, rng, clears_nan):
    case, scores = Case(), sample(rng, shape, dtype)
    offsets = [0, 0, 20, -20, 86, -86, -100, 708, -720, -3e38, -np.inf]
    with np.errstate(invalid="ignore"):
        scores += rng.choice(offsets, (*shape[:2], 1)).astype(dtype)
    b, p = case.b, case.b.emit(Softmax(2), case.fed(scores))
    result = b.select(b.emit(Not(), b.eq(p, p)), 0, p) if clears_nan else p
    assert case.check(result, tolerance=close(dtype)) == ["row_softmax"] or 0 in shape


def test_a_softmax_that_is_also_read_elsewhere_keeps_its_nans():
    case = Case()
    b, p = case.b, case.b.emit(Softmax(1), case.fed(np.full((3, 4), -np.inf, np.float32)))
    assert "select" in case.check(b.select(b.emit(Not(), b.eq(p, p)), 0, p), p)


@pytest.mark.parametrize("offset", [-60, -15, 0, 80, 90])
def test_small_probabilities_keep_their_relative_accuracy(offset):
    case, scores = Case(), np.arange(0, -70, -1, np.float32)[None] + offset
    graph = case.b.finish({"p": case.b.emit(Softmax(1), case.fed(scores))})
    terms = np.exp(scores.astype(np.float64))
    np.testing.assert_allclose(ir.run(graph, case.feeds)["p"], terms / terms.sum(), 1e-6)
