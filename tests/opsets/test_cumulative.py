import ml_dtypes
import numpy as np
import pytest
from scipy.special import logsumexp

import frontend
import ir
from tests.support import Fed, check, every_version, run
from tests.support.samples import normal, symbolic
from tests.support.windows import noise

f32, inf, nan = np.float32, np.inf, np.nan


def running(combine, x, axis, exclusive=0, reverse=0):
    rows, y = np.moveaxis(x, axis, 0), np.empty_like(x)
    for i in range(len(rows)):
        covered = rows[i + exclusive :] if reverse else rows[: i + 1 - exclusive]
        np.moveaxis(y, axis, 0)[i] = combine(covered, 0)
    return y


@pytest.mark.parametrize(
    ("operator", "version", "combine"),
    [("CumSum", 11, np.sum), ("CumSum", 14, np.sum), ("CumProd", 26, np.prod)],
)
@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
def test_running_totals(operator, version, combine, exclusive, reverse):
    flags = {"exclusive": exclusive, "reverse": reverse}
    for x, axis in [(noise(2, 3, 4), -2), (noise(0, 2, dtype=np.uint32), 0)]:
        expected = running(combine, x, axis, **flags)
        check(operator, version, [x, np.int64(axis)], expected, constant=[1], **flags)
        check(operator, version, [symbolic(x, "a", "b"), np.int32([axis])], expected, **flags)


def test_unknown_ranks():
    x = noise(2, 3, 2)
    check("CumSum", 14, [Fed(x, None), -2], x.cumsum(1), constant=[1])
    check("CumSum", 14, [x, Fed(1, None)], x.cumsum(1))
    check("LogCumSumExp", 29, [Fed(x, None)], running(logsumexp, x, 0))


def test_integers_are_exact_and_wrap():
    check(
        "CumSum", 14, [np.int64([2**63 - 2, 1, 1]), 0], np.int64([2**63 - 2, 2**63 - 1, -(2**63)])
    )
    check("CumProd", 26, [np.int64([3**20, 3**19]), 0], np.int64([3**20, 3**39]))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_round_once(dtype):
    check("CumSum", 14, [np.ones(5000, dtype), 0], np.arange(1.0, 5001).astype(dtype), rtol=0)


def test_an_excluded_element_has_no_effect():
    check("CumSum", 14, [f32([1, inf, 2]), 0], f32([0, 1, inf]), exclusive=1)
    check("CumProd", 26, [f32([2, 0, 3]), 0], f32([1, 2, 0]), exclusive=1)


@pytest.mark.parametrize(("x", "axis"), [(noise(2), 1), (noise(2), -(2**63))])
def test_an_axis_out_of_range(x, axis):
    with pytest.raises(frontend.InvalidModelError, match="range"):
        run("CumSum", 14, [x, np.int64(axis)], constant=[1])
    with pytest.raises(ir.EvaluationError, match="range"):
        run("CumSum", 14, [x, np.int64(axis)])


@every_version("LogCumSumExp")
@pytest.mark.parametrize("dtype", [np.float16, f32, np.float64])
@pytest.mark.parametrize(("shape", "axis"), [((2, 11), -1), ((1, 2), 0), ((0, 2), 0)])
def test_log_cum_sum_exp(version, dtype, shape, axis):
    x = normal(*shape, dtype=dtype)
    expected = running(logsumexp, x.astype(float), axis).astype(dtype)
    check("LogCumSumExp", version, [symbolic(x, "a", "b")], expected, axis=axis)


def test_log_cum_sum_exp_at_the_extremes():
    x = f32([-inf, -inf, -1000, 1000, inf, inf, -inf, nan, inf])
    check("LogCumSumExp", 29, [x], f32([-inf, -inf, -1000, 1000, inf, inf, inf, nan, nan]))
