"""Moving elements about."""

from __future__ import annotations

from frontend.export.spellings.common import LAST, joined
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Op, Value
from ir.ops import Border, Pad, PadMode, Reverse, Transpose


@spells(Transpose)
def transpose(w: Writer, op: Transpose, x: Value) -> Value:
    return w("Transpose", x, perm=op.order)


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
