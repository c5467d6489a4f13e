"""LinearAttention: a scan over the tokens, with a matrix of state for each head."""

from __future__ import annotations

from typing import NamedTuple

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32
from ir.ops.control import scan
from ir.ops.rules import require_rank, require_shape
from opsets import Node, translates
from opsets.errors import InvalidModelError

_NEEDS = {"linear": (), "gated": ("decay",), "delta": ("beta",), "gated_delta": ("decay", "beta")}


class _Heads(NamedTuple):
    query: int
    key: int
    value: int


@translates("LinearAttention", 27, 29)
def linear_attention(b: Builder, node: Node) -> list[Value | None]:
    node.ignore("chunk_size")
    heads, past, dtype = _heads(node), node.optional("past_state"), node.input(0).dtype
    gates = _gates(node)
    for x in (*node.inputs, *gates.values()):
        require_rank(x, "an input", 3, 3)
        require_shape(b, x.shape[:2], node.input(0).shape[:2], "the batch of an input")
    q, k, v = (_unpacked(b, x, count) for x, count in zip(node.inputs, heads, strict=True))
    (tokens, batch, _, depth), width = q.shape, v.shape[3]
    b.require(dims.equal(k.shape[3], depth), "query and key heads must be equally wide")
    state_shape = (batch, heads.value, depth, width)
    if past is not None:
        require_shape(b, past.shape, state_shape, "input 'past_state'")

    # Each state head has its own key, and a group of one or more queries.
    output_heads = max(heads.query, heads.value)
    queries = _repeated(b, q, output_heads)
    scanned = {
        "q": b.reshape(queries, [tokens, batch, heads.value, output_heads // heads.value, depth]),
        "k": b.unsqueeze(_repeated(b, k, heads.value), 4),
        "v": b.unsqueeze(v, 3),
    }
    if "decay" in gates:
        scanned["decay"] = b.exp(_per_head(b, gates["decay"], heads.value, depth))
    if "beta" in gates:
        scanned["beta"] = _rates(b, gates["beta"], heads.value)

    def step(inner: Builder, state: Value, *slices: Value) -> list[Value]:
        token = dict(zip(scanned, slices, strict=True))
        state = _updated(inner, state, token)
        return [state, inner.matmul(token["q"], state), *([state] if node.wants(2) else [])]

    initial = b.widen(past) if past else b.full(state_shape, 0, FLOAT32)
    present, read, *history = scan(b, step, [initial], list(scanned.values()))
    scale = node.number("scale") or b.div(1, b.sqrt(b.scalar(depth, FLOAT32)))
    output = b.reshape(b.move_axis(b.mul(read, scale), 0, 1), [batch, tokens, output_heads * width])
    states = [present, *(b.move_axis(x, 0, 1) for x in history)]
    return [b.cast(output, dtype), *(b.cast(x, past.dtype if past else dtype) for x in states)]


def _updated(b: Builder, state: Value, token: dict[str, Value]) -> Value:
    key, written = token["k"], token["v"]
    if "decay" in token:
        state = b.mul(state, token["decay"])
    if "beta" in token:
        recalled = b.matmul(b.move_axis(key, 3, 2), state)
        written = b.mul(token["beta"], b.sub(written, recalled))
    return b.add(state, b.mul(key, written))


def _heads(node: Node) -> _Heads:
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
    return _Heads(query, key, value or key)


def _gates(node: Node) -> dict[str, Value]:
    needed = node.choice("update_rule", _NEEDS)
    given = {name: x for name in ("decay", "beta") if (x := node.optional(name))}
    for name in sorted(given.keys() ^ set(needed)):
        demand = "needs" if name in needed else "does not take"
        raise InvalidModelError(f"update rule {node.text('update_rule')!r} {demand} input {name!r}")
    return given


def _unpacked(b: Builder, x: Value, heads: int) -> Value:
    """``[B, T, heads * d]`` as float32 ``[T, B, heads, d]``."""
    batch, tokens, packed = x.shape
    b.require(dims.equal(packed % heads, 0), f"{x.type} must divide into {heads} heads")
    return b.move_axis(b.reshape(b.widen(x), [batch, tokens, heads, packed // heads]), 1, 0)


def _repeated(b: Builder, x: Value, wanted: int) -> Value:
    """Repeat each head in place until there are so many."""
    tokens, batch, heads, depth = x.shape
    copies = b.broadcast(b.unsqueeze(x, 3), [tokens, batch, heads, wanted // heads, depth])
    return b.reshape(copies, [tokens, batch, wanted, depth])


def _per_head(b: Builder, decay: Value, heads: int, depth: Size) -> Value:
    """A decay for each head, or for each row of its state."""
    rows = _unpacked(b, decay, heads)
    reason = f"'decay' is {decay.type}, and must have a number for each head or key element"
    b.require(
        dims.equal(dims.where(dims.equal(rows.shape[3], 1), depth, rows.shape[3]), depth), reason
    )
    return b.unsqueeze(rows, 4)


def _rates(b: Builder, beta: Value, heads: int) -> Value:
    count = beta.shape[2]
    reason = f"'beta' is {beta.type}, and must have one number, or one for each head"
    b.require(dims.equal(dims.where(dims.equal(count, 1), heads, count), heads), reason)
    return b.unsqueeze(b.move_axis(b.widen(beta), 1, 0), 3, 4)
