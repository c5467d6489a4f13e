"""Attention, FlexAttention and RotaryEmbedding, and the parts that all attention is made of."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from ir import Builder, Value
from ir.core import dims, dtypes
from ir.core.dims import Size
from ir.core.dtypes import BOOL, FLOATS, DType
from ir.ops.attention import Attention, Rotary, Scores, shared_product
from ir.ops.rules import common_dtype, require_broadcast, require_rank, require_shape
from ir.ops.softmax import Softmax
from opsets import Node, translates
from opsets.common import in_one_float_dtype, positive
from opsets.errors import InvalidModelError


def split_heads(b: Builder, x: Value, heads: Size) -> Value:
    """From ``[batch, length, heads * size]`` to ``[batch, heads, length, size]``."""
    require_rank(x, "a tensor of tokens", 3, 3)
    batch, length, width = x.shape
    b.require(dims.equal(width % heads, 0), f"{x.type} must divide into {heads} heads")
    return b.move_axis(b.reshape(x, [batch, length, heads, width // heads]), 2, 1)


def merge_heads(b: Builder, x: Value) -> Value:
    batch, heads, length, size = x.shape
    return b.reshape(b.move_axis(x, 1, 2), [batch, length, heads * size])


def per_sample(b: Builder, vector: Value, batch: Size, what: str) -> Value:
    """An integer for each sample, shaped to broadcast over the scores."""
    require_shape(b, vector.shape, (batch,), what)
    return b.reshape(b.cast(vector, dtypes.INT64), [batch, 1, 1, 1])


def window(b: Builder, queries: Value, keys: Value, left: int, right: int) -> list[Value]:
    """The conditions for a key's position to be near a query's. A negative reach is unlimited."""
    ahead = b.sub(keys, queries)
    return [b.ge(ahead, -left)] * (left >= 0) + [b.le(ahead, right)] * (right >= 0)


def masked(b: Builder, bias: Value, conditions: Sequence[Value]) -> Value:
    """The bias where all the conditions hold, and elsewhere ``-inf``."""
    return b.select(reduce(b.and_, conditions), bias, -math.inf) if conditions else bias


def scaled_attention(
    b: Builder, query: Value, scale: float | None, softcap: float = 0
) -> tuple[Attention, Value]:
    """The op and its query. The default scale goes in the query if it is not known yet."""
    size = query.shape[3]
    if scale is not None:
        return Attention(scale, softcap or None), query
    if isinstance(size, int):
        return Attention(max(size, 1) ** -0.5, softcap or None), query
    query = b.widen(query)
    return Attention(1, softcap or None), b.div(query, b.sqrt(b.scalar(size, query.dtype)))


def attend(
    b: Builder, op: Attention, query: Value, key: Value, value: Value, bias: Value
) -> tuple[Value, Scores]:
    """The result and the steps to it, in any float dtype. Steps that nobody reads cost nothing."""
    query, key, value, bias = in_one_float_dtype(b, [query, key, value, bias])
    result = b.emit(op, query, key, value, bias)
    return result, op.scores(b, b.widen(query), b.widen(key), b.widen(bias))


def past_pair(node: Node, key: str | int, value: str | int) -> tuple[Value, Value] | None:
    past_key, past_value = node.optional(key), node.optional(value)
    if past_key is None and past_value is None:
        return None
    if past_key is None or past_value is None:
        raise InvalidModelError("past_key and past_value must be given together")
    for past in (past_key, past_value):
        require_rank(past, "the cache", 4, 4)
    return past_key, past_value


def look_up_positions(b: Builder, table: Value, positions: Value) -> Value:
    require_rank(table, "a table of rotations", 2, 2)
    b.check(b.ge(positions, 0), "a position cannot be negative")
    return b.take(table, positions, 0)


@translates("Attention", 23)
def attention_23(b: Builder, node: Node) -> list[Value]:
    return _attention(b, node, pads_mask=False)


@translates("Attention", 24, 25)
def attention_24(b: Builder, node: Node) -> list[Value]:
    """A mask that is shorter than the keys hides the rest of them."""
    return _attention(b, node, pads_mask=True)


def _attention(b: Builder, node: Node, pads_mask: bool) -> list[Value]:
    given, key, value = node.inputs
    if not given.rank == key.rank == value.rank:
        raise InvalidModelError(f"{given.type}, {key.type} and {value.type} must have one rank")
    query = _in_heads(b, node, given, "q_num_heads")
    key, value = (_in_heads(b, node, x, "kv_num_heads") for x in (key, value))
    past_length = None
    if past := past_pair(node, "past_key", "past_value"):
        key, value = b.concat([past[0], key], 2), b.concat([past[1], value], 2)
        past_length = past[0].shape[2]
    bias = _bias(b, node.optional("attn_mask"), query.dtype, key.shape[2] if pads_mask else None)
    require_broadcast(b, bias.shape, (*query.shape[:3], key.shape[2]), "the mask")
    bias = masked(b, bias, _visibility(b, node, query, key, past_length))
    _softmax_precision(node, query)  # it is never less than float32
    op, query = scaled_attention(b, query, read_scale(node), node.number("softcap"))
    y, scores = attend(b, op, query, key, value, bias)
    stage = node.integer("qk_matmul_output_mode")
    if not 0 <= stage < len(scores):
        raise InvalidModelError(f"qk_matmul_output_mode is {stage}, and must be 0 to 3")
    y = merge_heads(b, y) if given.rank == 3 else y
    return [b.cast(y, given.dtype), key, value, b.cast(scores[stage], given.dtype)]


def _in_heads(b: Builder, node: Node, x: Value, attribute: str) -> Value:
    require_rank(x, "an input", 3, 4)
    if x.rank == 3:
        return split_heads(b, x, positive(node, attribute))
    if heads := node.integer(attribute, 0):
        b.require(dims.equal(x.shape[1], heads), f"{x.type} must have {attribute}={heads} heads")
    return x


def read_scale(node: Node) -> float | None:
    return node.number("scale") if node.has("scale") else None


def _softmax_precision(node: Node, query: Value) -> DType:
    dtype = node.dtype("softmax_precision", dtypes.widened(query.dtype))
    if dtype not in FLOATS:
        raise InvalidModelError(
            f"softmax_precision is {dtypes.onnx_name(dtype)}, and must be a float"
        )
    return dtype


def _bias(b: Builder, mask: Value | None, dtype: DType, pad_to: Size | None) -> Value:
    if mask is None:
        return b.scalar(0, dtype)
    if mask.dtype == BOOL:
        bias = masked(b, b.scalar(0, dtype), [mask])
    else:
        bias = mask if mask.dtype in FLOATS else b.cast(mask, dtypes.widened(dtype))
    if pad_to is None or mask.rank == 0:
        return bias
    missing = pad_to - mask.shape[-1]
    b.require(dims.at_most(0, missing), f"the mask {mask.type} must not exceed {pad_to} keys")
    return b.pad(bias, [0] * mask.rank, [0] * (mask.rank - 1) + [missing], -math.inf)


def _visibility(
    b: Builder, node: Node, query: Value, key: Value, past_length: Size | None
) -> list[Value]:
    """The conditions on a key that come from padding, causality and the window."""
    batch, _, length, _ = query.shape
    keys, offset, conditions = (
        b.iota(key.shape[2]),
        b.scalar(0 if past_length is None else past_length),
        [],
    )
    if (valid := node.optional("nonpad_kv_seqlen")) is not None:
        valid = per_sample(b, valid, batch, "nonpad_kv_seqlen")
        conditions.append(b.lt(keys, valid))
        offset = b.sub(valid, length) if past_length is None else offset
    left, right = (node.integer(f"{side}_window_size", -1) for side in ("left", "right"))
    if min(left, right) < -1:
        raise InvalidModelError(f"a window size is {min(left, right)}, and must be at least -1")
    queries = b.add(b.positions(length, 0, 2), offset)
    return conditions + window(b, queries, keys, left, 0 if node.flag("is_causal") else right)


@translates("FlexAttention", 1, domain="ai.onnx.preview")
def flex_attention(b: Builder, node: Node) -> Value:
    given, key, value = node.inputs
    require_rank(given, "the query", 4, 4)
    precision = _softmax_precision(node, given)
    op, query = scaled_attention(b, given, read_scale(node))
    y, scores = attend(b, op, query, key, value, b.scalar(0, given.dtype))
    if any([node.has("score_mod"), node.has("prob_mod")]):
        modified = _modified(b, node, "score_mod", b.cast(scores.scaled, precision))
        weights = _modified(b, node, "prob_mod", b.emit(Softmax(3), modified))
        y = shared_product(b, *in_one_float_dtype(b, [weights, value]))
    return b.cast(y, given.dtype)


def _modified(b: Builder, node: Node, name: str, x: Value) -> Value:
    if not node.has(name):
        return x
    results = node.graph(name)(b, [x])
    if len(results) != 1:
        raise InvalidModelError(f"{name} has {len(results)} outputs, and must have 1")
    common_dtype(x, *results)
    if results[0].type.shape is not None:
        require_shape(b, results[0].shape, x.shape, f"the output of {name}")
    return b.reshape(results[0], x.shape)


@translates("RotaryEmbedding", 23)
def rotary_embedding(b: Builder, node: Node) -> Value:
    given, cos, sin = node.inputs
    x = _in_heads(b, node, given, "num_heads")
    if (positions := node.optional("position_ids")) is not None:
        require_rank(positions, "position_ids", 2, 2)
        cos, sin = (look_up_positions(b, table, positions) for table in (cos, sin))
    require_rank(cos, "without position_ids, cos_cache", 3, 3)
    width = node.integer("rotary_embedding_dim") or x.shape[3]
    reason = f"cos_cache must have a column for each pair of the {width} rotated features"
    b.require(dims.equal(2 * cos.shape[2], width), reason)
    y = b.emit(Rotary(node.flag("interleaved")), x, cos, sin)
    return merge_heads(b, y) if given.rank == 3 else y
