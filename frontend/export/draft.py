"""An ONNX graph whose values have no names yet, and whose weights are still arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from attrs import define, field

from ir import Node, Type
from ir.core.dtypes import Array, DType


@define(eq=False)
class Wire:
    """An ONNX value. Its shape is known only if it stands for a value of the IR."""

    type: Type
    constant: Array | None = None
    name: str | None = None
    """The name that it would like."""

    @property
    def dtype(self) -> DType:
        return self.type.dtype


@define(eq=False)
class Step:
    """An ONNX node or, if there is a ``refusal``, the place of an op that could not be written."""

    operator: str
    inputs: Sequence[Wire | None]
    outputs: Sequence[Wire]
    attributes: dict[str, Any] = field(factory=dict)
    domain: str = ""
    name: str = ""
    refusal: tuple[Node, str] | None = None

    @property
    def bodies(self) -> list[Draft]:
        return [value for value in self.attributes.values() if isinstance(value, Draft)]


@define(eq=False)
class Draft:
    name: str
    inputs: Sequence[Wire]
    steps: Sequence[Step]
    outputs: Sequence[Wire]

    def walk(self) -> Iterator[Step]:
        """Every step, those of subgraphs included."""
        for step in self.steps:
            yield step
            for body in step.bodies:
                yield from body.walk()

    def prune(self) -> set[Wire | None]:
        """Drop the steps on which no output depends. Returns the wires that are still read."""
        read: set[Wire | None] = set(self.outputs)
        kept = []
        for step in reversed(self.steps):
            if not read.isdisjoint(step.outputs):
                kept.append(step)
                read.update(step.inputs, *(body.prune() for body in step.bodies))
        self.steps = kept[::-1]
        return read
