import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ir
from ir.ops import Gelu, Normalize
from tests.support.plans import Case, floats, generators, sample

pytestmark = pytest.mark.usefixtures("_tiny_blocks")


def block(case, rng, shape, dtype=np.float32):
    """A transformer's feed-forward block: its result, and its hidden layer."""
    b = case.b

    def weight(*shape):
        return b.constant(sample(rng, shape, dtype, []))

    x = b.add(case.fed(sample(rng, [*shape, 6], dtype)), weight(shape[1], 6))
    normed = b.emit(Normalize(2, 0.5), x, weight(6), weight(6))
    hidden = b.emit(Gelu(), b.add(b.matmul(normed, weight(6, 9)), weight(9)))
    y = b.add(b.matmul(hidden, weight(9, 6)), x)
    return b.sub(y, b.mean(y, [2], keepdims=True)), hidden


@given(st.integers(0, 3), st.integers(0, 2), st.booleans(), floats, generators)
def test_rows_are_cut_before_the_products(batch, axis, slices, dtype, rng):
    case = Case()
    b, (y, _) = case.b, block(case, rng, [batch, 4], dtype)
    axis = axis if batch > 1 else max(axis, 1)
    cut = b.slice(y, axis, 1, 1) if slices else b.take(y, int(rng.integers(-2, 2)), axis)
    steps = case.check(cut, tolerance=500 * np.finfo(dtype).eps)
    assert (steps[0] in ("slice", "take")) == (axis < 2) or not batch


def test_what_is_read_elsewhere_is_not_computed_twice():
    case = Case()
    y, hidden = block(case, np.random.default_rng(0), [2, 4])
    steps = case.check(case.b.take(y, 0, 1), hidden, tolerance=1e-4)
    assert [step for step in steps if step in ("linear", "take")][:3] == [
        "linear",
        "take",
        "linear",
    ]
    assert steps.count("linear") == 2


def test_a_row_that_does_not_exist_is_still_an_error():
    case = Case()
    y, _ = block(case, np.random.default_rng(0), [2, 4])
    with pytest.raises(ir.Error):
        ir.run(case.b.finish({"y": case.b.take(y, 2, 0)}), case.feeds)
