"""An ONNX node as its translator sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from onnx import AttributeProto, GraphProto, SparseTensorProto, TensorProto

from ir import Builder, Type, Value
from ir.core.axes import normalize_axis
from ir.core.dtypes import Array, DType
from opsets.engine.schema import Schema, check_attribute_type
from opsets.engine.tensors import decode_dtype
from opsets.engine.types import decode_type
from opsets.errors import InvalidModelError

_T = TypeVar("_T")


class Surroundings(Protocol):
    """What a node needs from the graph that holds it."""

    def decode(self, tensor: TensorProto | SparseTensorProto) -> Array: ...

    def inline(self, b: Builder, graph: GraphProto, arguments: Sequence[Value]) -> list[Value]: ...


class Attribute(NamedTuple):
    """``home`` is where it was written: a function's caller may have passed it in."""

    proto: AttributeProto
    home: Surroundings


class Body:
    """A graph attribute. Calling it translates the graph into a builder, on those arguments."""

    def __init__(self, proto: GraphProto, surroundings: Surroundings) -> None:
        self.proto = proto
        self._surroundings = surroundings

    def __call__(self, b: Builder, arguments: Sequence[Value] = ()) -> list[Value]:
        return self._surroundings.inline(b, self.proto, arguments)


class Node:
    """Reading an attribute gives the node's value, else the schema's default, else ``default``.

    Every read is recorded. An attribute or optional input that the model gives and the translator
    never reads makes the conversion fail, so read them all, or say so with ``ignore``.
    """

    def __init__(
        self,
        operands: Sequence[Value | None],
        attributes: Mapping[str, Attribute],
        outputs: Sequence[str],
        schema: Schema | None,
        surroundings: Surroundings,
    ) -> None:
        self.output_count = len(outputs)
        self._operands = operands
        self._attributes = attributes
        self._outputs = outputs
        self._schema = schema
        self._surroundings = surroundings
        self._read: set[str | int] = {"consumed_inputs"}  # a memory hint of opset 1
        self._departures: list[str] = []

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The required and variadic inputs. Optional ones come from ``optional``."""
        optional = self._schema.inputs.optional if self._schema else ()
        positions = range(len(self._operands))
        if not optional and None not in self._operands:
            self._read.update(positions)
            return tuple(self._operands)  # type: ignore[arg-type]
        return tuple([self.input(i) for i in positions if i not in optional])

    def input(self, which: str | int) -> Value:
        """An input that must be there, by its name in the schema or by position."""
        value = self.optional(which)
        if value is None:
            raise InvalidModelError(f"input {which!r} is required")
        return value

    def optional(self, which: str | int) -> Value | None:
        """An input, or None if the node omits it or this version does not have it."""
        if isinstance(which, str):
            names = self._schema.inputs.names if self._schema else []
            if which not in names:
                return None
            which = names.index(which)
        self._read.add(which)
        return self._operands[which] if which < len(self._operands) else None

    def wants(self, output: int) -> bool:
        """Whether the node asks for this output."""
        return output < len(self._outputs) and self._outputs[output] != ""

    def has(self, name: str) -> bool:
        """Whether the node itself gives the attribute. If it does, it must still be read."""
        if name not in self._attributes:
            self._read.add(name)
        return name in self._attributes

    def ignore(self, *names: str) -> None:
        """Declare that these attributes have no bearing on the result."""
        self._read.update(names)

    def tolerate(self, what: str, *, standard_from: int | None = None) -> None:
        """Warn of a form that is read although the spec forbids it, at all or before an opset."""
        if standard_from is None:
            self._departures.append(what)
        elif self._schema and self._schema.version < standard_from:
            self._departures.append(f"{what} is not standard before opset {standard_from}")

    def integer(self, name: str, default: int | None = None) -> int:
        found = self._find(name, AttributeProto.INT)
        return found.i if found else _required(name, default)

    def flag(self, name: str, default: bool = False) -> bool:
        return self.integer(name, default) != 0

    def axis(self, rank: int, name: str = "axis", default: int | None = None) -> int:
        """An axis attribute, counted from the front."""
        return normalize_axis(self.integer(name, default), rank)

    def dtype(self, name: str, default: DType | None = None) -> DType:
        found = self._find(name, AttributeProto.INT)
        return decode_dtype(found.i) if found and found.i else _required(name, default)

    def integers(self, name: str, default: Sequence[int] | None = None) -> tuple[int, ...]:
        found = self._find(name, AttributeProto.INTS)
        return tuple(found.ints if found else _required(name, default))

    def number(self, name: str, default: float | None = None) -> float:
        found = self._find(name, AttributeProto.FLOAT)
        return found.f if found else _required(name, default)

    def numbers(self, name: str, default: Sequence[float] | None = None) -> tuple[float, ...]:
        found = self._find(name, AttributeProto.FLOATS)
        return tuple(found.floats if found else _required(name, default))

    def text(self, name: str, default: str | None = None) -> str:
        found = self._find(name, AttributeProto.STRING)
        return _decoded(name, found.s) if found else _required(name, default)

    def texts(self, name: str, default: Sequence[str] | None = None) -> tuple[str, ...]:
        found = self._find(name, AttributeProto.STRINGS)
        if found is None:
            return tuple(_required(name, default))
        return tuple(_decoded(name, item) for item in found.strings)

    def choice(
        self,
        name: str,
        options: Mapping[str, _T],
        default: str | None = None,
        *,
        standard_from: Mapping[str, int] | None = None,
    ) -> _T:
        """What a text attribute selects. ``standard_from`` dates the options that came later."""
        text = self.text(name, default)
        if text not in options:
            raise InvalidModelError(f"attribute {name!r} is {text!r}, not one of {list(options)}")
        if standard_from and text in standard_from:
            self.tolerate(f"{name} {text!r}", standard_from=standard_from[text])
        return options[text]

    def tensor(self, name: str, default: Array | None = None) -> Array:
        found = self._find(name, AttributeProto.TENSOR)
        return self._surroundings.decode(found.t) if found else _required(name, default)

    def sparse_tensor(self, name: str) -> Array:
        """The dense form."""
        found = _required(name, self._find(name, AttributeProto.SPARSE_TENSOR))
        return self._surroundings.decode(found.sparse_tensor)

    def type(self, name: str) -> Type:
        return decode_type(_required(name, self._find(name, AttributeProto.TYPE_PROTO)).tp)

    def graph(self, name: str) -> Body:
        found = _required(name, self._find(name, AttributeProto.GRAPH))
        return Body(found.g, self._attributes[name].home)

    def _find(self, name: str, type: int) -> AttributeProto | None:
        self._read.add(name)
        if name not in self._attributes:
            return self._schema.defaults.get(name) if self._schema else None
        found = self._attributes[name].proto
        check_attribute_type(found, type)
        return found

    def _unread(self) -> list[str | int]:
        """The attributes, and the positions of inputs, that would be lost."""
        lost: list[str | int] = []
        for name in self._attributes:
            if name not in self._read:
                lost.append(name)
        for position, operand in enumerate(self._operands):
            if position not in self._read and operand is not None:
                lost.append(position)
        return lost


def _required(name: str, found: _T | None) -> _T:
    if found is None:
        raise InvalidModelError(f"attribute {name!r} is required")
    return found


def _decoded(name: str, raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise InvalidModelError(f"attribute {name!r} is not UTF-8 text") from None
