"""The primitives on optionals. In a run, an optional is its element, or None."""

from __future__ import annotations

from typing import Any

from attrs import frozen

from ir.core.dtypes import BOOL
from ir.core.emitter import Emitter
from ir.core.errors import EvaluationError, TypingError
from ir.core.graph import Value
from ir.core.op import Op
from ir.core.types import OptionalType, TensorType, Type


def _element_type(optional: Value) -> Type:
    if not isinstance(optional.type, OptionalType):
        raise TypingError(f"{optional.type} is given where an optional is needed")
    return optional.type.element


class OptionalOf(Op):
    """An optional that holds the operand."""

    def infer(self, b: Emitter, element: Value) -> Type:
        return OptionalType(element.type)

    def evaluate(self, element: Any) -> Any:
        return element


@frozen
class OptionalEmpty(Op):
    """An optional that could hold an ``element``, but holds nothing."""

    element: Type

    def infer(self, b: Emitter) -> Type:
        return OptionalType(self.element)

    def evaluate(self) -> None:
        return None


class OptionalHas(Op):
    """Whether an optional holds anything, as a bool scalar."""

    def infer(self, b: Emitter, optional: Value) -> Type:
        _element_type(optional)
        return TensorType(BOOL, ())

    def evaluate(self, optional: Any) -> bool:
        return optional is not None

    def simplify(self, b: Emitter, optional: Value) -> Value | None:
        op = optional.producer.op
        known = isinstance(op, OptionalOf | OptionalEmpty)
        return b.constant(isinstance(op, OptionalOf)) if known else None


class OptionalGet(Op):
    """What an optional holds. The run fails if it is empty."""

    def infer(self, b: Emitter, optional: Value) -> Type:
        return _element_type(optional)

    def evaluate(self, optional: Any) -> Any:
        if optional is None:
            raise EvaluationError("the optional is empty")
        return optional

    def simplify(self, b: Emitter, optional: Value) -> Value | None:
        node = optional.producer
        return node.inputs[0] if isinstance(node.op, OptionalOf) else None
