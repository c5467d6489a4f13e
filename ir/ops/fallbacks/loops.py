"""Running totals, sorting and merging writes, as loops over whole tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ir.core import dims
from ir.core.combiner import MAX, MIN, PROD, SUM, Combiner
from ir.core.dtypes import FLOATS
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.ops.control import scan, while_loop


def merge(b: Emitter, combiner: Combiner, x: Value, y: Value) -> Value:
    return {SUM: b.add, PROD: b.mul, MAX: b.max, MIN: b.min}[combiner](x, y)


def _doubling(
    b: Emitter, limit: Value, step: Callable[..., Sequence[Value]], *state: Value
) -> list[Value]:
    """``step(builder, span, *state)`` for each span 1, 2, 4, ... below ``limit``."""

    def body(b: Emitter, span: Value, *rest: Value) -> list[Value]:
        twice = b.add(span, span)
        return [twice, *step(b, span, *rest[:-1]), b.lt(twice, limit)]

    return while_loop(b, body, [b.scalar(1), *state], b.lt(1, limit))[1:]


def totals_by_doubling(b: Emitter, combiner: Combiner, x: Value) -> Value:
    """Hillis and Steele's scan of the first axis. A fixed length needs no loop."""
    length = x.shape[0]
    if isinstance(length, int):
        for span in (1 << bit for bit in range(max(length - 1, 0).bit_length())):
            done, rest = b.split(x, 0, [span, length - span])
            x = b.concat([done, merge(b, combiner, b.slice(x, 0, 0, length - span), rest)], 0)
        return x

    def step(b: Emitter, span: Value, totals: Value) -> list[Value]:
        back = b.sub(b.iota(length), span)  # where it is negative, it counts from the end
        is_done = b.reshape(b.lt(back, 0), [length, *[1] * (x.rank - 1)])
        return [b.select(is_done, totals, merge(b, combiner, b.gather(totals, back), totals))]

    return _doubling(b, b.scalar(length), step, x)[0]


def totals_in_turn(b: Emitter, combiner: Combiner, x: Value) -> Value:
    """One trip for each position on the first axis."""
    start = b.full(x.shape[1:], combiner.identity(x.dtype), x.dtype)
    return scan(b, lambda b, total, item: [merge(b, combiner, total, item)] * 2, [start], [x])[1]


def sorting_order(b: Emitter, keys: Value) -> Value:
    """A bitonic network over the first axis, with each element's rank to break ties.

    Every exchange puts the lesser first, so a partner beyond the end can be passed over.
    """
    length, column = keys.shape[0], [keys.shape[0], *[1] * (keys.rank - 1)]
    count, places = b.scalar(length), b.iota(length)
    # Ranks are negative, but for a NaN, which thereby follows an infinity.
    positions = b.broadcast(b.reshape(places, column), keys.shape)
    ranks = b.sub(positions, count)
    if keys.dtype in FLOATS:
        is_number = b.eq(keys, keys)
        keys, ranks = b.select(is_number, keys, math.inf), b.select(is_number, ranks, positions)

    def merge_runs(b: Emitter, run: Value, *state: Value) -> list[Value]:
        def exchange(b: Emitter, span: Value, keys: Value, ranks: Value) -> list[Value]:
            half = b.div(run, span)
            offset = b.rem(places, b.add(half, half))
            opposite = b.add(places, b.add(b.mul(b.sub(half, offset), 2), -1))
            across = b.select(b.lt(offset, half), b.add(places, half), b.sub(places, half))
            partner = b.select(b.eq(span, 1), opposite, across)
            partner = b.select(b.lt(partner, count), partner, places)
            key, rank = b.gather(keys, partner), b.gather(ranks, partner)
            is_less = b.select(b.eq(key, keys), b.lt(rank, ranks), b.lt(key, keys))
            swaps = b.eq(is_less, b.reshape(b.lt(places, partner), column))
            return [b.select(swaps, key, keys), b.select(swaps, rank, ranks)]

        return _doubling(b, b.add(run, 1), exchange, *state)

    _, ranks = _doubling(b, count, merge_runs, keys, ranks)
    return b.select(b.lt(ranks, 0), b.add(ranks, count), ranks)


def merged_in_turn(
    b: Emitter, combiner: Combiner, x: Value, updates: Value, indices: Sequence[Value]
) -> Value:
    """A ``scatter`` that merges, from one that overwrites: one update to a trip."""
    item = x.shape[len(indices) :]
    positions = updates.shape[: updates.rank - len(item)]
    count = dims.product(positions)

    def write(b: Emitter, y: Value, update: Value, *at: Value) -> Value:
        return b.scatter(y, at, merge(b, combiner, b.gather(y, *at), update))

    flat = [b.reshape(b.broadcast(index, positions), [count]) for index in indices]
    return scan(b, write, [x], [b.reshape(updates, [count, *item]), *flat])[0]
