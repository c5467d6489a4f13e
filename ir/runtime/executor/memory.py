"""Where each value lives in a run: in NumPy on the host, or in a backend's tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from attrs import define, field

from ir.core.dtypes import Array
from ir.core.errors import Error, EvaluationError
from ir.core.graph import Value
from ir.core.op import Constant
from ir.core.types import MapType, OptionalType, SequenceType, Type
from ir.ops.containers.optionals import OptionalHas
from ir.ops.containers.sequences import SequenceLength
from ir.ops.maps import MapEntries, ZipMaps
from ir.ops.sizes import ShapeOf, Sizes

Reader: TypeAlias = Callable[[Any], Any]
"""From a value as a run holds it, to the form that one of its users wants."""

ON_HOST = (Constant, Sizes, ShapeOf, SequenceLength, OptionalHas, MapEntries, ZipMaps)
"""The ops whose results stay on the host, so that a size never makes a trip to a device."""


@define
class Memory:
    upload: Callable[[Array], Any]
    download: Callable[[Any], Array]
    _constants: dict[Value, Any] = field(factory=dict)

    def to_backend(self, value: Value) -> Reader:
        if value.constant is not None:
            if value not in self._constants:
                self._constants[value] = self.upload(value.constant)
            uploaded = self._constants[value]
            return lambda _: uploaded
        on_host = isinstance(value.producer.op, ON_HOST)
        return partial(each_tensor, self.upload, value.type) if on_host else as_is

    def to_host(self, value: Value) -> Reader:
        on_host = isinstance(value.producer.op, ON_HOST)
        return as_is if on_host else partial(each_tensor, self.array, value.type)

    def to_ints(self, value: Value) -> Reader:
        """A scalar as an int, and a vector as a tuple of them."""
        read = self.to_host(value)

        def ints(held: Any) -> Any:
            array = read(held)
            return tuple(array.tolist()) if array.ndim else int(array)

        return ints

    def array(self, tensor: Any) -> Array:
        return np.asarray(self.download(tensor))


def as_is(held: Any) -> Any:
    return held


def each_tensor(convert: Reader, type: Type, held: Any) -> Any:
    """A value with each tensor in it converted."""
    match type:
        case OptionalType():
            return None if held is None else each_tensor(convert, type.element, held)
        case SequenceType():
            return [each_tensor(convert, type.element, item) for item in held]
        case MapType():
            return {key: each_tensor(convert, type.element, item) for key, item in held.items()}
    return convert(held)


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """A backend's code may raise anything. Say what it was doing."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise EvaluationError(f"{what} failed with {type(error).__name__}: {error}") from error
