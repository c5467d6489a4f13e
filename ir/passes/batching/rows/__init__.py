"""Proving that a graph at batch k is k independent copies of one graph, and deriving that graph."""

from ir.passes.batching.rows.layout import MixedRowsError, SharedInputError
from ir.passes.batching.rows.single import single_row

__all__ = ["MixedRowsError", "SharedInputError", "single_row"]
