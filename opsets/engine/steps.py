"""A graph's nodes, each read from protobuf once, since every read of a field is slow."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import TypeAlias

from attrs import define
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from opsets.engine.ordering import live_order, reads, subgraphs_of
from opsets.errors import InvalidModelError

Owner: TypeAlias = GraphProto | FunctionProto

_FEW_ELEMENTS = 16
_PLAIN = {getattr(AttributeProto, name) for name in ("INT", "INTS", "FLOAT", "FLOATS", "STRING")}


@define(eq=False)
class Form:
    """All of a node but its names. A model repeats a few forms, and what is checked is the form."""

    operator: str
    attributes: list[AttributeProto]
    subgraphs: list[GraphProto]
    outputs_given: int
    """How many outputs it has, without the blank ones at the end."""


@define(eq=False)
class Step:
    proto: NodeProto
    form: Form
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def require_text(*names: str) -> None:
    """Protobuf hands over as bytes a name that is not UTF-8."""
    for name in names:
        if type(name) is not str:
            raise InvalidModelError(f"the name {name!r} is not UTF-8 text")


class Steps:
    """Those of one model's graphs and functions."""

    def __init__(self) -> None:
        self._forms: dict[Hashable, Form] = {}
        self._all: dict[int, tuple[Owner, list[Step]]] = {}  # the owner keeps its id its own
        self._live: dict[Hashable, list[Step]] = {}

    def of(self, owner: Owner) -> list[Step]:
        if id(owner) not in self._all:
            self._all[id(owner)] = owner, [self._read(node) for node in owner.node[:]]
        return self._all[id(owner)][1]

    def live(self, owner: Owner, outputs: Iterable[str]) -> list[Step]:
        """Those that the outputs need, in an order in which they can run."""
        steps, key = self.of(owner), (id(owner), wanted := tuple(outputs))
        if key not in self._live:
            made = [step.outputs for step in steps]
            read = [list(reads(s.proto)) if s.form.subgraphs else s.inputs for s in steps]
            self._live[key] = [steps[index] for index in live_order(made, read, wanted)]
        return self._live[key]

    def _read(self, node: NodeProto) -> Step:
        name, inputs, outputs = node.name, tuple(node.input[:]), tuple(node.output[:])
        operator, domain, attributes = node.op_type, node.domain, node.attribute[:]
        require_text(name, operator, domain, *inputs, *outputs)
        key = (
            operator,
            domain,
            node.overload,
            len(inputs),
            *map(bool, outputs),
            *map(_key, attributes),
        )
        if (form := self._forms.get(key)) is None:
            form = self._forms[key] = Form(
                operator, attributes, list(subgraphs_of(node)), _given(outputs)
            )
        return Step(node, form, name, inputs, outputs)


def _given(names: tuple[str, ...]) -> int:
    return max((position + 1 for position, name in enumerate(names) if name), default=0)


def _key(attribute: AttributeProto) -> Hashable:
    """Its bytes, unless they may be many: then it is like no other."""
    kind = attribute.type
    if kind in _PLAIN or (
        kind == AttributeProto.TENSOR and math.prod(attribute.t.dims[:]) <= _FEW_ELEMENTS
    ):
        return attribute.SerializeToString()
    return object()
