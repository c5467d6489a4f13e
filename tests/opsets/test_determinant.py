import math
from itertools import combinations, permutations

import ml_dtypes
import numpy as np
import pytest

import frontend
from tests.support import check, every_version, run
from tests.support.samples import normal, symbolic


def leibniz(x):
    total = np.zeros(x.shape[:-2])
    for columns in permutations(range(x.shape[-1])):
        sign = (-1) ** sum(one > other for one, other in combinations(columns, 2))
        total += sign * math.prod(x[..., *at].astype(float) for at in enumerate(columns))
    return total.astype(x.dtype)


@every_version("Det")
@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (2, 3, 3, 3), (0, 2, 2), (2, 0, 0)])
def test_det(version, shape):
    x = normal(*shape)
    check("Det", version, [symbolic(x, *"abcd")], leibniz(x))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_zero_pivots_and_singular_matrices(dtype):
    x = np.array(
        [[[0, 2], [3, 0]], [[0, 1], [0, 1]], [[1, 2], [2, 4]], [[1, np.nan], [1, 1]]], dtype
    )
    check("Det", 22, [x], np.array([-6, 0, 0, np.nan], dtype))


@pytest.mark.parametrize(("shape", "message"), [((2, 3), "square"), ((2,), "rank")])
def test_det_needs_square_matrices(shape, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run("Det", 22, [normal(*shape)])
