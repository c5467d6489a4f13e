"""How far a backend's value is from the reference's."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes
import numpy as np
from attrs import evolve, frozen

from ir import TensorType
from ir.core import dtypes
from ir.core.deviation import INEXACT, relative_errors, unequal_places
from ir.core.dtypes import Array, DType

_TOLERANCE = 1e-4
_ROUNDINGS_ALLOWED = 4
_SHARE_OF_TIES = 1e-3


@frozen
class Difference:
    error: float = 0.0
    """Relative to the largest reference value; infinite if no number can say it."""
    departs: bool = False
    detail: str = ""


def unmeasurable(detail: str) -> Difference:
    return Difference(math.inf, True, detail)


def measure(
    expected: Any, found: Any, tolerance: float | None, rounded: bool = False
) -> Difference:
    """For a container, the difference of its worst item.

    A ``rounded`` integer is made from a float, which near a tie may rightly go either way.
    """
    if _kind(expected) != _kind(found):
        return unmeasurable(f"it is {_kind(found)}, where the reference has {_kind(expected)}")
    if expected is None:
        return Difference()
    if isinstance(expected, list):
        pairs = dict(enumerate(zip(expected, found, strict=True)))
    elif isinstance(expected, dict):
        if odd := expected.keys() ^ found.keys():
            return unmeasurable(f"only one of the maps has the key {min(odd, key=str)!r}")
        # A map's values may come as Python numbers.
        pairs = {key: (x, np.asarray(found[key], x.dtype)) for key, x in expected.items()}
    else:
        array = np.asarray(found)
        is_text = array.dtype.kind in "UT"
        array = array.astype(object) if is_text else array
        difference = _measure_tensor(expected, array, tolerance)
        if rounded and tolerance is None and math.isfinite(difference.error):
            return evolve(difference, departs=difference.departs and not _ties(expected, array))
        return difference
    items = ((key, measure(*pair, tolerance)) for key, pair in pairs.items())
    labelled = (evolve(item, detail=f"in item {key!r}, {item.detail}") for key, item in items)
    return max(labelled, key=lambda item: (item.departs, item.error), default=Difference())


def cast(data: Any, dtype: DType) -> Any:
    """Each tensor in a value, in another dtype."""
    if isinstance(data, dict):
        return {key: cast(item, dtype) for key, item in data.items()}
    if isinstance(data, list):
        return [cast(item, dtype) for item in data]
    with np.errstate(over="ignore"):
        return None if data is None else data.astype(dtype, copy=False)


def _kind(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"a sequence of {len(value)}"
    return "empty" if value is None else "a map" if isinstance(value, dict) else "a tensor"


def _measure_tensor(expected: Array, found: Array, tolerance: float | None) -> Difference:
    if (expected.dtype, expected.shape) != (found.dtype, found.shape):
        types = TensorType.of(found), TensorType.of(expected)
        return unmeasurable("it is {}, where the reference has {}".format(*types))
    if not (unequal := unequal_places(expected, found)).size:
        return Difference()
    errors = relative_errors(expected, found, unequal)
    limit = default_tolerance(expected.dtype) if tolerance is None else tolerance
    # Large integers that differ can be equal as doubles.
    wrong = np.count_nonzero(errors > limit) if limit else unequal.size
    worst = unequal[errors.argmax()]
    place = f"at {list(map(int, np.unravel_index(worst, found.shape)))} " if found.ndim else ""
    return Difference(
        float(errors.max()),
        bool(wrong),
        f"{wrong} of {found.size} values depart; {place}it is {_spell(found.ravel()[worst])}, "
        f"where the reference has {_spell(expected.ravel()[worst])}",
    )


def _ties(expected: Array, found: Array) -> bool:
    """Whether the values are one step apart at most, and that seldom."""
    if expected.dtype not in dtypes.INTEGERS:
        return False
    steps = np.abs(expected.astype(np.int64) - found.astype(np.int64))
    return bool(steps.max() <= 1 and steps.mean() <= _SHARE_OF_TIES)


def default_tolerance(dtype: DType) -> float:
    if dtype not in INEXACT:
        return 0.0
    return max(_TOLERANCE, _ROUNDINGS_ALLOWED * float(ml_dtypes.finfo(dtype).eps))


def _spell(element: Any) -> str:
    return repr(element) if isinstance(element, str) else str(element)
