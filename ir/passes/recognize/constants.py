"""What can be told of a value's elements before a run."""

from __future__ import annotations

from ir import ops
from ir.core.graph import Value
from ir.passes.recognize.casts import is_exact_cast


def is_all(value: Value, number: float) -> bool:
    node = value.producer
    while isinstance(node.op, ops.Reshape | ops.Broadcast) or is_exact_cast(node):
        node = node.inputs[0].producer
    array = node.outputs[0].constant
    return array is not None and bool(
        (array[(slice(1),) * array.ndim] == number).all() and (array == number).all()
    )
