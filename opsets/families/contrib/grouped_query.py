"""GroupQueryAttention: a decoder's attention, in which each sample has its own length."""

from __future__ import annotations

import math
from collections.abc import Sequence

from attrs import frozen

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import INT32, INT64
from ir.ops.attention import Rotary
from ir.ops.index import TakeAlong
from ir.ops.normalization import RmsNorm
from ir.ops.rules import require_broadcast, require_rank, require_shape
from opsets import Node
from opsets.common import flat, positive, sole
from opsets.errors import InvalidModelError, UnsupportedError
from opsets.families.attention import (
    attend,
    look_up_positions,
    masked,
    merge_heads,
    past_pair,
    per_sample,
    read_scale,
    scaled_attention,
    split_heads,
    window,
)
from opsets.families.contrib.caches import appended, evicted, read_coding, rows_at
from opsets.families.contrib.reading import REALS, contrib, optional_typed, typed, within


@frozen
class _Lengths:
    """Counts of tokens. The first three are tensors, with an element for each sample."""

    before: Value
    """Those before the first query."""
    cached: Value
    """Those before the first new key. A layer that shares another's cache has no new keys."""
    after: Value
    longest: Size
    is_first_prompt: Value


@frozen
class _Caches:
    present: Sequence[Value]
    visible: Sequence[Value]
    keys: Value
    """The position of each visible row."""


@contrib("GroupQueryAttention")
def group_query_attention(b: Builder, node: Node) -> list[Value | None]:
    query, key, value = grouped_heads(b, node)
    count, dtype = query.shape[2], query.dtype
    lengths = _lengths(b, node, query, key.shape[2])
    positions = b.add(b.positions(count, 2, 4), lengths.before)
    angles = _rotary_positions(b, node, positions, lengths)
    query, key = rotated(b, node, _normalized(b, node, query, key), angles, tables=(7, 8))
    codings = read_coding(b, node, "k", key), read_coding(b, node, "v", value)
    new = [coding.encode(b, x) for coding, x in zip(codings, (key, value), strict=True)]
    past = past_pair(node, 3, 4) or [b.slice(x, 2, 0, 0) for x in new]
    caches = (_slid if node.flag("sliding_window_cache") else _filled)(b, node, past, new, lengths)
    key, value = (coding.decode(b, x) for coding, x in zip(codings, caches.visible, strict=True))
    bias, keys = _bias(b, node, query, positions, caches.keys, lengths), key.shape[2]
    key, value, bias = _with_sink(b, node, query, key, value, bias)
    softcap = max(node.number("softcap", 0.0), 0)
    op, query = scaled_attention(b, query, read_scale(node) or None, softcap)
    y, scores = attend(b, op, query, key, value, bias)
    results: list[Value | None] = [b.cast(merge_heads(b, y), dtype), *caches.present]
    if not (stage := within(node, "qk_output", 0, 2)):
        return results
    if node.flag("sliding_window_cache"):
        raise UnsupportedError("qk_output is not supported with sliding_window_cache")
    shown = b.select(b.eq(bias, -math.inf), 0, scores.biased) if stage == 1 else scores.weights
    return [*results, b.cast(b.slice(shown, 3, 0, keys), dtype)]


def grouped_heads(b: Builder, node: Node) -> list[Value]:
    """The query, key and value, which may come packed in one input."""
    heads, shared = positive(node, "num_heads"), positive(node, "kv_num_heads")
    query = typed(node, 0, REALS)
    if node.optional(1) is None and node.optional(2) is None:
        return b.split(split_heads(b, query, heads + 2 * shared), 1, [heads, shared, shared])
    key, value = (split_heads(b, typed(node, i, [query.dtype]), shared) for i in (1, 2))
    query = split_heads(b, query, heads)
    (batch, _, count, _), added = query.shape, key.shape[2]
    for x, what in ((key, "the key"), (value, "the value")):
        require_shape(b, x.shape[:3], (batch, shared, added), what)
    reason = f"there are {added} new keys, and must be {count} or none"
    b.require(dims.equal(added * (added - count), 0), reason)
    return [query, key, value]


def _lengths(b: Builder, node: Node, query: Value, added: Size) -> _Lengths:
    batch, _, count, _ = query.shape
    after = b.add(per_sample(b, flat(b, typed(node, 5, [INT32])), batch, "seqlens_k"), 1)
    longest = sole(b, typed(node, 6, [INT32]))
    if (given := optional_typed(node, 16, [INT32])) is None:
        real, is_first_prompt = b.min(after, count), b.eq(longest, count)
    else:
        real, is_first_prompt = per_sample(b, given, batch, "query_seqlens"), b.constant(False)
        b.check(b.and_(b.ge(real, 0), b.le(real, count)), "query_seqlens must fit the query")
    b.check(
        b.and_(b.ge(after, b.max(real, 1)), b.le(after, longest)),
        "seqlens_k must count the query, and be less than total_sequence_length",
    )
    before = b.sub(after, real)
    cached = before if added == count else b.sub(after, b.min(real, added))
    return _Lengths(before, cached, after, longest, is_first_prompt)


def _filled(
    b: Builder, node: Node, past: Sequence[Value], new: Sequence[Value], lengths: _Lengths
) -> _Caches:
    """A cache that holds every token: a buffer, or one that grows."""
    room, longest = past[0].shape[2], lengths.longest
    b.check(b.le(lengths.cached, room), "seqlens_k counts tokens not in the cache")
    is_padded = node.optional(16) is not None
    if is_padded or isinstance(room, int) or b.decide(dims.at_most(longest, room)):
        capacity = dims.maximum(room, longest)
    else:
        capacity = longest = _grown(b, longest, room + new[0].shape[2])
    present = [appended(b, *pair, lengths.cached, capacity) for pair in zip(past, new, strict=True)]
    return _Caches(present, [b.slice(x, 2, 0, longest) for x in present], b.iota(longest))


