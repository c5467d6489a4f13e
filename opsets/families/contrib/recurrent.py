"""The LSTM that dynamic quantization writes: 8-bit weights, and inputs rounded as they come."""

from __future__ import annotations

from ir import Builder, Value
from ir.core.combiner import MAX
from ir.core.dtypes import FLOAT32, INT32, INT64
from ir.ops.control import scan
from ir.ops.quantization import BYTES
from ir.ops.recurrent import Lstm
from ir.ops.rules import require_rank, require_shape
from opsets import Node
from opsets.common import positive
from opsets.families.contrib.reading import contrib, optional_typed, typed
from opsets.families.quantization import dequantize, quantize_dynamically
from opsets.families.recurrent import BACKWARDS, read_activations, read_clip


@contrib("DynamicQuantizeLSTM")
def dynamic_quantize_lstm(b: Builder, node: Node) -> list[Value]:
    x, backwards = typed(node, 0, [FLOAT32]), node.choice("direction", BACKWARDS, "forward")
    require_rank(x, "the input", 3, 3)
    (steps, batch, _), ways, size = x.shape, len(backwards), positive(node, "hidden_size")
    shapes = {3: (ways, 8 * size), 5: (ways, batch, size), 6: (ways, batch, size)}
    given = [node.optional(i) or b.full(shape, 0, FLOAT32) for i, shape in shapes.items()]
    for operand, shape in zip(given, shapes.values(), strict=True):
        require_shape(b, operand.shape, shape, "the bias or an initial state")
    lengths = b.cast(optional_typed(node, 4, [INT32]) or b.full([batch], steps, INT64), INT64)
    require_shape(b, lengths.shape, (batch,), "sequence_lens")
    b.check(b.and_(b.ge(lengths, 0), b.le(lengths, steps)), "sequence_lens must fit the input")
    activations = read_activations(node, ["Sigmoid", "Tanh", "Tanh"], ways)
    if (peepholes := optional_typed(node, 7, [FLOAT32])) is not None:
        require_shape(b, peepholes.shape, (ways, 3 * size), "the peephole weight")
    options = {"peepholes": peepholes is not None, "coupled": node.flag("input_forget")}
    times, samples = b.positions(steps, 0, 2), b.iota(batch)
    mirrored = b.select(b.lt(times, lengths), b.sub(b.sub(lengths, 1), times), times)
    # The input's range is taken over all the samples, but only up to the longest one's end.
    is_read = b.lt(b.unsqueeze(times, 2), b.reduce(MAX, lengths, None))
    x = _rounded(b, b.select(is_read, x, 0))

    def direction(way: int) -> list[Value]:
        op = Lstm((False,), (activations[way],), read_clip(node), **options)
        w, r = (_weights(b, node, position, way, ways) for position in (1, 2))
        bias, *initial = (b.slice(operand, 0, way, 1) for operand in given)
        extras = [] if peepholes is None else [b.slice(peepholes, 0, way, 1)]

        def in_order(x: Value) -> Value:
            return b.gather(x, mirrored, samples) if backwards[way] else x

        def step(b: Builder, last: Value, c: Value, x: Value, t: Value) -> list[Value]:
            active, x = b.lt(t, lengths), b.unsqueeze(x, 0)
            _, h, c = b.apply(
                op, x, w, r, bias, _rounded(b, last), c, *extras, b.cast(active, INT32)
            )
            # A finished sample counts in the state's range: as 0 in Y, or else as its last state.
            carried = h if node.wants(0) else b.select(b.unsqueeze(active, 1), h, last)
            return [carried, c, b.squeeze(h, 0), b.squeeze(c, 0)]

        *_, hs, cs = scan(b, step, initial, [in_order(x), b.iota(steps)])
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
