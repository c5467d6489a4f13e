"""Symbolic values: small integer tensors whose elements are formulas."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ir.core import dims, dtypes
from ir.core.dims import Size
from ir.core.dims.polynomial import terms_of
from ir.core.dtypes import BOOL, INT32, INT64, Array, DType
from ir.core.errors import EvaluationError
from ir.core.graph import Value
from ir.core.op import Op
from ir.core.types import TensorType, Type
from ir.ops.sizes import Sizes

MOST_ELEMENTS = 64
_HIGHEST_DEGREE = 64
_MOST_TERMS = 80  # past this a formula helps neither a reader nor a proof


def can_evaluate(op: Op, operands: Sequence[Value], results: Sequence[Type]) -> bool:
    return (
        len(results) == 1
        and _holds_sizes(results[0])
        and op.defines("evaluate_symbolic")
        and all(_holds_sizes(operand.type) for operand in operands)
    )


def _holds_sizes(type: Type) -> bool:
    if not isinstance(type, TensorType) or type.dtype not in (INT64, INT32, BOOL):
        return False
    size = type.static_size
    return size is not None and size <= MOST_ELEMENTS


def stated_formulas(value: Value) -> Array | None:
    """The elements of a constant or of a ``sizes`` node, as an object array."""
    op, array = value.producer.op, value.constant
    if isinstance(op, Sizes):
        return as_formulas(op.formulas, op.shape)
    if array is None:
        return None
    return as_formulas([int(number) for number in array.ravel()], array.shape)


def as_formulas(sizes: Sequence[Size], shape: Sequence[int]) -> Array:
    return np.array(sizes, object).reshape(shape)


def evaluate(op: Op, operands: Sequence[Array], dtype: DType) -> Array | None:
    """The formulas of the op's result, if it has useful ones."""
    try:
        result = op.evaluate_symbolic(*operands)
    except (EvaluationError, LookupError, ValueError):
        return None  # the kernel reports it, if the node is ever run
    if result is None:
        return None
    formulas = np.asarray(result, object)
    if any(
        dims.term_count(size) > _MOST_TERMS or _has_high_power(size) for size in formulas.ravel()
    ):
        return None
    return as_formulas([wrapped(size, dtype) for size in formulas.ravel()], formulas.shape)


def _has_high_power(size: Size) -> bool:
    return any(len(monomial) > _HIGHEST_DEGREE for monomial, _ in terms_of(size))


def wrapped(size: Size, dtype: DType) -> Size:
    """A number as the dtype would hold it."""
    if isinstance(size, dims.Dim) or dtype == BOOL:
        return size
    least, greatest = map(int, dtypes.finite_range(dtype))
    return (int(size) - least) % (greatest - least + 1) + least
