"""Attention with a padding mask, as in BERT and GPT-2."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import INT32, INT64
from ir.ops.quantization import BYTES
from ir.ops.rules import require_broadcast, require_rank, require_shape
from opsets import Node
from opsets.common import positive, sole
from opsets.errors import InvalidModelError
from opsets.families.attention import (
    attend,
    masked,
    merge_heads,
    past_pair,
    per_sample,
    read_scale,
    scaled_attention,
    split_heads,
    window,
)
from opsets.families.contrib.reading import (
    REALS,
    contrib,
    only_default,
    optional_typed,
    typed,
    with_bias,
)
from opsets.families.quantization import Quantized, scaled_matmul


class _Extras(NamedTuple):
    """The optional inputs, which each operator keeps in a different place."""

    mask: Value | None
    past: Sequence[Value] | None
    bias: Value | None = None
    past_length: Value | None = None
    """If given, the past is a buffer, of which only this much is filled."""
    beams: Value | None = None
    """For each position of each beam, the beam whose buffer holds it."""


@contrib("Attention")
def attention(b: Builder, node: Node) -> list[Value]:
    x = typed(node, 0, REALS)
    weights = typed(node, 1, [x.dtype])
    bias, past, score_bias = (optional_typed(node, i, [x.dtype]) for i in (2, 4, 5))
    require_rank(weights, "the weights", 2, 2)
    projected = b.cast(with_bias(b, b.matmul(x, weights), bias), x.dtype)
    node.optional(6)  # a length has no bearing unless there is a buffer
    length = typed(node, 6, [INT32]) if node.flag("past_present_share_buffer") and past else None
    extras = _Extras(optional_typed(node, 3, [INT32]), _unstacked(b, past), score_bias, length)
    return _self_attention(b, node, projected, extras)


@contrib("QAttention")
def quantized_attention(b: Builder, node: Node) -> list[Value]:
    bias = typed(node, 2, REALS)
    x, weights = (
        Quantized(typed(node, i, BYTES), typed(node, 3 + i, REALS), node.optional(6 + i))
        for i in (0, 1)
    )
    if node.flag("past_present_share_buffer") and node.optional(8):
        raise InvalidModelError("no input says how much of a shared buffer is filled")
    projected = b.cast(with_bias(b, scaled_matmul(b, x, weights), bias), bias.dtype)
    extras = _Extras(optional_typed(node, 5, [INT32]), _unstacked(b, node.optional(8)))
    return _self_attention(b, node, projected, extras)


def _unstacked(b: Builder, past: Value | None) -> list[Value] | None:
    if past is None:
        return None
    require_rank(past, "the past", 5, 5)
    b.require(dims.equal(past.shape[0], 2), f"the past, {past.type}, must hold keys and values")
    return [b.squeeze(half, 0) for half in b.split(past, 0, [1, 1])]


def _self_attention(b: Builder, node: Node, projected: Value, extras: _Extras) -> list[Value]:
    only_default(node, "do_rotary", 0)
    node.ignore("rotary_embedding_dim")
    require_rank(projected, "the projected input", 3, 3)
    width, heads = projected.shape[2], positive(node, "num_heads")
    widths: Sequence[Size] = node.integers("qkv_hidden_sizes", ()) or [width // 3] * 3
    if len(widths) != 3:
        raise InvalidModelError(f"qkv_hidden_sizes is {list(widths)}, and must have 3 sizes")
    reason = f"the weights' {width} columns must split into queries, keys and values"
    b.require(dims.equal(dims.total(widths), width), reason)
    parts = [split_heads(b, part, heads) for part in b.split(projected, 2, widths)]
    y, key, value, _ = _masked_attention(b, node, parts, extras)
    return [y, b.stack([key, value], 0)] if node.wants(1) else [y]


@contrib("MultiHeadAttention")
def multi_head_attention(b: Builder, node: Node) -> list[Value]:
    query, heads = typed(node, 0, REALS), positive(node, "num_heads")
    key, value, bias, score_bias = (optional_typed(node, i, [query.dtype]) for i in (1, 2, 3, 5))
    parts = [part for x in (query, key, value) if x is not None for part in _unpacked(b, x, heads)]
    if len(parts) != 3:
        raise InvalidModelError("the inputs must hold one query, one key and one value")
    if bias is not None:
        widths = [heads * part.shape[3] for part in parts]
        require_shape(b, bias.shape, (dims.total(widths),), "the bias")
        # Keys and values that come already split into heads are a cache, and have had their bias.
        biased = 1 if key is not None and key.rank == 4 else 3
        for i, vector in enumerate(b.split(bias, 0, widths[:biased])):
            parts[i] = b.add(parts[i], b.reshape(vector, [heads, 1, parts[i].shape[3]]))
    mask, length, beams = (optional_typed(node, position, [INT32]) for position in (4, 8, 9))
    extras = _Extras(mask, past_pair(node, 6, 7), score_bias, length, beams)
    return _masked_attention(b, node, parts, extras)


def _unpacked(b: Builder, x: Value, heads: int) -> list[Value]:
    """The one or more tensors in an input, each as ``[batch, heads, length, size]``."""
    require_rank(x, "a query, key or value", 3, 5)
    if x.rank == 3:
        return [split_heads(b, x, heads)]
    b.require(dims.equal(x.shape[x.rank - 3], heads), f"{x.type} must have {heads} heads")
    if x.rank == 4:
        return [x]
    if not isinstance(count := x.shape[3], int) or count not in (2, 3):
        raise InvalidModelError(f"axis 3 of the packed input {x.type} must have size 2 or 3")
    return [b.move_axis(b.squeeze(part, 3), 2, 1) for part in b.split(x, 3, [1] * count)]


def _masked_attention(
    b: Builder, node: Node, parts: Sequence[Value], extras: _Extras
) -> list[Value]:
    """The result, the present keys and values, and the scores before the softmax."""
    query, *visible = parts
    present = visible
    offset: Size = 0
    if extras.past is not None:
        offset = (
            extras.past[0].shape[2] if extras.past_length is None else sole(b, extras.past_length)
        )
        filled = extras.past_length is None
        pairs = [
            _appended(b, *pair, offset, filled) for pair in zip(extras.past, visible, strict=True)
        ]
        visible, present = map(list, zip(*pairs, strict=True))
        if extras.beams is not None and not filled:
            visible = [_along_beams(b, x, extras.beams, offset) for x in visible]
    key, value = visible
    shape = (*query.shape[:3], key.shape[2])
    bias = _score_bias(b, node, extras, shape, b.widen(query))
    if node.flag("unidirectional"):
        queries = b.add(b.positions(shape[2], 0, 2), offset)
        if b.simplify(shape[3] - shape[2] - offset) != 0:
            # onnxruntime lets the last query see every key, even if there are more keys.
            queries = b.select(b.eq(queries, offset + shape[2] - 1), shape[3], queries)
        bias = masked(b, bias, window(b, queries, b.iota(shape[3]), -1, 0))
    op, scaled = scaled_attention(b, query, read_scale(node) or None)
    y, scores = attend(b, op, scaled, key, value, bias)
    return [b.cast(merge_heads(b, y), query.dtype), *present, b.cast(scores.biased, query.dtype)]


def _appended(b: Builder, past: Value, new: Value, offset: Size, full: bool) -> tuple[Value, Value]:
    """What attention sees, and the cache to hand back."""
    if full:
        whole = b.concat([past, new], 2)
        return whole, whole
    end = offset + new.shape[2]
    b.require(dims.at_most(end, past.shape[2]), "the new tokens must fit in the cache's buffer")
    seen = b.concat([b.slice(past, 2, 0, offset), new], 2)
    buffer = b.concat([seen, b.slice(past, 2, end, past.shape[2] - end)], 2)
    return seen, b.reshape(buffer, past.shape)


def _along_beams(b: Builder, seen: Value, beams: Value, offset: Size) -> Value:
    """Each past token, from the beam of the same sample that holds it. New ones stay."""
    require_rank(beams, "cache_indirection", 3, 3)
    (batch, heads, length, _), (samples, width, _) = seen.shape, beams.shape
    b.require(dims.equal(samples * width, batch), f"{beams.type} must have {batch} beams in all")
    sources = b.cast(b.slice(beams, 2, 0, offset), INT64)
    b.check(b.and_(b.ge(sources, 0), b.lt(sources, width)), "cache_indirection must name beams")
    sources = b.reshape(
        b.add(sources, b.mul(b.positions(samples, 0, 3), width)), [batch, 1, offset]
    )
    own = b.broadcast(b.positions(batch, 0, 3), [batch, 1, length - offset])
    return b.gather(seen, b.concat([sources, own], 2), b.positions(heads, 1, 3), b.iota(length))


def _score_bias(
    b: Builder, node: Node, extras: _Extras, shape: Sequence[Size], like: Value
) -> Value:
    """A padded key gets a large negative number, not ``-inf``, so a row may be all padding."""
    bias, penalty = b.scalar(0, like.dtype), node.number("mask_filter_value", -10000.0)
    if extras.mask is not None:
        kept = _kept_keys(b, extras.mask, shape)
        require_broadcast(b, kept.shape, tuple(shape), "the mask")
        bias = b.select(kept, bias, penalty)
    if extras.bias is None:
        return bias
    require_rank(extras.bias, "attention_bias", 4, 4)
    return b.add(bias, b.widen(extras.bias))


def _kept_keys(b: Builder, mask: Value, shape: Sequence[Size]) -> Value:
    batch, _, queries, keys = shape
    require_rank(mask, "the mask", 1, 4)
    if mask.rank == 1:
        return _between_ends(b, mask, batch, keys)
    if mask.rank == 2 and mask.shape[1] == 1:  # the same penalty on every key changes nothing
        return b.constant(True)
    if mask.rank == 4:  # a square for the longest sequence, of which this step reads some rows
        mask = b.slice(b.slice(mask, 2, keys - queries, queries), 3, 0, keys)
    return b.gt(b.unsqueeze(mask, *range(1, 5 - mask.rank)), 0)


def _between_ends(b: Builder, mask: Value, batch: Size, keys: Size) -> Value:
    """A vector holds each sample's end. If it is twice as long, their starts come next."""
    (length,) = mask.shape
    known_form = (length - batch) * (length - 2 * batch) * (length - 3 * batch - 2)
    b.require(dims.equal(known_form, 0), f"the mask {mask.type} does not fit a batch of {batch}")
    ends = per_sample(b, b.slice(mask, 0, 0, batch), batch, "the mask")
    before_end = b.lt(b.iota(keys), ends)
    if b.simplify(length - batch) == 0:
        return before_end
    starts = per_sample(b, b.slice(mask, 0, length - batch, batch), batch, "the mask")
    starts = b.mul(starts, dims.indicator(dims.equal(length, 2 * batch)))
    return b.and_(before_end, b.le(starts, b.iota(keys)))
