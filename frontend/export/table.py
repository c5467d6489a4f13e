"""The table of ONNX spellings by op, and of what to do where a spelling does not serve."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from ir import Composite, Op

Rule: TypeAlias = Callable[..., Any]

SPELLINGS: dict[type[Op], Rule] = {}
"""``(writer, op, *operands) -> wires``. It raises ``Refusal`` for a case that it cannot write."""

EXPANSIONS: dict[type[Op], Rule] = {}
"""``(builder, op, *operands) -> value``: a primitive in terms of others."""


class Refusal(Exception):  # noqa: N818
    """The op cannot be written as it stands. The argument says why."""


def spells(*ops: type[Op]) -> Callable[[Rule], Rule]:
    return _entering(SPELLINGS, ops)


def expands(*ops: type[Op]) -> Callable[[Rule], Rule]:
    return _entering(EXPANSIONS, ops)


def _entering(table: dict[type[Op], Rule], ops: tuple[type[Op], ...]) -> Callable[[Rule], Rule]:
    def enter(rule: Rule) -> Rule:
        table.update(dict.fromkeys(ops, rule))
        return rule

    return enter


def can_expand(op: Op) -> bool:
    decomposes = isinstance(op, Composite) and type(op).decompose is not Composite.decompose
    return decomposes or type(op) in EXPANSIONS


def need(condition: object, reason: str = "no ONNX operator matches it") -> None:
    if not condition:
        raise Refusal(reason)
