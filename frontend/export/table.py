"""The table of ONNX spellings by op."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from ir import Op

Spelling: TypeAlias = Callable[..., Any]

SPELLINGS: dict[type[Op], Spelling] = {}
"""``(writer, op, *operands) -> results``. It raises ``Refusal`` for a case that ONNX cannot say."""

RESTORED: dict[str, Spelling] = {}
"""By operator of the source, ``(writer, operator) -> result``; None unless the node ends it."""


class Refusal(Exception):  # noqa: N818
    """The op cannot be written as it stands. The argument says why."""


def spells(*ops: type[Op]) -> Callable[[Spelling], Spelling]:
    def enter(spelling: Spelling) -> Spelling:
        SPELLINGS.update(dict.fromkeys(ops, spelling))
        return spelling

    return enter


def restores(*operators: str) -> Callable[[Spelling], Spelling]:
    def enter(spelling: Spelling) -> Spelling:
        RESTORED.update(dict.fromkeys(operators, spelling))
        return spelling

    return enter


def need(condition: object, reason: str = "no ONNX operator matches it") -> None:
    if not condition:
        raise Refusal(reason)
