"""Finding the number of trips of a ``while`` loop that only counts, as in ``while i < n``."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core import dims
from ir.core.dims import Size
from ir.core.dims.conditions import Relation
from ir.core.dtypes import FLOAT32, INT32, INT64
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.ops.control.body import Body
from ir.ops.control.subgraphs import stated_sizes
from ir.ops.convert import Cast
from ir.ops.elementwise import Add, And, Lt
from ir.ops.layout import Reshape

_EXACT = 2**24
"""float32 holds every integer up to this, and no counter that starts below it wraps at once."""
_LOOK_BACK = 8


class _NotCountingError(Exception):
    pass


def counted_trips(
    b: Emitter, body: Body, initial: Sequence[Value], first: Value, again: Value
) -> Size | None:
    """The trips that the conditions allow, if both only compare counters with sizes."""
    reader = _Reader(b, body, initial)
    try:
        counts = [margin + 1 for margin in reader.margins(again, step=1)]
        margins = reader.margins(first, step=0)
    except _NotCountingError:
        return None
    limits = [dims.at_most(bound, _EXACT) for bound in reader.bounds_in_floats]
    if not counts or any(b.decide(limit) is False for limit in limits):
        return None
    for limit in limits:
        b.require(limit, "a loop that counts in floats must count exactly")
    count, margin = dims.minimum(*counts), dims.minimum(*margins or [1])
    if margin == count:
        return dims.maximum(count, 0)
    return dims.where(dims.less(0, margin), dims.maximum(count, 1), 0)


class _Reader:
    def __init__(self, b: Emitter, body: Body, initial: Sequence[Value]) -> None:
        self._b, self._body = b, body
        self._states = dict(zip(body.before, zip(initial, body.after, strict=True), strict=True))
        self.bounds_in_floats: list[Size] = []

    def margins(self, condition: Value, step: int, look_back: int = _LOOK_BACK) -> list[Size]:
        """By how much each comparison holds at first. Its left side must grow by ``step``."""
        op, operands = condition.producer.op, condition.producer.inputs
        if condition.constant is not None or (step == 0 and self._b.is_symbolic(condition)):
            return self._stated_margins(self._size(condition), step)
        if isinstance(op, And | Reshape) and look_back:
            parts = operands if isinstance(op, And) else operands[:1]
            return [m for part in parts for m in self.margins(part, step, look_back - 1)]
        if not isinstance(op, Lt):
            raise _NotCountingError
        (start, growth), (bound, drift) = map(self._compared, operands)
        if (growth, drift) != (step, 0) or not isinstance(start, int) or abs(start) > _EXACT:
            raise _NotCountingError
        if operands[0].dtype == FLOAT32:
            self.bounds_in_floats.append(bound)
        return [bound - start]

    def _stated_margins(self, truth: Size, step: int) -> list[Size]:
        if truth == 1:
            return []
        if step:
            raise _NotCountingError
        holds = dims.condition_of(truth)
        return [holds.right - holds.left + 1 if holds.relation is Relation.AT_MOST else truth]

    def _compared(self, value: Value) -> tuple[Size, int]:
        """tf2onnx casts integers to float32 to compare them."""
        if value.dtype != FLOAT32:
            return self._line(value)
        if value.constant is not None and value.constant.item().is_integer():
            return int(value.constant.item()), 0
        if isinstance(value.producer.op, Cast):
            return self._line(value.producer.inputs[0])
        raise _NotCountingError

    def _line(self, value: Value, look_back: int = _LOOK_BACK) -> tuple[Size, int]:
        """What an integer is on the first trip, and what each trip adds to it."""
        if value.dtype not in (INT32, INT64) or value.tensor.static_size != 1 or not look_back:
            raise _NotCountingError
        op, operands = value.producer.op, value.producer.inputs
        if value in self._body.slices:
            return 0, 1
        if value in self._states:
            start, after = self._states[value]
            return self._size(start), self._step(value, after, look_back - 1)
        if isinstance(op, Add):
            (one, step), (other, more) = (self._line(x, look_back - 1) for x in operands)
            if not all(isinstance(n, int) and abs(n) <= _EXACT for n in (one, other)):
                raise _NotCountingError  # the sum might wrap around
            return one + other, step + more
        return self._size(value), 0

    def _step(self, before: Value, after: Value, look_back: int) -> int:
        if after is before:
            return 0
        added = [x for x in after.producer.inputs if x is not before]
        if not isinstance(after.producer.op, Add) or len(added) != 1:
            raise _NotCountingError
        if self._line(added[0], look_back) != (1, 0):
            raise _NotCountingError
        return 1

    def _size(self, value: Value) -> Size:
        """Read outside the body, since what the body demands need not hold if it never runs."""
        stated = stated_sizes(self._b, value)
        if stated is None or not self._b.knows(stated[0]):
            raise _NotCountingError
        return stated[0]
