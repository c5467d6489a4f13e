"""Translating a node whose operands have a rank that depends on the run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias

from onnx import NodeProto

from ir import Builder, Value
from ir.core.emitter import Emitter
from ir.core.errors import TypingError, UnknownRankError
from ir.ops.control import for_each_rank
from opsets.engine.ordering import subgraphs_of
from opsets.errors import InvalidModelError

Slots: TypeAlias = Sequence[Value | None]


def at_each_rank(
    b: Builder, operands: Slots, translate: Callable[[Builder, Slots], Slots], proto: NodeProto
) -> Slots:
    """``translate(builder, operands)``, so that no translator need know of such operands."""
    given = [x for x in operands if x is not None]
    if any(subgraphs_of(proto)):
        with suppress(UnknownRankError):  # a body sees the cases, and is best not copied
            return translate(b, operands)
    made: list[Slots] = []

    def work(inner: Emitter, ranked: Sequence[Value]) -> list[Value]:
        assert isinstance(inner, Builder)
        try:
            made.append(translate(inner, _filled(operands, ranked)))
        except InvalidModelError as error:
            raise TypingError(error.message, error.hint) from error
        except (ArithmeticError, LookupError, ValueError) as error:
            raise TypingError(misfit(error)) from error
        return [x for x in made[-1] if x is not None]

    results = for_each_rank(b, given, work)
    return _filled(made[-1], results)


def misfit(error: Exception) -> str:
    return f"its attributes and operands do not fit together ({error})"


def _filled(slots: Slots, values: Sequence[Value]) -> Slots:
    remaining = iter(values)
    return [None if slot is None else next(remaining) for slot in slots]
