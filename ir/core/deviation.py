"""How far one tensor is from another of its dtype and shape."""

from __future__ import annotations

import math

import numpy as np

from ir.core import dtypes
from ir.core.dtypes import Array

INEXACT = dtypes.FLOATS - dtypes.MINIFLOATS


@np.errstate(all="ignore")
def unequal_places(expected: Array, found: Array) -> Array:
    """As flat indices. A NaN is equal to a NaN."""
    return np.flatnonzero((expected != found) & ((expected == expected) | (found == found)))


@np.errstate(all="ignore")
def relative_errors(expected: Array, found: Array, where: Array) -> Array:
    """At those flat indices, the differences as parts of the largest expected magnitude."""
    if expected.dtype not in dtypes.NUMBERS:
        return np.full(where.size, math.inf)
    reference = expected.astype(np.float64).reshape(-1)
    sizes = np.abs(reference)
    # A mask holds about the dtype's least value, beside which any error would look small.
    ordinary = dtypes.finite_range(found.dtype)[1] / 4 if found.dtype in INEXACT else math.inf
    scale = np.maximum(sizes[where], sizes.max(where=sizes < ordinary, initial=0))
    gaps = np.abs(found.reshape(-1)[where].astype(np.float64) - reference[where])
    errors = gaps / np.where(scale > 0, scale, 1)
    return np.where(np.isnan(errors), math.inf, errors)
