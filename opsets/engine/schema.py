"""What ``onnx.defs`` says of an operator, and the one check of a node against it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import cast

from onnx import AttributeProto, defs

from ir import MapType, SequenceType, TensorType, Type, Value
from ir.core import dtypes
from opsets.errors import InvalidModelError

_OPTION = defs.OpSchema.FormalParameterOption

_NEGATIVE_AXES_FROM = 11
_FIRST_WITHOUT_NEGATIVE_AXES = re.compile(
    r"Arg(Max|Min)|Compress|Concat|Flatten|Hardmax|(Log)?Softmax|Reduce\w+|Scan|Slice|Split"
    r"|Squeeze|Unsqueeze"
)


def canonical_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def versions_of(operator: str, domain: str = "") -> list[int]:
    """Every version of an operator in the installed onnx."""
    versions = []
    opset = defs.onnx_opset_version()
    while schema := find_schema(domain, operator, opset):
        versions.append(schema.version)
        opset = schema.version - 1
    return versions[::-1]


@cache
def find_schema(domain: str, operator: str, opset: int) -> Schema | None:
    opset = max(0, min(opset, 2**31 - 1))
    known = defs.has(operator, opset, domain)
    return Schema(defs.get_schema(operator, opset, domain)) if known else None


class _Parameters:
    """An operator's inputs, or its outputs."""

    def __init__(
        self, kind: str, formals: Sequence[defs.OpSchema.FormalParameter], least: int, most: int
    ) -> None:
        self.names = [formal.name for formal in formals]
        self.optional = {i for i, formal in enumerate(formals) if formal.option == _OPTION.Optional}
        self._kind, self._least, self._most = kind, least, most
        self._required = [i for i in range(least) if i not in self.optional]
        self._types = [(f.type_str, frozenset(f.types), f.is_homogeneous) for f in formals]

    def check_count(self, given: int, with_blanks: int) -> None:
        if with_blanks < self._least or given > self._most:
            most = "or more" if self._most > len(self.names) else f"to {self._most}"
            allowed = self._least if self._least == self._most else f"{self._least} {most}"
            raise InvalidModelError(f"it has {given} {self._kind}s, and must have {allowed}")

    def check_given(self, values: Sequence[Value | None]) -> None:
        for position in self._required:
            if position >= len(values) or values[position] is None:
                name = self.names[min(position, len(self.names) - 1)]
                raise InvalidModelError(f"{self._kind} {position} ({name}) is required")

    def check_types(self, values: Sequence[Value | None], bound: dict[str, str]) -> None:
        """``bound`` gathers what each of the schema's type variables stands for."""
        last = len(self.names) - 1
        for position, value in enumerate(values):
            if value is None:
                continue
            index = position if position < last else last
            variable, allowed, homogeneous = self._types[index]
            found = spell_type(value.type)
            if found not in allowed:
                choices = ", ".join(sorted(map(_plain, allowed)))
                fault = f"but this version takes only {choices}"
            elif homogeneous and bound.setdefault(variable, found) != found:
                fault = f"but must be {_plain(bound[variable])} like the others of type {variable}"
            else:
                continue
            name = value.name or self.names[index]
            raise InvalidModelError(f"{self._kind} {name!r} is {_plain(found)}, {fault}")


class Schema:
    """One version of one operator, read once: onnx's own objects are slow to ask."""

    def __init__(self, schema: defs.OpSchema) -> None:
        self.version: int = schema.since_version
        self.inputs = _Parameters("input", schema.inputs, schema.min_input, schema.max_input)
        self.outputs = _Parameters("output", schema.outputs, schema.min_output, schema.max_output)
        attributes = schema.attributes
        self.attribute_types = {name: int(cast(int, a.type)) for name, a in attributes.items()}
        self.defaults: dict[str, AttributeProto] = {
            name: a.default_value for name, a in attributes.items() if a.default_value.type
        }
        self._required = {name for name, a in attributes.items() if a.required}
        early = self.version < _NEGATIVE_AXES_FROM
        early = early and _FIRST_WITHOUT_NEGATIVE_AXES.fullmatch(schema.name) is not None
        self._counted_from_front = [n for n in attributes if early and n.endswith(("axis", "axes"))]

    def departures(self, attributes: Mapping[str, AttributeProto]) -> Iterator[str]:
        for name in self._counted_from_front:
            if (given := attributes.get(name)) and min([given.i, *given.ints]) < 0:
                yield f"a negative axis is not standard before opset {_NEGATIVE_AXES_FROM}"

    def check_attributes(self, attributes: Mapping[str, AttributeProto]) -> None:
        for name, attribute in attributes.items():
            if name not in self.attribute_types:
                known = ", ".join(sorted(self.attribute_types)) or "none"
                raise InvalidModelError(f"it has no attribute {name!r}; this version has {known}")
            check_attribute_type(attribute, self.attribute_types[name])
        for name in self._required - attributes.keys():
            raise InvalidModelError(f"attribute {name!r} is required")


def check_attribute_type(attribute: AttributeProto, expected: int) -> None:
    if attribute.type != expected:
        found, wanted = map(AttributeProto.AttributeType.Name, (attribute.type, expected))
        raise InvalidModelError(f"attribute {attribute.name!r} is {found}, and must be {wanted}")


def spell_type(type: Type) -> str:
    """As a schema's type constraints spell it."""
    if isinstance(type, TensorType):
        return _spell_tensor(type.dtype)
    if isinstance(type, MapType):
        return f"map({dtypes.onnx_name(type.key)},{spell_type(type.element)})"
    return f"{'seq' if isinstance(type, SequenceType) else 'optional'}({spell_type(type.element)})"


@cache
def _spell_tensor(dtype: dtypes.DType) -> str:
    return f"tensor({dtypes.onnx_name(dtype)})"


def _plain(spelled: str) -> str:
    return spelled[len("tensor(") : -1] if spelled.startswith("tensor(") else spelled
