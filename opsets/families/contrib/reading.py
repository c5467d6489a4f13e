"""The checks that a schema would make."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypeVar

from ir import Builder, Value
from ir.core import dtypes
from ir.core.dtypes import DType
from ir.ops.rules import common_dtype, require_shape
from opsets import Node, translates
from opsets.engine.registry import Translator
from opsets.errors import InvalidModelError, UnsupportedError

_T = TypeVar("_T", bound=Translator)

REALS = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.BFLOAT16, dtypes.FLOAT64)


def contrib(operator: str) -> Callable[[_T], _T]:
    return translates(operator, 1, domain="com.microsoft")


def typed(node: Node, position: int, allowed: Collection[DType]) -> Value:
    """An input that must be there, with one of these dtypes."""
    value = node.input(position)
    if value.tensor.dtype not in allowed:
        choices = " or ".join(map(dtypes.onnx_name, allowed))
        raise InvalidModelError(f"input {position} is {value.type}, and must be {choices}")
    return value


def optional_typed(node: Node, position: int, allowed: Collection[DType]) -> Value | None:
    return None if node.optional(position) is None else typed(node, position, allowed)


def only_default(node: Node, name: str, default: int | float | str) -> None:
    """Refuse an attribute that turns on something that is not translated."""
    if isinstance(default, str):
        found: object = node.text(name, default)
    else:
        found = (
            node.integer(name, default) if isinstance(default, int) else node.number(name, default)
        )
    if found != default:
        raise UnsupportedError(
            f"attribute {name!r} is {found!r}, and only {default!r} is supported"
        )


def within(node: Node, name: str, least: int, most: int) -> int:
    """An integer attribute whose default is also the least that it may be."""
    if not least <= (found := node.integer(name, least)) <= most:
        raise InvalidModelError(f"attribute {name!r} is {found}, and must be {least} to {most}")
    return found


def with_bias(b: Builder, x: Value, bias: Value | None) -> Value:
    """Add a vector along the last axis. The sum stays in float32 if the floats are narrower."""
    if bias is None:
        return x
    common_dtype(bias, among=REALS)
    require_shape(b, bias.shape, x.shape[-1:], "the bias")
    return b.add(b.widen(x), b.widen(bias))
