"""An ONNX node as an op, so that a graph which is being written is an ``ir.Graph`` too."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any, cast

from attrs import field, frozen

from ir import Graph, Node, Op, Type, Value


@frozen(eq=False)
class Operator(Op):
    """Its node's inputs are all that it reads: ``operands``, and what its subgraphs take in."""

    name = "_onnx_operator"

    type: str
    operands: tuple[Value | None, ...] = ()
    attributes: dict[str, Any] = field(factory=dict)
    domain: str = ""
    label: str = ""
    subgraphs: tuple[Graph, ...] = ()

    def __attrs_post_init__(self) -> None:
        """Unlike a user's op, it has no fields to convert."""


operator_of = cast(Callable[[Node], Operator], attrgetter("op"))


def source(op: Op, type: Type, name: str | None = None) -> Value:
    """A value that no operator makes: an input or a constant."""
    (value,) = Node(op, (), [type], None).outputs
    value.name = name
    return value
