"""Where each value lives in a run: on the host, or in a backend's tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from attrs import define, field

from ir.building.folding import SMALL
from ir.core.dtypes import Array, DType
from ir.core.errors import Error, EvaluationError
from ir.core.graph import Value
from ir.core.types import MapType, OptionalType, SequenceType, Type
from ir.ops import MapEntries, OptionalHas, SequenceLength, ShapeOf, Sizes, ZipMaps
from ir.runtime.plan import Run
from ir.runtime.tracer import Tracer

Reader: TypeAlias = Callable[[Run, Any], Any]
"""From a value as a run holds it, to the form that one of its users wants."""

_AS_SIZES = (Sizes, ShapeOf, SequenceLength, OptionalHas)
_AS_ARRAYS = (MapEntries, ZipMaps)


class HostSizes(NamedTuple):
    """A tensor of sizes, which makes no trip to a device unless a kernel computes with it."""

    items: tuple[Any, ...]
    shape: tuple[int, ...]


@define
class Placement:
    """Makes readers. ``constants`` gathers those that are read as tensors, by a unique name."""

    upload: Callable[[Array], Any]
    download: Callable[[Any], Array]
    tracer: Tracer
    constants: dict[str, Value] = field(factory=dict)
    _names: dict[object, str] = field(factory=dict)

    def to_backend(self, value: Value) -> Reader:
        op, type = value.producer.op, value.type
        if (array := value.constant) is not None:
            # A subgraph has its own node for a constant that it captures, and copies a small one.
            key = op if array.size > SMALL else (value.name, type, array.tobytes())
            if key not in self._names:
                name = value.name or "constant"
                while name in self.constants:
                    name = f"{name}.{len(self.constants)}"
                self._names[key], self.constants[name] = name, value
            name = self._names[key]
            return lambda run, _: run.constants[name]
        if isinstance(op, _AS_SIZES):
            return lambda _, held: self.tensor(held, type.dtype)
        if isinstance(op, _AS_ARRAYS):
            return lambda _, held: each_tensor(self.upload, type, held)
        return as_is

    def to_host(self, value: Value) -> Reader:
        op, type = value.producer.op, value.type
        if value.constant is not None:
            return lambda *_: value.constant
        if isinstance(op, _AS_SIZES):
            return lambda _, held: np.array(held.items, type.dtype).reshape(held.shape)
        if isinstance(op, _AS_ARRAYS):
            return as_is
        return lambda _, held: each_tensor(self.array, type, held)

    def to_sizes(self, value: Value) -> Reader:
        if value.constant is not None:
            known = _host_sizes(value.constant)
            return lambda *_: known
        if isinstance(value.producer.op, _AS_SIZES):
            return as_is
        if isinstance(value.producer.op, _AS_ARRAYS):
            return lambda _, held: _host_sizes(held)
        return lambda _, held: (
            HostSizes(tuple(self.tracer.sizes(held)), tuple(held.shape))
            if self.tracer.is_traced(held)
            else _host_sizes(self.array(held))
        )

    def to_size_operand(self, value: Value) -> Reader:
        """A scalar as a size, and a vector as a tuple of them."""
        read = self.to_sizes(value)

        def operand(run: Run, held: Any) -> Any:
            items, shape = read(run, held)
            return items if shape else items[0]

        return operand

    def to_condition(self, value: Value) -> Reader:
        """Bools as sizes, or as the tensor that they are if that is traced."""
        read = self.to_sizes(value)
        if value.constant is not None or isinstance(value.producer.op, _AS_SIZES):
            return lambda run, held: read(run, held).items
        return lambda _, held: [
            held if self.tracer.is_traced(held) else bool(self.array(held).all())
        ]

    def tensor(self, sizes: HostSizes, dtype: DType) -> Any:
        made = self.tracer.tensor(sizes.items, sizes.shape, dtype)
        if made is None:
            return self.upload(np.array(sizes.items, dtype).reshape(sizes.shape))
        return made

    def array(self, tensor: Any) -> Array:
        return np.asarray(self.download(tensor))


def _host_sizes(array: Array) -> HostSizes:
    return HostSizes(tuple(map(int, array.ravel().tolist())), array.shape)


def as_is(run: Run, held: Any) -> Any:
    return held


def each_tensor(convert: Callable[[Any], Any], type: Type, held: Any) -> Any:
    """A value with each tensor in it converted."""
    if isinstance(type, OptionalType):
        return None if held is None else each_tensor(convert, type.element, held)
    if isinstance(type, SequenceType):
        return [each_tensor(convert, type.element, item) for item in held]
    if isinstance(type, MapType):
        return {key: each_tensor(convert, type.element, item) for key, item in held.items()}
    return convert(held)


def blaming(what: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """A backend's code may raise anything. Say what it was doing."""
    try:
        return function(*arguments)
    except Error:
        raise
    except Exception as error:
        raise EvaluationError(f"{what} failed with {type(error).__name__}: {error}") from error
