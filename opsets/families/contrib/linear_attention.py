"""LinearAttention: the standard recurrence, with more ways to share heads and keep states."""

from __future__ import annotations

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.ops.rules import require_rank, require_shape
from opsets import Node
from opsets.common import positive
from opsets.errors import InvalidModelError
from opsets.families.contrib.reading import REALS, contrib, optional_typed, typed, within
from opsets.families.linear_attention import (
    UPDATE_RULES,
    Heads,
    Tokens,
    in_time_order,
    initial_state,
    packed_output,
    recur,
)


@contrib("LinearAttention")
def linear_attention(b: Builder, node: Node) -> list[Value]:
    """With a ``state_window``, the states after the last few tokens are stacked."""
    dtype = typed(node, 0, REALS).dtype
    query, key, value = (typed(node, position, [dtype]) for position in range(3))
    heads = _heads(b, node, query, key)
    tokens = in_time_order(b, [query, key, value], heads, read_gates(node))
    past, window = optional_typed(node, 3, REALS), within(node, "state_window", 0, 8)
    if past is not None and window:
        require_shape(b, past.shape[:1], (window,), "the first axis of past_state")
        past = b.take(past, window - 1, 0)
    count = query.shape[1]
    recent = dims.minimum(count, window)
    state, read = recur(
        b, some_tokens(b, tokens, 0, count - recent), initial_state(b, tokens, past)
    )
    if window:
        _, rest, states = recur(b, some_tokens(b, tokens, count - recent, recent), state, "state")
        read = b.concat([read, rest], 0)
        state = b.pad(states, [window - recent, 0, 0, 0, 0], [0] * 5)
    output = packed_output(b, node, tokens, read)
    return [b.cast(output, dtype), b.cast(state, past.dtype if past else dtype)]


def _heads(b: Builder, node: Node, query: Value, key: Value) -> Heads:
    """The keys may have fewer heads than the values, which only their width tells."""
    queries, values = positive(node, "q_num_heads"), positive(node, "kv_num_heads")
    if max(queries, values) % min(queries, values):
        raise InvalidModelError(f"of {queries} and {values} heads, one must divide the other")
    for x in (query, key):
        require_rank(x, "an input", 3, 3)
    keys = b.simplify(key.shape[2] // dims.maximum(query.shape[2] // queries, 1))
    require_groups(b, keys, values)
    return Heads(queries, keys, values)


def require_groups(b: Builder, keys: Size, values: Size) -> None:
    reason = f"{values} value heads must be a positive multiple of {keys} key heads"
    b.require(dims.at_most(1, dims.minimum(keys, values)), reason)
    b.require(dims.equal(values % keys, 0), reason)


def read_gates(node: Node) -> dict[str, Value]:
    node.ignore("chunk_size")
    positions = {"decay": 4, "beta": 5}
    for position in positions.values():
        node.optional(position)  # one that the rule lacks has no bearing
    needed = node.choice("update_rule", UPDATE_RULES, "gated_delta")
    return {name: typed(node, positions[name], REALS) for name in needed}


def some_tokens(b: Builder, tokens: Tokens, start: Size, count: Size) -> Tokens:
    return {name: b.slice(x, 0, start, count) for name, x in tokens.items()}
