"""Keeping a graph's meaning while other dtypes stand in for some of its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import attrs
import numpy as np

import ir.ops as ops
from ir.building.builder import Builder
from ir.core import dtypes
from ir.core.combiner import MAX, MIN
from ir.core.dtypes import INTEGERS, MINIFLOATS, Array, DType
from ir.core.graph import Node, Value
from ir.core.types import TensorType

_HUGE = 2**62
_PASSING_ON = (ops.Select, ops.Concat, ops.Reshape, ops.Broadcast, ops.Slice, ops.Take, ops.Gather)


@attrs.frozen
class Retype:
    """A rule, for a builder that has these stand-ins. Its graph is void if there are ``faults``."""

    changes: Mapping[DType, DType]
    faults: list[tuple[DType, str]] = attrs.field(factory=list)

    def __call__(self, b: Builder, node: Node, operands: Sequence[Value]) -> Value | None:
        op, touched = node.op, [x.dtype for x in (*node.inputs, *node.outputs)]
        if self.changes.keys().isdisjoint(touched):
            return None
        if isinstance(op, ops.Bitcast):
            lacked = next(dtype for dtype in touched if dtype in self.changes)
            self.faults.append(
                (lacked, f"{node.place} depends on the bits of {dtypes.onnx_name(lacked)}")
            )
            return b.cast(operands[0], op.dtype)
        if isinstance(op, ops.IntegerMatmul | ops.IntegerConv):  # they take nothing but bytes
            if any(x.dtype.itemsize > 1 for x in operands[:2]):
                return op.decompose(b, *operands)
            return None
        if len(node.outputs) != 1 or (old := node.outputs[0].dtype) not in self.changes:
            return None
        if old in MINIFLOATS and isinstance(op, ops.Cast | ops.Quantize):
            self.faults.append(
                (old, f"{node.place} depends on rounding to {dtypes.onnx_name(old)}")
            )
        if old in INTEGERS and isinstance(op, ops.Constant | ops.Sizes):
            if isinstance(op, ops.Constant):
                return b.constant(self._saturated(node, op.array))
            numbers = [n if isinstance(n, int) else 0 for n in op.formulas]
            fitted = self._saturated(node, np.array(numbers, old)).tolist()
            pairs = zip(op.formulas, fitted, strict=True)
            formulas = tuple(new if isinstance(was, int) else was for was, new in pairs)
            return b.emit(attrs.evolve(op, formulas=formulas), *operands)
        if self.widens(old) and isinstance(node.outputs[0].type, TensorType):
            return _wrapped(b, node, operands, old)
        return None

    def widens(self, dtype: DType) -> bool:
        """Whether the dtype is an integer whose stand-in would not overflow where it does."""
        if dtype not in INTEGERS or dtype not in self.changes:
            return False
        (least, greatest), (low, high) = map(dtypes.finite_range, (dtype, self.changes[dtype]))
        return low <= least and greatest <= high

    def _saturated(self, node: Node, array: Array) -> Array:
        """A number that does not fit may become one that does only where both are mere limits."""
        new = self.changes[array.dtype]
        low, high = map(int, dtypes.finite_range(new))
        if self.widens(array.dtype) or low <= array.min(initial=0) <= array.max(initial=0) <= high:
            return array
        outside = np.unique(array[(array < low) | (array > high)]).tolist()
        extremes = {(n > 0, abs(n) >= _HUGE): n for n in outside}  # others fare as one of these
        for number in extremes.values():
            for user in islice(_misusers(node.outputs[0], number), 1):
                fault = f"the constant {number} does not fit {dtypes.onnx_name(new)}"
                self.faults.append((array.dtype, f"{fault}, and {user} needs its value"))
        return array.clip(max(low, dtypes.finite_range(array.dtype)[0]), high)


def _misusers(source: Value, number: int) -> Iterator[str]:
    """What would notice if a number in ``source`` were the nearest one that fits."""
    reached, seen = [source], {source}
    for value in reached:
        if value.is_output:
            yield "an output"
        for user in value.users:
            if isinstance(user.op, _PASSING_ON):
                reached += set(user.outputs) - seen
                seen.update(user.outputs)
            elif not _takes_as_limit(user, value, number):
                yield user.place


def _takes_as_limit(user: Node, value: Value, number: int) -> bool:
    match user.op:
        case ops.Min() | ops.Max():
            return isinstance(user.op, ops.Min) == (number > 0)
        case ops.Clip():
            return [x is value for x in user.inputs] == [False, number < 0, number > 0]
        case ops.While():
            return user.inputs.count(value) == 1 and user.inputs[user.op.states + 1] is value
    return abs(number) >= _HUGE and isinstance(user.op, ops.Sizes | ops.Lt | ops.Le | ops.Eq)


def _wrapped(b: Builder, node: Node, operands: Sequence[Value], dtype: DType) -> Value | None:
    """The result as the narrower integer would hold it."""
    op = node.op
    if op.subgraphs or op.only_moves or isinstance(op, (*_PASSING_ON, ops.Pad, ops.Min, ops.Max)):
        return None
    result, (least, greatest) = b.emit(op, *operands), dtypes.finite_range(dtype)
    if isinstance(op, ops.Quantize) or getattr(op, "combiner", None) in (MAX, MIN):
        return b.clamp(result, least, greatest)  # an empty set's identity is an end of the range
    return b.add(b.and_(b.sub(result, least), greatest - least), least)
