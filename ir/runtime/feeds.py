"""Checking feeds before any op runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ir.core import dims, dtypes
from ir.core.dims.conditions import Relation
from ir.core.dtypes import Array
from ir.core.errors import Hint, InputError, Option
from ir.core.graph import Constraint, Graph
from ir.core.op import Input, read_only
from ir.core.types import (
    VARYING,
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    Type,
    format_shape,
)
from ir.runtime.tracer import Tracer, may_hold

_NAME_APART = Hint("If the two may differ, name them apart with {}.", (Option("shapes"),))


_SIDES = dims.element("left"), dims.element("right")
_TRUTHS = {r: dims.indicator(dims.Condition(_SIDES[0], r, _SIDES[1])) for r in Relation}


def check_feeds(graph: Graph, feeds: Mapping[str, Any], tracer: Tracer | None = None) -> list[Any]:
    """The graph's arguments in order: read-only arrays or, with a tracer, the backend's tensors."""
    if not isinstance(feeds, Mapping):
        raise InputError(f"feeds must be a dict by input name, not a {type(feeds).__name__}")
    if unknown := [name for name in feeds if name not in graph.inputs]:
        raise InputError(f"there is no input {unknown[0]!r}; the inputs are {list(graph.inputs)}")
    checker = _Checker(tracer)
    arguments = []
    for name, value in graph.inputs.items():
        op = value.producer.op
        default = op.default if isinstance(op, Input) else None
        if name not in feeds and default is None and not isinstance(value.type, OptionalType):
            raise InputError(f"input {name!r} ({value.type}) is missing")
        arguments.append(checker.check(f"input {name!r}", value.type, feeds.get(name, default)))
    for constraint in graph.constraints:
        checker.require(constraint)
    return arguments


class _Checker:
    def __init__(self, tracer: Tracer | None) -> None:
        self._takes_arrays, self._tracer = tracer is None, tracer or Tracer()
        self._sizes: dict[str, Any] = {}
        self._given_by: dict[str, str] = {}

    def require(self, constraint: Constraint) -> None:
        def demand() -> str:
            return f"{constraint.origin or 'the model'} requires {constraint} ({constraint.reason})"

        condition = constraint.condition
        left = dims.evaluate(condition.left, self._sizes, self._tracer.compute)
        right = dims.evaluate(condition.right, self._sizes, self._tracer.compute)
        if not self._holds(left, condition.relation, right, demand):
            found = ", ".join(map(self._explain, sorted(condition.symbols)))
            raise InputError(f"{demand()}, but {found}")

    def _holds(self, left: Any, relation: Relation, right: Any, demand: Callable[[], str]) -> bool:
        if isinstance(left, int) and isinstance(right, int) and relation is Relation.EQUAL:
            return left == right
        sides = {"left": left, "right": right}
        truth = dims.evaluate(_TRUTHS[relation], sides, self._tracer.compute)
        return may_hold(truth, self._tracer, demand)

    def _explain(self, symbol: str) -> str:
        return f"{symbol} is {self._sizes[symbol]} in {self._given_by[symbol]}"

    def check(self, what: str, type: Type, feed: Any) -> Any:
        match type:
            case OptionalType():
                return None if feed is None else self.check(what, type.element, feed)
            case SequenceType() if isinstance(feed, list | tuple):
                return [
                    self.check(f"item {i} of {what}", type.element, x) for i, x in enumerate(feed)
                ]
            case MapType() if isinstance(feed, Mapping):
                return dict(self._entry(what, type, *entry) for entry in feed.items())
            case TensorType() if self._takes_arrays and feed is not None:
                array = _as_array(what, type, feed)
                if array.dtype != type.dtype:
                    found, expected = dtypes.onnx_name(array.dtype), dtypes.onnx_name(type.dtype)
                    raise InputError(f"{what} is {found}, but the model takes {expected}")
                return self._shaped(what, type, read_only(array))
            case TensorType() if hasattr(feed, "shape"):
                return self._shaped(what, type, feed)
        raise InputError(f"{what} is a {feed.__class__.__name__}, but the model takes {type}")

    def _entry(self, what: str, type: MapType, key: Any, item: Any) -> tuple[Any, Any]:
        textual = type.key == dtypes.STRING
        if not isinstance(key, str if textual else int | np.integer):
            raise InputError(f"{what} has the key {key!r}, but the model takes {type}")
        return key if textual else int(key), self.check(f"{what}[{key!r}]", type.element, item)

    def _shaped(self, what: str, type: TensorType, tensor: Any) -> Any:
        def mismatch() -> str:
            found, expected = format_shape(tensor.shape), format_shape(type.shape)
            return f"{what} has shape {found}, but the model takes {expected}"

        if type.shape is None:
            return tensor
        if len(tensor.shape) != len(type.shape):
            raise InputError(mismatch())
        for size, own in zip(type.shape, tensor.shape, strict=True):
            if isinstance(size, int):
                if not self._holds(size, Relation.EQUAL, own, mismatch):
                    raise InputError(mismatch())
            elif (atom := dims.as_atom(size)) and not atom.args and size != VARYING:
                if atom.name not in self._sizes:
                    self._sizes[atom.name], self._given_by[atom.name] = own, what
                elif not self._holds(self._sizes[atom.name], Relation.EQUAL, own, mismatch):
                    raise InputError(f"{mismatch()}, and {self._explain(atom.name)}", _NAME_APART)
        return tensor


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
