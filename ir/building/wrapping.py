"""Formulas that may not fit the integer dtype that holds them.

A ``sizes`` node wraps what it evaluates. So an element that may have wrapped is read as a variable
of its own, and whatever is computed from it is exact. Only where it is used as a size does it
become its formula again, with the demand that the formula fits.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable

from attrs import frozen

from ir.core import dims, dtypes
from ir.core.dims import Atom, Condition, Dim, Size
from ir.core.dims.bounds import Bounds
from ir.core.dims.polynomial import from_atom, terms_of
from ir.core.dtypes import BOOL, INT64, DType

_LONGEST_AXIS = 2**48  # more bytes than a process can address
_HUGE = 2**32
_MOST_LIMITS = 64
_ROOM = {dtypes.INT32: 2**7, INT64: 2**19}
"""A formula that outgrows its dtype once one variable is this large is meant to wrap."""


@frozen
class _Held:
    formula: Size
    dtype: DType


@frozen
class _Unwrapped:
    """What is held, in the runs that keep to the limits."""

    formula: Size
    limits: tuple[Condition, ...]


class Wrapping:
    """One graph's variables for such elements. ``dtype_of`` a variable is that of its source."""

    def __init__(self, dtype_of: Callable[[Atom], DType], parent: Wrapping | None) -> None:
        self.index_dtype = INT64
        """One that stands in for int64 is taken to hold whatever int64 would."""
        self._dtype_of = dtype_of
        self._variables: ChainMap[_Held, Dim] = ChainMap()
        self._held: ChainMap[Atom, _Held] = ChainMap()
        self._unwrapped: ChainMap[Atom, _Unwrapped] = ChainMap()
        self._fits: dict[_Held, bool] = parent._fits if parent else {}
        if parent:
            self._variables, self._held = parent._variables.new_child(), parent._held.new_child()
            self._unwrapped = parent._unwrapped.new_child()

    def fits(self, size: Size, dtype: DType) -> bool:
        """Whether the dtype holds the formula, whatever its variables are."""
        if isinstance(size, int) or dtype == BOOL or dtype == self.index_dtype != INT64:
            return True
        if (held := _Held(size, dtype)) not in self._fits:
            (low, high), (least, greatest) = self._interval(size), _range_of(dtype)
            self._fits[held] = least <= low and high <= greatest
        return self._fits[held]

    def _interval(self, size: Size) -> tuple[float, float]:
        return Bounds({v: self._range(v) for v in dims.variables_of(size)}).interval(size)

    def _range(self, variable: Atom) -> tuple[int, int]:
        if variable.kind is dims.Kind.SYMBOL:
            return 0, _LONGEST_AXIS
        return _range_of(self._dtype_of(variable))

    def is_meant_to_wrap(self, size: Size, dtype: DType) -> bool:
        """As ``n + INT64_MAX`` is. An int64 formula is otherwise taken as written, as a size."""
        return dtype == INT64 and _has_huge_number(size) and not self.fits(size, dtype)

    def variable(self, size: Size, dtype: DType, define: Callable[[], Dim]) -> Dim:
        """What stands for ``size`` as the dtype holds it."""
        if (held := _Held(size, dtype)) not in self._variables:
            self._variables[held] = define()
            (variable,) = self._variables[held].variables
            self._held[variable] = held
            if unwrapped := self._unwrap(held):
                self._unwrapped[variable] = unwrapped
        return self._variables[held]

    def stands_in(self, size: Size) -> bool:
        return dims.reads_data(size) and any(v in self._held for v in dims.variables_of(size))

    def congruent(self, size: Size, dtype: DType) -> Size:
        """A formula that wraps to the same number: sums and products need wrap only once."""
        if dtype == BOOL or not self.stands_in(size):
            return size

        def factor(atom: Atom) -> Size:
            held = self._held.get(atom)
            is_wide = held is not None and held.dtype.itemsize >= dtype.itemsize
            return held.formula if held and is_wide else from_atom(atom)

        plain = dims.total(n * dims.product(map(factor, atoms)) for atoms, n in terms_of(size))
        return size if dims.is_unwieldy(plain) or _has_huge_number(plain) else plain

    def unwrapped(self, size: Size, demand: Callable[[Condition], bool]) -> Size:
        """The formula with those that its variables stand for, as far as they may be taken to fit.

        ``demand`` is given each limit, and tells whether any run can keep to it.
        """
        if not dims.reads_data(size):
            return size
        plain = {
            variable: unwrapped.formula
            for variable in sorted(dims.variables_of(size), key=str)
            if (unwrapped := self._unwrapped.get(variable)) and all(map(demand, unwrapped.limits))
        }
        return dims.substitute(size, plain) if plain else size

    def _unwrap(self, held: _Held) -> _Unwrapped | None:
        inner = sorted((v for v in dims.variables_of(held.formula) if v in self._held), key=str)
        if held.dtype not in _ROOM or not all(v in self._unwrapped for v in inner):
            return None
        size = dims.substitute(held.formula, {v: self._unwrapped[v].formula for v in inner})
        limits = [limit for v in inner for limit in self._unwrapped[v].limits]
        if dims.is_unwieldy(size) or not self._is_a_size(size, held.dtype):
            return None
        if held.dtype != INT64:
            (low, high), (least, greatest) = self._interval(size), _range_of(held.dtype)
            limits += [dims.at_most(size, greatest)] if high > greatest else []
            limits += [dims.at_most(least, size)] if low < least else []
        distinct = tuple(dict.fromkeys(limits))
        return _Unwrapped(size, distinct) if len(distinct) <= _MOST_LIMITS else None

    def _is_a_size(self, size: Size, dtype: DType) -> bool:
        variables = dims.variables_of(size)
        data = (v for v in variables if v.kind is dims.Kind.ELEMENT)
        if any(self._dtype_of(v).itemsize > dtype.itemsize for v in data):
            return False  # fed int64 may well be a sentinel
        ones, (least, greatest) = {v.name: 1 for v in variables}, _range_of(dtype)
        samples = [ones, *(ones | {name: _ROOM[dtype]} for name in ones)]
        return all(least <= dims.evaluate(size, sample) <= greatest for sample in samples)


def _has_huge_number(size: Size) -> bool:
    return any(abs(number) >= _HUGE for _, number in terms_of(size))


def _range_of(dtype: DType) -> tuple[int, int]:
    least, greatest = dtypes.finite_range(dtype)
    return int(least), int(greatest)
