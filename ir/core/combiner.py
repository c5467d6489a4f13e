"""The ways in which reductions, scans and scatters merge elements."""

from __future__ import annotations

from enum import StrEnum

import numpy as np

from ir.core import dtypes
from ir.core.dtypes import BOOL, NUMBERS, DType


class Combiner(StrEnum):
    """An associative way to merge two elements. On bools, max is "any" and min is "all"."""

    SUM = "sum"
    PROD = "prod"
    MAX = "max"
    MIN = "min"

    @property
    def ufunc(self) -> np.ufunc:
        return _UFUNCS[self]

    @property
    def accepts(self) -> frozenset[DType]:
        return NUMBERS if self in (SUM, PROD) else NUMBERS | {BOOL}

    def identity(self, dtype: DType) -> float:
        """What an empty set gives."""
        least, greatest = dtypes.extremes(dtype)
        return {SUM: 0, PROD: 1, MAX: least, MIN: greatest}[self]


SUM, PROD, MAX, MIN = Combiner
_UFUNCS: dict[Combiner, np.ufunc] = {
    SUM: np.add,
    PROD: np.multiply,
    MAX: np.maximum,
    MIN: np.minimum,
}
