"""The LSTM that dynamic quantization writes: 8-bit weights, and inputs rounded as they come."""

from __future__ import annotations

from ir import Builder, Value
from ir.core.dtypes import FLOAT32, INT32, INT64
from ir.ops.control import scan
from ir.ops.quantization import BYTES
from ir.ops.recurrent import Activation, Function, Lstm
from ir.ops.rules import require_rank, require_shape
from opsets import Node
from opsets.common import positive
from opsets.families.contrib.reading import contrib, optional_typed, typed
from opsets.families.quantization import dequantize, quantize_dynamically

_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_ACTIVATIONS = tuple(Activation(f, ()) for f in (Function.SIGMOID, Function.TANH, Function.TANH))


@contrib("DynamicQuantizeLSTM")
def dynamic_quantize_lstm(b: Builder, node: Node) -> list[Value]:
    x, backwards = typed(node, 0, [FLOAT32]), node.choice("direction", _BACKWARDS, "forward")
    require_rank(x, "the input", 3, 3)
    (steps, batch, _), ways, size = x.shape, len(backwards), positive(node, "hidden_size")
    shapes = {3: (ways, 8 * size), 5: (ways, batch, size), 6: (ways, batch, size)}
    given = [node.optional(i) or b.full(shape, 0, FLOAT32) for i, shape in shapes.items()]
    for operand, shape in zip(given, shapes.values(), strict=True):
        require_shape(b, operand.shape, shape, "the bias or an initial state")
    lengths = b.cast(optional_typed(node, 4, [INT32]) or b.full([batch], steps, INT64), INT64)
    require_shape(b, lengths.shape, (batch,), "sequence_lens")
    b.check(b.and_(b.ge(lengths, 0), b.le(lengths, steps)), "sequence_lens must fit the input")
    op = Lstm((False,), (_ACTIVATIONS,), coupled=node.flag("input_forget"))
    times, samples = b.positions(steps, 0, 2), b.iota(batch)
    mirrored = b.select(b.lt(times, lengths), b.sub(b.sub(lengths, 1), times), times)

    def direction(way: int) -> list[Value]:
        w, r = (_weights(b, node, position, way, ways) for position in (1, 2))
        bias, *initial = (b.slice(operand, 0, way, 1) for operand in given)

        def in_order(x: Value) -> Value:
            return b.gather(x, mirrored, samples) if backwards[way] else x

        def step(b: Builder, h: Value, c: Value, x: Value, t: Value) -> list[Value]:
            active = b.cast(b.lt(t, lengths), INT32)
            _, h, c = b.apply(op, b.unsqueeze(x, 0), w, r, bias, _rounded(b, h), c, active)
            return [h, c, b.squeeze(h, 0), b.squeeze(c, 0)]

        *_, hs, cs = scan(b, step, initial, [in_order(_rounded(b, x)), b.iota(steps)])
        return [in_order(hs), *(b.gather(s, b.sub(lengths, 1), samples) for s in (hs, cs))]

    outputs, *finals = zip(*map(direction, range(ways)), strict=True)
    return [b.stack(outputs, 1), *(b.stack(final, 0) for final in finals)]


def _rounded(b: Builder, x: Value) -> Value:
    return dequantize(b, *quantize_dynamically(b, x))


def _weights(b: Builder, node: Node, position: int, way: int, ways: int) -> Value:
    """One direction's W or R, laid out as LSTM has them."""
    values = typed(node, position, BYTES)
    require_rank(values, "a weight", 3, 3)
    parts = values, typed(node, 6 + 2 * position, [FLOAT32]), node.input(7 + 2 * position)
    for part in parts:
        require_shape(b, part.shape[:1], (ways,), "the first axis of a weight, scale or zero point")
    values, scale, zero = (b.take(part, way, 0) for part in parts)
    weights = dequantize(b, values, scale, zero, axis=1)
    return b.unsqueeze(b.transpose(weights, [1, 0]), 0)
