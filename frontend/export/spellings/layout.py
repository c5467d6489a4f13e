"""Moving elements about."""

from __future__ import annotations

from frontend.export.spellings.common import LAST, joined
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Op, Value
from ir.ops import Border, Broadcast, Pad, PadMode, Reverse, Transpose
from ir.ops.rules import with_rank


@spells(Transpose)
def transpose(w: Writer, op: Transpose, x: Value) -> Value:
    return w("Transpose", x, perm=op.order)


@spells(Broadcast)
def broadcast(w: Writer, op: Op, x: Value, sizes: Value) -> Value:
    """Expand keeps an axis for which it is given a 1, so such a size need not be computed."""
    source, target = x.type.shape, w.results[0].type.shape
    if sizes.constant is not None or source is None or target is None:
        return w("Expand", x, sizes)
    pairs = zip(with_rank(source, len(target)), target, strict=True)
    wanted = [1 if old == new else new for old, new in pairs]
    numbers = [size for size in wanted if isinstance(size, int)]
    return w("Expand", x, numbers if len(numbers) == len(target) else sizes)


@spells(Reverse)
def reverse(w: Writer, op: Reverse, x: Value) -> Value:
    backwards = [-1] * len(op.axes)
    return w("Slice", x, backwards, [-LAST] * len(op.axes), list(op.axes), backwards)


@spells(Pad)
def pad(w: Writer, op: Op, x: Value, fill: Value, before: Value, after: Value) -> Value:
    return w("Pad", x, joined(w, [before, after]), fill)


@spells(PadMode)
def pad_mode(w: Writer, op: PadMode, x: Value, before: Value, after: Value) -> Value:
    need(op.border is not Border.WRAP or w.opset >= 19)
    return w("Pad", x, joined(w, [before, after]), mode=op.border.value)