def _grown(b: Builder, total: Size, grown: Size) -> Size:
    """A cache of symbolic length is taken to grow with each step, which keeps its shape exact."""
    reason = (
        "total_sequence_length must be the length of the cache plus that of the key; "
        "if the cache is a preallocated buffer, declare its length as a number"
    )
    # One equation would let the builder eliminate a symbol, and the sum would lose its names.
    b.require(dims.at_most(total, grown), reason)
    b.require(dims.at_most(grown, total), reason)
    return grown


def _slid(
    b: Builder, node: Node, past: Sequence[Value], new: Sequence[Value], lengths: _Lengths
) -> _Caches:
    """A cache that holds the latest tokens. The queries also see those that this step drops."""
    capacity, size = past[0].shape[2], positive(node, "local_window_size", -1)
    b.require(dims.at_most(size, capacity), f"a sliding cache must hold the window of {size}")
    first, kept = (evicted(b, total, capacity, size) for total in (lengths.cached, lengths.after))
    span, resident = capacity + new[0].shape[2], b.sub(lengths.cached, first)
    visible = [appended(b, *pair, resident, span) for pair in zip(past, new, strict=True)]
    positions = b.add(b.positions(capacity, 2, 4), kept)
    places, is_held = b.min(b.sub(positions, first), span - 1), b.lt(positions, lengths.after)
    present = [b.select(is_held, rows_at(b, rows, places), 0) for rows in visible]
    return _Caches(present, visible, b.add(b.iota(span), first))


def _normalized(b: Builder, node: Node, query: Value, key: Value) -> list[Value]:
    """The RMS normalization of each head, as in Qwen3."""
    shared = node.number("qk_norm_epsilon", 1e-6)
    epsilons = [node.number(f"{name}_norm_epsilon", shared) for name in "qk"]
    if node.optional(14) is None and node.optional(15) is None:
        return [query, key]
    return [
        b.emit(RmsNorm(3, epsilon), x, node.input(position))
        for x, epsilon, position in zip((query, key), epsilons, (14, 15), strict=True)
    ]


def _rotary_positions(b: Builder, node: Node, places: Value, lengths: _Lengths) -> Value:
    positions, given = b.squeeze(places, 1, 3), optional_typed(node, 9, [INT64])
    if given is None or not node.flag("do_rotary"):
        return positions
    require_rank(given, "position_ids", 2, 2)
    # onnxruntime reads them as one vector, and a first prompt counts on from the very first.
    ids, (batch, count) = flat(b, given), positions.shape
    counted = b.add(b.slice(ids, 0, 0, 1), b.iota(count))
    index = b.select(lengths.is_first_prompt, 0, b.reshape(b.iota(batch * count), [batch, count]))
    return b.select(lengths.is_first_prompt, counted, b.take(ids, index, 0))


def rotated(
    b: Builder, node: Node, parts: Sequence[Value], positions: Value, tables: tuple[int, int]
) -> Sequence[Value]:
    """``tables`` says which inputs hold the cosines and the sines."""
    op = Rotary(node.flag("rotary_interleaved"))
    if not node.flag("do_rotary"):
        node.optional(tables[0]), node.optional(tables[1])  # they have no bearing
        return parts
    turns = [look_up_positions(b, node.input(table), positions) for table in tables]
    return [b.emit(op, x, *(b.slice(turn, 1, 0, x.shape[2]) for turn in turns)) for x in parts]


def _bias(
    b: Builder, node: Node, query: Value, positions: Value, keys: Value, lengths: _Lengths
) -> Value:
    size, causal = node.integer("local_window_size", -1), node.flag("causal", True)
    if size != -1 and (size < 1 or not causal):
        raise InvalidModelError("local_window_size must be -1 or, if it is causal, positive")
    bias = b.scalar(0, query.dtype)
    if (given := optional_typed(node, 10, [query.dtype])) is not None:
        require_rank(given, "attention_bias", 4, 4)
        rows = query.shape[:3]
        require_broadcast(b, given.shape[:3], rows, "attention_bias, but for its last axis,")
        if node.flag("sliding_window_cache"):
            columns = b.broadcast(b.min(keys, b.sub(lengths.after, 1)), [*rows, keys.shape[3]])
            bias = b.emit(TakeAlong(3), b.broadcast(given, [*rows, given.shape[3]]), columns)
        else:
            bias = b.slice(given, 3, 0, keys.shape[0])
    near = window(b, positions, keys, size - 1, 0 if causal else -1)
    return masked(b, bias, [b.lt(keys, lengths.after), *near])


def _with_sink(
    b: Builder, node: Node, query: Value, key: Value, value: Value, bias: Value
) -> tuple[Value, Value, Value]:
    """A sink takes a share of each softmax, as would a key and a value of zeros with that bias."""
    sink, smooth = optional_typed(node, 11, [query.dtype]), node.integer("smooth_softmax", 0) == 1
    if sink is None and not smooth:
        return key, value, bias
    rows = query.shape[:3]
    sink = b.full(rows[1:2], 0, query.dtype) if sink is None else sink
    require_shape(b, sink.shape, rows[1:2], "head_sink")
    columns = (
        b.broadcast(bias, [*rows, key.shape[2]]),
        b.broadcast(b.unsqueeze(sink, 1, 2), [*rows, 1]),
    )
    key, value = (b.pad(x, [0, 0, 0, 0], [0, 0, 1, 0]) for x in (key, value))
    return key, value, b.concat(columns, 3)
