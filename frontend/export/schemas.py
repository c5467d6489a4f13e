"""What an operator takes at an opset, and the wider dtypes that can carry those it does not."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from onnx import defs

from frontend.export.runtime_limits import has_kernel
from frontend.export.table import Refusal, need
from ir import TensorType, Type
from ir.core import dtypes
from ir.core.dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, INT64, STRING, DType
from opsets.engine.schema import spell_type

UINT64: DType = np.dtype(np.uint64)

_COPYING = frozenset(["GridSample", "MaxPool", "Resize"])
"""Given integers, these only choose among them, so that a float can carry one."""

ORDERING = frozenset(["ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "TopK"])
"""int64 carries uint64 through these only if it is shifted by half its range."""

_WIDER = tuple(map(np.dtype, ["uint8", "int8", "int32", "uint32", "int64", "uint64"]))


Kind: TypeAlias = DType | Type | None
"""The dtype of a tensor, the type of anything else, or None for an operand that is left out."""


class Formal(NamedTuple):
    name: str
    variable: str
    allowed: frozenset[str]


class Signature(NamedTuple):
    inputs: list[Formal]
    outputs: list[Formal]
    attributes: frozenset[str]


@cache
def signature(operator: str, opset: int, domain: str = "") -> Signature:
    need(defs.has(operator, opset, domain), f"the opset has no {operator}")
    schema = defs.get_schema(operator, opset, domain)
    inputs, outputs = (
        [Formal(formal.name, formal.type_str, frozenset(formal.types)) for formal in formals]
        for formals in (schema.inputs, schema.outputs)
    )
    return Signature(inputs, outputs, frozenset(schema.attributes))


def for_each(formals: list[Formal], count: int) -> list[Formal]:
    """The last formal may be variadic."""
    return formals[:count] + formals[-1:] * (count - len(formals))


@cache
def check_use(
    operator: str, opset: int, domain: str, attributes: tuple[str, ...], *sides: tuple[Kind, ...]
) -> None:
    """Refuse attributes, and kinds of inputs and outputs, that the schema does not have."""
    takes, gives, known = signature(operator, opset, domain)
    for name in attributes:
        need(name in known, f"{operator} has no attribute {name}")
    for kinds, formals in zip(sides, (takes, gives), strict=True):
        for kind, formal in zip(kinds, for_each(formals, len(kinds)), strict=True):
            type = tensor(kind) if isinstance(kind, np.dtype) else kind
            if type and spell_type(type) not in formal.allowed:
                found = dtypes.onnx_name(kind) if isinstance(kind, np.dtype) else kind
                raise Refusal(f"{operator} does not take {found}")


def kind_of(type: Type | DType) -> Kind:
    return type.dtype if isinstance(type, TensorType) else type


@cache
def tensor(dtype: DType) -> TensorType:
    return TensorType(dtype, None)


def main_operand(operator: str) -> int:
    """The position of the operand whose dtype chooses the kernel."""
    return 1 if operator == "Where" else 0


@cache
def carrier(operator: str, opset: int, dtype: DType) -> DType:
    """The dtype in which an operator is to work on ``dtype``: if possible, one with a kernel."""
    allowed = signature(operator, opset).inputs[main_operand(operator)].allowed
    candidates = (dtype, *_carriers(operator, dtype))
    choices = [wide for wide in candidates if f"tensor({dtypes.onnx_name(wide)})" in allowed]
    need(choices, f"{operator} does not take {dtypes.onnx_name(dtype)}")
    return min(choices, key=lambda wide: not has_kernel(operator, opset, wide))


def _carriers(operator: str, dtype: DType) -> Iterator[DType]:
    if dtype in FLOATS:
        yield dtypes.widened(dtype)
    elif dtype == UINT64:
        yield INT64  # sums, products and copies have the same bits
    elif dtype != STRING and dtype.kind != "c":
        least, greatest = dtypes.finite_range(dtype)
        for wide in _WIDER:
            low, high = dtypes.finite_range(wide)
            if low <= least and greatest <= high:
                yield wide
        if operator in _COPYING and (dtype == BOOL or dtype.itemsize <= 4):
            yield FLOAT32 if dtype.itemsize <= 2 else FLOAT64
