"""Running an op while the graph is built, where that is cheap and leaves storage as it is.

Whether an op folds depends on its operands' types alone, never on where they are stored.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ir.building.symbolic_values import MOST_ELEMENTS
from ir.core import kernels
from ir.core.dtypes import BOOL, FLOATS, INT64, INTEGERS, STRING, Array
from ir.core.errors import EvaluationError, OversizedError
from ir.core.graph import Value
from ir.core.op import Constant, Folding, Op
from ir.core.types import TensorType, Type
from ir.ops.layout import Broadcast

SMALL = 1024
"""A tensor of this many elements costs nothing to make, read or keep."""

_LONGEST_TABLE = 1 << 20
_LARGEST_CONSTANT = 1 << 36
_ANY_WIDTH = 16
_DEEPEST_FOLDING = 32


class Folded(NamedTuple):
    """The elements of a value, and the bytes that each may take as a constant."""

    array: Array
    width: int

    @property
    def may_be_stored(self) -> bool:
        """Scalars and vectors of sizes always may, so that shapes stay known."""
        array = self.array
        are_sizes = array.dtype == INT64 and array.ndim == 1 and array.size <= MOST_ELEMENTS
        return array.itemsize <= self.width or array.size <= 1 or are_sizes


class Allowance:
    """What one graph's folds may read, since a builder keeps every result until it finishes."""

    def __init__(self) -> None:
        self._bytes = 1 << 27
        self.unfolded: set[Value] = set()

    def leave_to_run(self, op: Op, operands: Sequence[Value], results: Sequence[Value]) -> None:
        """Refuse what constants grow into if a run could only fill its memory in making it."""
        if operands and all(x.constant is not None or x in self.unfolded for x in operands):
            self.unfolded.update(results)
            sizes = (x.type.static_size or 0 for x in results if isinstance(x.type, TensorType))
            if max(sizes, default=0) > _LARGEST_CONSTANT and not isinstance(op, Broadcast):
                raise OversizedError(f"it makes a constant of over {_LARGEST_CONSTANT:,} elements")

    def spend(self, arrays: Sequence[Array]) -> bool:
        texts = (text for array in arrays if array.dtype == STRING for text in array.ravel())
        cost = sum(array.nbytes for array in arrays if array.size > SMALL) + sum(map(len, texts))
        if cost > self._bytes:
            return False
        self._bytes -= cost
        return True


def fold(
    op: Op,
    operands: Sequence[Value],
    types: Sequence[Type],
    withheld: Mapping[Value, Folded],
    allowance: Allowance,
) -> list[Folded] | None:
    """The results, if they are cheap to have. ``withheld`` has those that could not be stored."""
    arrays = []
    for operand in operands:
        array = withheld[operand].array if operand in withheld else operand.constant
        if array is None:
            return None
        arrays.append(array)
    if not op.pure or op.expands or op.subgraphs or not op.defines("evaluate"):
        return None
    reads_weight = any(map(_is_weight, arrays))
    if reads_weight and not op.only_moves:
        return None
    budget = MOST_ELEMENTS if reads_weight else max(SMALL, sum(array.size for array in arrays))
    if not all(isinstance(t, TensorType) and (t.static_size or 0) <= budget for t in types):
        return None
    if not reads_weight and not allowance.spend(arrays):
        return None
    try:
        with np.errstate(all="ignore"):
            results = kernels.bind(op, [operand.type for operand in operands], types)(*arrays)
    except (EvaluationError, ArithmeticError, LookupError, ValueError):
        return None  # it is a fault only if the node is ever run
    if any(result.size > budget for result in results):
        return None
    inherited = [withheld[operand].width for operand in operands if operand in withheld]
    return [Folded(y, min([_stored_width(op, arrays, y), *inherited])) for y in results]


def as_constants(op: Op, operands: Sequence[Value], results: Sequence[Folded]) -> list[Constant]:
    """Those that come from weights remember how, so that the folding can be undone."""
    made_of = tuple(x.producer.op for x in operands if isinstance(x.producer.op, Constant))
    depths = [x.source.depth if isinstance(x.source, Folding) else 0 for x in made_of if x.source]
    if len(made_of) < len(operands) or not depths or max(depths) >= _DEEPEST_FOLDING:
        return [Constant(y.array) for y in results]
    return [
        Constant.sourced(y, Folding(op, made_of, i, max(depths) + 1) if may_be_weight(y) else None)
        for i, (y, _) in enumerate(results)
    ]


def may_be_weight(array: Array) -> bool:
    """Floats, and tensors of integers that could be quantized ones. Sizes and masks are not."""
    if array.dtype in FLOATS:
        return array.size > 0
    return array.dtype in INTEGERS and array.itemsize <= 4 and array.size > 1


def _is_weight(array: Array) -> bool:
    """It may lie in a file, and be shared by other nodes. Indices and labels may be longer."""
    return array.size > (_LONGEST_TABLE if array.dtype in (INT64, STRING) else SMALL)


def _stored_width(op: Op, arrays: Sequence[Array], result: Array) -> int:
    """That of the widest operand with several elements, or 0 if storage would grow otherwise."""
    tensors = [array.dtype for array in arrays if array.size > 1]
    unpacks = not op.only_moves and any(dtype.itemsize == 1 and dtype != BOOL for dtype in tensors)
    numbers = [array.size for array in arrays if array.dtype not in (INT64, STRING)]
    repeats = sum(size > 1 for size in numbers) == 1 and result.size > sum(numbers)
    if unpacks or (repeats and result.dtype in tensors and result.dtype != INT64):
        return 0
    return max((dtype.itemsize for dtype in tensors), default=_ANY_WIDTH)
