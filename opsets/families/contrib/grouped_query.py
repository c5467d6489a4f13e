"""GroupQueryAttention: a decoder's attention, in which each sample has its own length."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import INT32, INT64
from ir.ops.attention import Rotary
from ir.ops.normalization import RmsNorm
from ir.ops.rules import require_broadcast, require_rank, require_shape
from opsets import Node
from opsets.common import flat, positive
from opsets.errors import InvalidModelError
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
from opsets.families.contrib.reading import REALS, contrib, only_default, optional_typed, typed


@frozen
class _Lengths:
    """Counts of tokens. The first two are tensors, with an element for each sample."""

    before: Value
    after: Value
    longest: Size
    capacity: Size
    """The length of the cache that is handed back."""
    is_first_prompt: Value


@contrib("GroupQueryAttention")
def group_query_attention(b: Builder, node: Node) -> list[Value | None]:
    for name in ("k_quant_type", "v_quant_type"):
        only_default(node, name, "NONE")
    for name in ("sliding_window_cache", "kv_cache_bit_width", "qk_output"):
        only_default(node, name, 0)
    query, key, value = _heads(b, node)
    (batch, _, count, _), dtype = query.shape, query.dtype
    past = past_pair(node, 3, 4) or [b.slice(new, 2, 0, 0) for new in (key, value)]
    lengths = _lengths(b, node, batch, count, past[0].shape[2])
    positions = b.add(b.positions(count, 2, 4), lengths.before)
    query, key = _rotated(b, node, _normalized(b, node, query, key), positions, lengths)
    present = [_updated(b, *pair, lengths) for pair in zip(past, (key, value), strict=True)]
    key, value = (b.slice(cache, 2, 0, lengths.longest) for cache in present)
    bias = _bias(b, node, query, positions, lengths)
    key, value, bias = _with_sink(b, node, query, key, value, bias)
    op, query = scaled_attention(b, query, read_scale(node) or None, node.number("softcap", 0.0))
    y, _ = attend(b, op, query, key, value, bias)
    return [b.cast(merge_heads(b, y), dtype), *present]


def _heads(b: Builder, node: Node) -> list[Value]:
    """The query, key and value, which may come packed in one input."""
    heads, shared = positive(node, "num_heads"), positive(node, "kv_num_heads")
    query = typed(node, 0, REALS)
    if node.optional(1) is None and node.optional(2) is None:
        return b.split(split_heads(b, query, heads + 2 * shared), 1, [heads, shared, shared])
    key, value = (split_heads(b, typed(node, i, [query.dtype]), shared) for i in (1, 2))
    query = split_heads(b, query, heads)
    for x, what in ((key, "the key"), (value, "the value")):
        require_shape(b, x.shape[:3], (query.shape[0], shared, query.shape[2]), what)
    return [query, key, value]


def _lengths(b: Builder, node: Node, batch: Size, count: Size, past: Size) -> _Lengths:
    after = b.add(per_sample(b, flat(b, typed(node, 5, [INT32])), batch, "seqlens_k"), 1)
    longest = b.size(typed(node, 6, [INT32]))
    if (given := optional_typed(node, 16, [INT32])) is None:
        new, is_first_prompt = b.min(after, count), b.eq(longest, count)
    else:
        new, is_first_prompt = per_sample(b, given, batch, "query_seqlens"), b.constant(False)
        b.check(b.and_(b.ge(new, 0), b.le(new, count)), "query_seqlens must fit the query")
    before = b.sub(after, new)
    if isinstance(past, int) or b.decide(dims.at_most(longest, past)):
        capacity = dims.maximum(past, longest)
    else:
        capacity = longest = _grown(b, longest, past + count)
    b.check(
        b.and_(b.ge(after, 1), b.le(after, longest)),
        "seqlens_k must be at least 0, and less than total_sequence_length",
    )
    b.check(b.and_(b.ge(before, 0), b.le(before, past)), "seqlens_k counts tokens not in the cache")
    return _Lengths(before, after, longest, capacity, is_first_prompt)


def _grown(b: Builder, total: Size, grown: Size) -> Size:
    """A cache of symbolic length is taken to grow with each step, which keeps its shape exact."""
    reason = (
        "total_sequence_length must be the length of the cache plus that of the query; "
        "if the cache is a preallocated buffer, declare its length as a number"
    )
    # One equation would let the builder eliminate a symbol, and the sum would lose its names.
    b.require(dims.at_most(total, grown), reason)
    b.require(dims.at_most(grown, total), reason)
    return grown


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


def _rotated(
    b: Builder, node: Node, parts: Sequence[Value], places: Value, lengths: _Lengths
) -> Sequence[Value]:
    op, given = Rotary(node.flag("rotary_interleaved")), optional_typed(node, 9, [INT64])
    if not node.flag("do_rotary"):
        node.optional(7), node.optional(8)  # the tables have no bearing
        return parts
    positions = b.squeeze(places, 1, 3)
    if given is not None:  # a first prompt counts on from the very first of them
        require_rank(given, "position_ids", 2, 2)
        counted = b.add(b.slice(flat(b, given), 0, 0, 1), b.iota(positions.shape[1]))
        positions = b.select(lengths.is_first_prompt, counted, given)
    cos, sin = (look_up_positions(b, node.input(i), positions) for i in (7, 8))
    return [b.emit(op, x, cos, sin) for x in parts]


def _updated(b: Builder, past: Value, new: Value, lengths: _Lengths) -> Value:
    """Each sample's cached tokens, then its new ones, then zeros."""
    (batch, heads, count, _), cached = new.shape, past.shape[2]
    rows = b.pad(b.concat([past, new], 2), [0, 0, 0, 0], [0, 0, 1, 0])
    places, before = b.iota(lengths.capacity), b.squeeze(lengths.before, 3)
    in_new = b.add(b.min(b.sub(places, before), count), cached)
    source = b.select(b.lt(places, before), places, in_new)
    return b.gather(rows, b.positions(batch, 0, 3), b.positions(heads, 1, 3), source)


def _bias(b: Builder, node: Node, query: Value, positions: Value, lengths: _Lengths) -> Value:
    keys, size = b.iota(lengths.longest), node.integer("local_window_size", -1)
    causal = node.flag("causal", True)
    if size != -1 and (size < 1 or not causal):
        raise InvalidModelError("local_window_size must be -1 or, if it is causal, positive")
    bias = b.scalar(0, query.dtype)
    if (given := optional_typed(node, 10, [query.dtype])) is not None:
        require_rank(given, "attention_bias", 4, 4)
        bias = b.slice(given, 3, 0, lengths.longest)
        require_broadcast(b, bias.shape, (*query.shape[:3], lengths.longest), "attention_bias")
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
