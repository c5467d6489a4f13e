"""Checking feeds at the door, before any op runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ir.core import dims, dtypes
from ir.core.dtypes import Array
from ir.core.errors import Hint, InputError, Option
from ir.core.graph import Graph
from ir.core.op import Input, read_only
from ir.core.types import (
    VARYING,
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    Type,
    spell_shape,
)

_NAME_APART = Hint("If the two may differ, name them apart with {}.", (Option("shapes"),))


def admit(graph: Graph, feeds: Mapping[str, Any]) -> tuple[list[Any], dict[str, int]]:
    """The graph's arguments in order, as read-only views, and the size of each input symbol."""
    if not isinstance(feeds, Mapping):
        raise InputError(f"feeds must be a dict by input name, not a {type(feeds).__name__}")
    if unknown := [name for name in feeds if name not in graph.inputs]:
        raise InputError(f"there is no input {unknown[0]!r}; the inputs are {list(graph.inputs)}")
    door = _Door()
    arguments = []
    for name, value in graph.inputs.items():
        op = value.producer.op
        default = op.default if isinstance(op, Input) else None
        if name not in feeds and default is None and not isinstance(value.type, OptionalType):
            raise InputError(f"input {name!r} ({value.type}) is missing")
        arguments.append(door.admit(f"input {name!r}", value.type, feeds.get(name, default)))
    for constraint in graph.constraints:
        if not constraint.condition.holds(door.sizes):
            found = ", ".join(map(door.explain, sorted(constraint.condition.symbols)))
            demander = constraint.origin or "the model"
            raise InputError(f"{demander} requires {constraint} ({constraint.reason}), but {found}")
    return arguments, door.sizes


class _Door:
    def __init__(self) -> None:
        self.sizes: dict[str, int] = {}
        self._given_by: dict[str, str] = {}

    def explain(self, symbol: str) -> str:
        return f"{symbol} is {self.sizes[symbol]} in {self._given_by[symbol]}"

    def admit(self, what: str, type: Type, feed: Any) -> Any:
        match type:
            case OptionalType():
                return None if feed is None else self.admit(what, type.element, feed)
            case SequenceType() if isinstance(feed, list | tuple):
                return [
                    self.admit(f"item {i} of {what}", type.element, x) for i, x in enumerate(feed)
                ]
            case MapType() if isinstance(feed, Mapping):
                return dict(self._entry(what, type, *entry) for entry in feed.items())
            case TensorType() if feed is not None:
                return self._tensor(what, type, _as_array(what, type, feed))
        raise InputError(f"{what} is a {feed.__class__.__name__}, but the model takes {type}")

    def _entry(self, what: str, type: MapType, key: Any, item: Any) -> tuple[Any, Any]:
        textual = type.key == dtypes.STRING
        if not isinstance(key, str if textual else int | np.integer):
            raise InputError(f"{what} has the key {key!r}, but the model takes {type}")
        return key if textual else int(key), self.admit(f"{what}[{key!r}]", type.element, item)

    def _tensor(self, what: str, type: TensorType, array: Array) -> Array:
        if array.dtype != type.dtype:
            found, expected = dtypes.spell(array.dtype), dtypes.spell(type.dtype)
            raise InputError(f"{what} is {found}, but the model takes {expected}")
        if type.shape is None:
            return read_only(array)
        mismatch = (
            f"{what} has shape {spell_shape(array.shape)}, "
            f"but the model takes {spell_shape(type.shape)}"
        )
        if array.ndim != len(type.shape):
            raise InputError(mismatch)
        for size, found_size in zip(type.shape, array.shape, strict=True):
            atom = dims.as_atom(size)
            if isinstance(size, int) and size != found_size:
                raise InputError(mismatch)
            if atom and not atom.args and size != VARYING:
                self._given_by.setdefault(atom.name, what)
                if self.sizes.setdefault(atom.name, found_size) != found_size:
                    raise InputError(f"{mismatch}, and {self.explain(atom.name)}", _NAME_APART)
        return read_only(array)


def _as_array(what: str, type: TensorType, feed: Any) -> Array:
    """Arrays keep their dtype. Plain Python numbers take the input's, if it is of their kind."""
    try:
        array = np.asarray(feed)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} is not an array: {error}") from None
    if array.dtype.kind in "USOT":
        if not all(isinstance(item, str | bytes) for item in array.ravel()):
            raise InputError(f"{what} holds objects that are not strings; the model takes {type}")
        try:
            texts = [str(x, "utf-8") if isinstance(x, bytes) else str(x) for x in array.ravel()]
        except UnicodeDecodeError as error:
            raise InputError(f"{what} holds bytes that are not UTF-8: {error}") from None
        return np.array(texts, object).reshape(array.shape)
    if isinstance(feed, list | tuple | int | float) and not isinstance(feed, np.generic):
        converted = array.astype(type.dtype) if type.dtype in dtypes.NUMBERS else array
        if type.dtype in dtypes.FLOATS or np.array_equal(converted, array):
            return converted
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
