"""GatedDeltaNet: linear attention on packed requests, with its gates' activations fused in."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ir import Builder, Value
from ir.core import dims
from ir.core.combiner import SUM
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, INT32, INT64
from ir.ops.activations import Sigmoid, Softplus
from ir.ops.control import scan
from ir.ops.rules import require_rank, require_shape
from opsets import Node
from opsets.common import flat
from opsets.errors import InvalidModelError
from opsets.families.contrib.linear_attention import read_gates, require_groups, some_tokens
from opsets.families.contrib.reading import REALS, contrib, optional_typed, typed, within
from opsets.families.linear_attention import (
    Heads,
    Tokens,
    in_time_order,
    packed_output,
    recur,
)

_GATES = {
    "none": "none",
    "softplus": "softplus",
    "qwen": "softplus",
    "sigmoid": "sigmoid",
    "kda": "sigmoid",
}


@contrib("GatedDeltaNet")
def gated_delta_net(b: Builder, node: Node) -> list[Value]:
    """Its state is the transpose of LinearAttention's."""
    past, offsets = optional_typed(node, 6, [FLOAT32]), optional_typed(node, 3, [INT32])
    if past is not None:
        require_rank(past, "initial_state", 4, 4)
    query, key, value = _projections(b, node, past)
    rows = _rows(b, query, past, offsets)
    heads = Heads(query.shape[-2], key.shape[-2], value.shape[-2])
    require_groups(b, heads.key, heads.value)
    gate = node.choice("gate_activation", _GATES, "none")
    if node.flag("qk_l2_norm"):
        epsilon = 1e-6 if gate == "sigmoid" else 1e-12
        query, key = _unit(b, query, epsilon), _unit(b, key, epsilon)

    def in_rows(x: Value) -> Value:
        return b.reshape(x, [*rows, dims.product(x.shape[value.rank - 2 :])])

    gates = {name: in_rows(x) for name, x in _activated(b, node, gate, key, value).items()}
    tokens = in_time_order(b, [in_rows(x) for x in (query, key, value)], heads, gates)
    batch = rows[0] if offsets is None else offsets.shape[0] - 1
    shape = (batch, *value.shape[-2:], key.shape[-1])
    past = past or b.full(shape, 0, FLOAT32)
    require_shape(b, past.shape, shape, "initial_state")
    state, capacity = b.move_axis(past, 2, 3), within(node, "state_update_capacity", 0, 8)

    def run(b: Builder, tokens: Tokens, state: Value) -> list[Value]:
        first = _first_transitions(b, tokens, state, heads, capacity) if capacity else []
        return [*recur(b, tokens, state), *first]

    state, read, *first = (
        run(b, tokens, state) if offsets is None else _ragged(b, run, tokens, state, offsets)
    )
    output = b.cast(b.reshape(packed_output(b, node, tokens, read), value.shape), value.dtype)
    return [output, b.move_axis(state, 2, 3), _captured(b, node, first, batch)]


