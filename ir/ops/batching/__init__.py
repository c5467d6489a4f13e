"""What the ops' ``batch`` rules are written with."""

from ir.ops.batching.generic import (
    aligned,
    batch_along_axes,
    batch_elementwise,
    batch_first_operand,
    batch_merged,
    batch_reduction,
    batch_side_by_side,
    merged_unless_broadcast,
)
from ir.ops.batching.operand import Batched, RaggedError, all_shared

__all__ = [
    "Batched",
    "RaggedError",
    "aligned",
    "all_shared",
    "batch_along_axes",
    "batch_elementwise",
    "batch_first_operand",
    "batch_merged",
    "batch_reduction",
    "batch_side_by_side",
    "merged_unless_broadcast",
]
