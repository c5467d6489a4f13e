"""A loop that makes sequences, an item of each on every trip."""

from __future__ import annotations

from ir.core.dims import Size
from ir.core.dtypes import INT64
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.types import SequenceType, TensorType
from ir.ops.containers.sequences import SequenceOf, append
from ir.ops.control.body import Body, known_to
from ir.ops.control.loops import emit_scan
from ir.ops.control.subgraphs import Traceable, trace


def collect(b: Emitter, body: Traceable, count: Value | Size) -> list[Value]:
    """A sequence for each result of ``body(builder, position)``, over ``count`` positions.

    The body cannot see the sequences, so one trace settles their types.
    """
    positions, inner = b.iota(count), b.nested("body", b.next_site())
    position = inner.input("item", TensorType(INT64, ()))
    items = trace(body, inner, position)
    types = [SequenceType(known_to(b, item.tensor)) for item in items]
    before = [inner.input("state", type) for type in types]
    after = [append(inner, *pair) for pair in zip(before, items, strict=True)]
    empty = [b.emit(SequenceOf(item.dtype)) for item in items]
    return emit_scan(b, Body(inner, types, before, [position], after, []), [], empty, [positions])
