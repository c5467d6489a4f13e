"""The static types of values."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import TypeAlias, cast

from attrs import evolve, field, frozen

from ir.core import dims, dtypes
from ir.core.dims import Size
from ir.core.dtypes import Array, DType

Shape: TypeAlias = tuple[Size, ...]

VARYING = dims.element("?")
"""A size with no formula. It stays inside containers; a tensor gets a fresh symbol for it."""


def _as_shape(sizes: Iterable[Size | str | None] | None) -> Shape | None:
    if sizes is None:
        return None
    return tuple([VARYING if n is None else dims.symbol(n) if type(n) is str else n for n in sizes])  # type: ignore[misc]


def format_shape(shape: Iterable[Size] | None) -> str:
    return "[...]" if shape is None else f"[{', '.join(map(str, shape))}]"


@frozen
class RankCase:
    """The shape that a tensor of unknown rank has in the runs where ``truth`` is 1, and not 0.

    Any size may be ``VARYING``, and so may ``truth``.
    """

    truth: Size
    shape: Shape

    @property
    def holds(self) -> dims.Condition:
        return dims.condition_of(self.truth)

    def map(self, change: Callable[[Size], Size]) -> RankCase:
        return RankCase(change(self.truth), tuple(map(change, self.shape)))


@frozen(cache_hash=True)
class TensorType:
    """A dense tensor. ``shape`` is None if even the rank is unknown.

    A string is the symbol of that name.
    In a type rule, a size may be given as None: the data decides it, and it gets a fresh symbol.
    """

    dtype: DType = field(converter=dtypes.as_dtype)
    shape: Shape | None = field(converter=_as_shape)
    cases: tuple[RankCase, ...] = field(default=(), eq=False, repr=False)
    """If the rank is one of a few, a case for each, by rising rank. Only building reads them."""

    @staticmethod
    def of(array: Array) -> TensorType:
        return TensorType(array.dtype, array.shape)

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        """The shape, if it is all numbers."""
        for size in self.shape or ():
            if not isinstance(size, int):
                return None
        return cast("tuple[int, ...] | None", self.shape)

    @property
    def static_size(self) -> int | None:
        shape = self.static_shape
        return None if shape is None else math.prod(shape)

    def __str__(self) -> str:
        return dtypes.onnx_name(self.dtype) + ("" if self.shape == () else format_shape(self.shape))


@frozen
class _Container:
    element: Type

    @property
    def dtype(self) -> DType:
        """The dtype of the tensors inside."""
        return self.element.dtype

    @property
    def shape(self) -> None:
        """A container has no shape of its own."""


@frozen
class SequenceType(_Container):
    """A list. What ``element`` says is true of every item."""

    length: Size = VARYING

    def __str__(self) -> str:
        return f"seq({self.element})" + ("" if self.length == VARYING else f"[{self.length}]")


@frozen
class OptionalType(_Container):
    """An ``element``, or None."""

    def __str__(self) -> str:
        return f"optional({self.element})"


@frozen
class MapType(_Container):
    """A dict from integers or strings to ``element``."""

    key: DType

    def __str__(self) -> str:
        return f"map({dtypes.onnx_name(self.key)}, {self.element})"


Type: TypeAlias = TensorType | SequenceType | OptionalType | MapType


def map_sizes(type: Type, change: Callable[[Size], Size]) -> Type:
    """The type with each size in it changed, those inside containers included."""
    if isinstance(type, TensorType):
        if type.shape is None:
            return evolve(type, cases=tuple(case.map(change) for case in type.cases))
        return TensorType(type.dtype, map(change, type.shape))
    if isinstance(type, SequenceType):
        type = evolve(type, length=change(type.length))
    return evolve(type, element=map_sizes(type.element, change))
