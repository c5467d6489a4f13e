"""SparseAttention: causal attention in which a block of queries sees only some blocks of keys."""

from __future__ import annotations

from ir import Builder, Value
from ir.core import dims
from ir.core.combiner import SUM
from ir.core.dtypes import BOOL, INT32, INT64
from ir.ops.rules import require_rank, require_shape
from opsets import Node
from opsets.common import positive, sole
from opsets.families.attention import (
    attend,
    masked,
    merge_heads,
    per_sample,
    read_scale,
    scaled_attention,
)
from opsets.families.contrib.caches import rows_at
from opsets.families.contrib.grouped_query import grouped_heads, rotated
from opsets.families.contrib.reading import contrib, typed


@contrib("SparseAttention")
def sparse_attention(b: Builder, node: Node) -> list[Value]:
    query, key, value = grouped_heads(b, node)
    (batch, heads, count, _), dtype = query.shape, query.dtype
    require_shape(b, key.shape[2:3], (count,), "the length of the key")
    longest = sole(b, typed(node, 7, [INT32]))
    after = per_sample(b, typed(node, 8, [INT32]), batch, "key_total_sequence_lengths")
    before = b.select(b.eq(longest, count), 0, b.sub(after, count))
    b.check(
        b.and_(b.ge(before, 0), b.le(after, longest)),
        "key_total_sequence_lengths must count the query, and not exceed total_sequence_length",
    )
    positions = b.add(b.positions(count, 2, 4), before)
    query, key = rotated(b, node, (query, key), b.squeeze(positions, 1, 3), tables=(9, 10))
    present = [
        _written(b, typed(node, position, [dtype]), new, before, longest)
        for position, new in ((3, key), (4, value))
    ]
    key, value = (b.slice(cache, 2, 0, longest) for cache in present)
    keys, layouts, block = b.iota(longest), _layouts(b, node), positive(node, "sparse_block_size")
    b.require(
        dims.at_most(longest, layouts.shape[1] * block), "the layouts must cover the whole sequence"
    )
    layout = b.rem(b.positions(heads, 1, 4), layouts.shape[0])
    listed = b.gather(layouts, layout, b.div(positions, block), b.div(keys, block))
    bias = masked(b, b.scalar(0, dtype), [b.le(keys, positions), b.lt(keys, after), listed])
    op, query = scaled_attention(b, query, read_scale(node) or None)
    y, _ = attend(b, op, query, key, value, bias)
    return [b.cast(merge_heads(b, y), dtype), *present]


def _written(b: Builder, past: Value, new: Value, before: Value, longest: dims.Size) -> Value:
    """The buffer with each sample's new rows in their place. All the others stay."""
    require_rank(past, "the cache", 4, 4)
    capacity = past.shape[2]
    b.require(dims.at_most(longest, capacity), "total_sequence_length must fit in the cache")
    places = b.positions(capacity, 2, 4)
    in_new = b.sub(places, before)
    is_new = b.and_(b.ge(in_new, 0), b.lt(in_new, new.shape[2]))
    return rows_at(b, b.concat([past, new], 2), b.select(is_new, b.add(in_new, capacity), places))


def _layouts(b: Builder, node: Node) -> Value:
    """Compressed sparse rows, as a bool ``[layouts, blocks, blocks]``."""
    starts, columns = (b.cast(typed(node, position, [INT32]), INT64) for position in (5, 6))
    require_rank(starts, "block_row_indices", 2, 2)
    require_rank(columns, "block_col_indices", 2, 2)
    (count, entries), blocks = columns.shape, starts.shape[1] - 1
    require_shape(b, starts.shape[:1], (count,), "the first axis of block_row_indices")
    b.require(dims.at_most(1, dims.minimum(count, blocks)), "there must be a layout of blocks")
    layout, ends = b.positions(count, 0, 2), b.slice(starts, 1, 1, blocks)
    b.check(b.and_(b.ge(ends, 0), b.le(ends, entries)), "block_row_indices must fit the columns")
    # An entry's row is the number of rows that have ended. Padding lands in a spare last row.
    zeros, ones = b.full([count, entries + 1], 0, INT64), b.full(ends.shape, 1, INT64)
    ended = b.cumulate(SUM, b.scatter(zeros, [layout, ends], ones, SUM), 1)
    rows = b.slice(ended, 1, 0, entries)
    columns = b.select(b.lt(rows, blocks), columns, 0)
    b.check(b.and_(b.ge(columns, 0), b.lt(columns, blocks)), "block_col_indices must name blocks")
    empty, marks = b.full([count, blocks + 1, blocks], False, BOOL), b.full(rows.shape, True, BOOL)
    return b.slice(b.scatter(empty, [layout, rows, columns], marks), 1, 0, blocks)