def _projections(b: Builder, node: Node, past: Value | None) -> list[Value]:
    """The query, key and value, each ``[*tokens, heads, size]``. They may come in one input."""
    query = typed(node, 0, REALS)
    if node.optional(1) is not None or node.optional(2) is not None:
        key, value = (typed(node, position, [query.dtype]) for position in (1, 2))
        require_rank(query, "the query", 3, 4)
        require_shape(b, key.shape, query.shape, "the key")
        require_shape(b, value.shape[:-2], query.shape[:-2], "the tokens of the value")
        return [query, key, value]
    if past is None:
        raise InvalidModelError("a packed query needs initial_state, which tells its heads")
    require_rank(query, "the packed query", 2, 3)
    (*leading, packed), (_, values, width, depth) = query.shape, past.shape
    keys = b.simplify((packed - values * width) // dims.maximum(2 * depth, 1))
    shapes = [(keys, depth), (keys, depth), (values, width)]
    sizes = [dims.product(shape) for shape in shapes]
    reason = f"{query.type} must split into the heads of {past.type}"
    b.require(dims.equal(dims.total(sizes), packed), reason)
    parts = zip(b.split(query, -1, sizes), shapes, strict=True)
    return [b.reshape(part, [*leading, *shape]) for part, shape in parts]


def _rows(b: Builder, query: Value, past: Value | None, offsets: Value | None) -> list[Size]:
    """The batch and its length. Requests of different lengths lie end to end in one row."""
    if offsets is not None:
        require_rank(query, "with cu_seqlens, the query", 3, 3)
        require_rank(offsets, "cu_seqlens", 1, 1)
        b.require(dims.at_most(1, offsets.shape[0]), "cu_seqlens cannot be empty")
        return [1, query.shape[0]]
    if query.rank == 4:
        return [*query.shape[:2]]
    if past is None:
        raise InvalidModelError("cu_seqlens or initial_state must tell the size of the batch")
    total, batch = query.shape[0], past.shape[0]
    length = total // dims.maximum(batch, 1)
    b.require(dims.equal(batch * length, total), f"{total} tokens must fill a batch of {batch}")
    return [batch, length]


def _unit(b: Builder, x: Value, epsilon: float) -> Value:
    x = b.widen(x)
    return b.div(x, b.sqrt(b.add(b.reduce(SUM, b.mul(x, x), [-1], keepdims=True), epsilon)))


def _activated(b: Builder, node: Node, gate: str, key: Value, value: Value) -> Mapping[str, Value]:
    gates = {name: b.widen(x) for name, x in read_gates(node).items()}
    per_head, depth = value.shape[:-1], key.shape[-1]
    squashed = node.choice("beta_activation", {"none": False, "sigmoid": True}, "none")
    floor = node.number("gate_lower_bound", -5.0)
    parameters = [] if gate == "none" else [typed(node, i, [FLOAT32]) for i in (7, 8)]
    if (beta := gates.get("beta")) is not None:
        require_shape(b, beta.shape, per_head, "beta")
        gates["beta"] = b.emit(Sigmoid(), beta) if squashed else beta
    if (decay := gates.get("decay")) is None:
        return gates
    per_element = decay.rank > len(per_head)
    require_shape(b, decay.shape, (*per_head, depth) if per_element else per_head, "the decay")
    if parameters:
        (log_rate, bias), heads = parameters, per_head[-1]
        require_shape(b, log_rate.shape, (heads,), "a_log")
        rate, bias = b.unsqueeze(b.exp(log_rate), 1), flat(b, bias)
        each = dims.where(dims.equal(bias.shape[0], heads), 1, depth) if per_element else 1
        require_shape(b, bias.shape, (heads * each,), "dt_bias, flattened,")
        raw = b.add(
            decay if per_element else b.unsqueeze(decay, -1), b.reshape(bias, [heads, each])
        )
        if gate == "softplus":
            gates["decay"] = b.mul(b.neg(rate), b.emit(Softplus(), raw))
        else:
            gates["decay"] = b.mul(b.emit(Sigmoid(), b.mul(rate, raw)), floor)
    return gates


def _ragged(
    b: Builder,
    run: Callable[[Builder, Tokens, Value], list[Value]],
    tokens: Tokens,
    states: Value,
    offsets: Value,
) -> list[Value]:
    """``run`` on one request at a time, so that none is padded to the longest."""
    batch, total, offsets = states.shape[0], tokens["q"].shape[0], b.cast(offsets, INT64)
    starts, ends = (b.slice(offsets, 0, first, batch) for first in (0, 1))
    reason = "cu_seqlens must rise from 0 to the number of tokens"
    b.check(b.eq(b.take(offsets, b.vector([0, batch]), 0), b.vector([0, total])), reason)
    b.check(b.le(starts, ends), reason)

    def request(b: Builder, reads: Value, state: Value, start: Value, length: Value) -> list[Value]:
        own = some_tokens(b, tokens, b.size(start), b.size(length))
        state, read, *rest = run(b, own, b.unsqueeze(state, 0))
        reads = b.scatter(reads, [b.add(b.iota(read.shape[0]), start)], read)
        return [reads, *(b.squeeze(x, 0) for x in (state, *rest))]

    empty = b.full([*tokens["q"].shape[:4], states.shape[3]], 0, FLOAT32)
    reads, states, *rest = scan(b, request, [empty], [states, starts, b.sub(ends, starts)])
    return [states, reads, *rest]


def _first_transitions(
    b: Builder, tokens: Tokens, state: Value, heads: Heads, capacity: int
) -> list[Value]:
    """The decays, keys and deltas of the first tokens, each ``[batch, capacity, numbers]``."""
    count, batch = dims.minimum(tokens["k"].shape[0], capacity), state.shape[0]
    first = some_tokens(b, tokens, 0, count)
    decays = first.get("decay") or b.full([count, batch, heads.value], 1, FLOAT32)
    keys = b.take(first["k"], b.mul(b.iota(heads.key), heads.value // heads.key), 2)
    *_, deltas = recur(b, first, state, "delta")

    def in_slots(x: Value) -> Value:
        width = dims.product(x.shape[2:])
        x = b.reshape(b.move_axis(x, 0, 1), [batch, count, width])
        return b.reshape(b.pad(x, [0, 0, 0], [0, capacity - count, 0]), [batch, capacity, width])

    return [in_slots(x) for x in (decays, keys, deltas)]


def _captured(b: Builder, node: Node, transitions: list[Value], batch: Size) -> Value:
    """As many transitions as each request asks for, and then zeros."""
    active = optional_typed(node, 10, [INT32])
    if not transitions:
        return b.full([batch, 0], 0, FLOAT32)
    counts, capacity = typed(node, 9, [INT32]), transitions[0].shape[1]
    require_shape(b, counts.shape, (batch,), "capture_count")
    if active is not None:
        counts = b.select(b.eq(b.reshape(active, []), 0), 0, counts)
    kept = b.lt(b.positions(capacity, 1, 3), b.unsqueeze(b.cast(counts, INT64), 1, 2))
    parts = [b.reshape(b.select(kept, x, 0), [batch, capacity * x.shape[2]]) for x in transitions]
    return b.concat(parts, 1)
