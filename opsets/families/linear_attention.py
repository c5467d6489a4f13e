"""LinearAttention: a scan over the tokens, with a matrix of state for each head."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32
from ir.ops.control import scan
from ir.ops.rules import require_rank, require_shape
from opsets import Node, translates
from opsets.errors import InvalidModelError

UPDATE_RULES = {
    "linear": (),
    "gated": ("decay",),
    "delta": ("beta",),
    "gated_delta": ("decay", "beta"),
}

Tokens: TypeAlias = Mapping[str, Value]
"""What each step reads, in float32, with time and then the batch as the leading axes."""


class Heads(NamedTuple):
    query: Size
    key: Size
    value: Size


@translates("LinearAttention", 27, 29)
def linear_attention(b: Builder, node: Node) -> list[Value | None]:
    node.ignore("chunk_size")
    heads, past, dtype = _heads(node), node.optional("past_state"), node.input(0).dtype
    tokens = in_time_order(b, node.inputs, heads, _gates(node))
    initial = initial_state(b, tokens, past)
    present, read, *history = recur(b, tokens, initial, "state" if node.wants(2) else None)
    states = [present, *(b.move_axis(x, 0, 1) for x in history)]
    output = b.cast(packed_output(b, node, tokens, read), dtype)
    return [output, *(b.cast(x, past.dtype if past else dtype) for x in states)]


def in_time_order(
    b: Builder, inputs: Sequence[Value], heads: Heads, gates: Mapping[str, Value]
) -> Tokens:
    """From a query, a key, a value and the gates, each ``[batch, tokens, heads * size]``."""
    for x in (*inputs, *gates.values()):
        require_rank(x, "an input", 3, 3)
        require_shape(b, x.shape[:2], inputs[0].shape[:2], "the batch of an input")
    q, k, v = (_unpacked(b, x, count) for x, count in zip(inputs, heads, strict=True))
    count, batch, _, depth = q.shape
    b.require(dims.equal(k.shape[3], depth), "query and key heads must be equally wide")

    # Each state head has its own key, and a group of one or more queries.
    output_heads = dims.maximum(heads.query, heads.value)
    queries = _repeated(b, q, output_heads)
    tokens = {
        "q": b.reshape(queries, [count, batch, heads.value, output_heads // heads.value, depth]),
        "k": b.unsqueeze(_repeated(b, k, heads.value), 4),
        "v": b.unsqueeze(v, 3),
    }
    if "decay" in gates:
        tokens["decay"] = b.exp(_per_head(b, gates["decay"], heads.value, depth))
    if "beta" in gates:
        tokens["beta"] = _rates(b, gates["beta"], heads.value)
    return tokens


def initial_state(b: Builder, tokens: Tokens, past: Value | None) -> Value:
    """``[batch, heads, key size, value size]``, in float32."""
    shape = (*tokens["k"].shape[1:4], tokens["v"].shape[4])
    if past is None:
        return b.full(shape, 0, FLOAT32)
    require_shape(b, past.shape, shape, "input 'past_state'")
    return b.widen(past)


def recur(
    b: Builder, tokens: Tokens, state: Value, record: Literal["state", "delta"] | None = None
) -> list[Value]:
    """The last state, what each query reads and, if asked, each state or what each key writes."""

    def step(b: Builder, state: Value, *slices: Value) -> list[Value]:
        token = dict(zip(tokens, slices, strict=True))
        key, delta = token["k"], token["v"]
        if "decay" in token:
            state = b.mul(state, token["decay"])
        if "beta" in token:
            recalled = b.matmul(b.move_axis(key, 3, 2), state)
            delta = b.mul(token["beta"], b.sub(delta, recalled))
        state = b.add(state, b.mul(key, delta))
        recorded = {"state": [state], "delta": [delta], None: []}[record]
        return [state, b.matmul(token["q"], state), *recorded]

    return scan(b, step, [state], list(tokens.values()))


def packed_output(b: Builder, node: Node, tokens: Tokens, read: Value) -> Value:
    """What the queries read, scaled, as ``[batch, tokens, heads * size]``."""
    depth = b.scalar(tokens["q"].shape[4], FLOAT32)
    scaled = b.mul(read, node.number("scale", 0.0) or b.div(1, b.sqrt(depth)))
    count, batch, *rest = read.shape
    return b.reshape(b.move_axis(scaled, 0, 1), [batch, count, dims.product(rest)])


def _heads(node: Node) -> Heads:
    query, key = node.integer("q_num_heads"), node.integer("kv_num_heads")
    value = node.integer("v_num_heads", 0)
    if min(query, key) < 1 or query % key:
        raise InvalidModelError(
            f"{query} query heads are not a positive multiple of {key} key heads"
        )
    if value and (value < 0 or value % key or query != key):
        raise InvalidModelError(
            f"'v_num_heads' is {value}, and must be a positive multiple of the number of key heads "
            f"({key}), which must equal that of query heads ({query})"
        )
    return Heads(query, key, value or key)


def _gates(node: Node) -> dict[str, Value]:
    needed = node.choice("update_rule", UPDATE_RULES)
    given = {name: x for name in ("decay", "beta") if (x := node.optional(name))}
    for name in sorted(given.keys() ^ set(needed)):
        demand = "needs" if name in needed else "does not take"
        raise InvalidModelError(f"update rule {node.text('update_rule')!r} {demand} input {name!r}")
    return given


def _unpacked(b: Builder, x: Value, heads: Size) -> Value:
    """``[B, T, heads * d]`` as float32 ``[T, B, heads, d]``."""
    batch, tokens, packed = x.shape
    b.require(dims.equal(packed % heads, 0), f"{x.type} must divide into {heads} heads")
    return b.move_axis(b.reshape(b.widen(x), [batch, tokens, heads, packed // heads]), 1, 0)


def _repeated(b: Builder, x: Value, wanted: Size) -> Value:
    """Repeat each head in place until there are so many."""
    tokens, batch, heads, depth = x.shape
    copies = b.broadcast(b.unsqueeze(x, 3), [tokens, batch, heads, wanted // heads, depth])
    return b.reshape(copies, [tokens, batch, wanted, depth])


def _per_head(b: Builder, decay: Value, heads: Size, depth: Size) -> Value:
    """A decay for each head, or for each row of its state."""
    rows = _unpacked(b, decay, heads)
    reason = f"'decay' is {decay.type}, and must have a number for each head or key element"
    b.require(
        dims.equal(dims.where(dims.equal(rows.shape[3], 1), depth, rows.shape[3]), depth), reason
    )
    return b.unsqueeze(rows, 4)


def _rates(b: Builder, beta: Value, heads: Size) -> Value:
    count = beta.shape[2]
    reason = f"'beta' is {beta.type}, and must have one number, or one for each head"
    b.require(dims.equal(dims.where(dims.equal(count, 1), heads, count), heads), reason)
    return b.unsqueeze(b.move_axis(b.widen(beta), 1, 0), 3, 4)
