"""Rotary embeddings, by one position for each token or by three: time, height and width."""

from __future__ import annotations

from collections.abc import Sequence

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import INT64
from ir.ops.attention import Rotary
from ir.ops.rules import require_rank, require_shape
from opsets import Node
from opsets.common import flat, positive
from opsets.errors import InvalidModelError
from opsets.families.attention import look_up_positions, merge_heads, split_heads
from opsets.families.contrib.reading import REALS, contrib, typed, within


@contrib("RotaryEmbedding")
def rotary_embedding(b: Builder, node: Node) -> Value:
    node.ignore("scale")  # onnxruntime applies it only in MRotaryEmbedding
    (x, tables), positions = _heads_and_tables(b, node), typed(node, 1, [INT64])
    if positions.rank < 2:  # the position of the first token
        positions = b.add(b.positions(x.shape[2], 1, 2), b.reshape(positions, []))
    return _rotated(b, node, x, [look_up_positions(b, table, positions) for table in tables])


@contrib("MRotaryEmbedding")
def multimodal_rotary_embedding(b: Builder, node: Node) -> Value:
    (x, tables), positions = _heads_and_tables(b, node), typed(node, 1, [INT64])
    require_shape(b, positions.shape, (3, x.shape[0], x.shape[2]), "position_ids")
    b.check(b.ge(positions, 0), "a position cannot be negative")
    pairs, scale = tables[0].shape[1], node.number("scale", 1.0)
    rows = b.take(b.move_axis(positions, 0, 2), _streams(b, node, pairs), 2)
    turns = [b.gather(table, rows, b.iota(pairs)) for table in tables]
    if scale != 1:
        turns = [b.cast(b.mul(b.widen(turn), scale), x.dtype) for turn in turns]
    return _rotated(b, node, x, turns)


def _streams(b: Builder, node: Node, pairs: Size) -> Value:
    """Which of the three positions turns each pair of features."""
    sections = node.integers("mrope_section")
    if len(sections) != 3 or min(sections) < 0:
        raise InvalidModelError(f"mrope_section is {list(sections)}, and must have 3 sizes")
    b.require(dims.equal(sum(sections), pairs), f"mrope_section must add up to {pairs} pairs")
    (time, height, width), pair = sections, b.iota(pairs)
    if within(node, "mrope_layout", 0, 1) == 0:
        return b.select(b.lt(pair, time), 0, b.select(b.lt(pair, time + height), 1, 2))
    stream = b.rem(pair, 3)
    return b.select(
        b.lt(b.div(pair, 3), b.take(b.vector([0, height, width]), stream, 0)), stream, 0
    )


def _heads_and_tables(b: Builder, node: Node) -> tuple[Value, list[Value]]:
    """The input in heads, and cosines and sines with a column for each rotated pair."""
    node.ignore("is_packed_batching")  # it only lets the input be longer than the tables
    x = typed(node, 0, REALS)
    cos, sin = (typed(node, position, [x.dtype]) for position in (2, 3))
    require_rank(x, "the input", 3, 4)
    require_rank(cos, "cos_cache", 2, 2)
    require_shape(b, sin.shape, cos.shape, "sin_cache")
    heads, width = node.integer("num_heads", 0), node.integer("rotary_embedding_dim", 0)
    rows, columns = cos.shape
    if x.rank == 3:
        b.require(dims.at_most(1, columns), "cos_cache must not be empty")
        count = positive(node, "num_heads") if heads or width else x.shape[2] // (2 * columns)
        x = split_heads(b, x, dims.maximum(count, 1))
    if 0 < width // 2 != columns and b.decide(dims.equal(2 * columns, x.shape[3])):
        # onnxruntime takes tables as wide as a head, and reads them as if they were narrower.
        starts = (b.slice(flat(b, table), 0, 0, rows * (width // 2)) for table in (cos, sin))
        cos, sin = (b.reshape(start, [rows, width // 2]) for start in starts)
    reason = "cos_cache must have a column for each pair of rotated features"
    b.require(dims.equal(2 * cos.shape[1], width or x.shape[3]), reason)
    return x, [cos, sin]


def _rotated(b: Builder, node: Node, x: Value, turns: Sequence[Value]) -> Value:
    y, given = b.emit(Rotary(node.flag("interleaved")), x, *turns), node.input(0)
    return b.reshape(merge_heads(b, y), given.shape) if given.rank == 3 else y
