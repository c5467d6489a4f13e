"""CausalConvWithState: the standard operator, with more layouts for its input and its state."""

from __future__ import annotations

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.ops.rules import require_rank, require_shape
from opsets import Node
from opsets.common import positive
from opsets.errors import InvalidModelError
from opsets.families.contrib.reading import (
    REALS,
    contrib,
    only_default,
    optional_typed,
    typed,
    within,
)
from opsets.families.convolution import convolve_causally


@contrib("CausalConvWithState")
def causal_conv_with_state(b: Builder, node: Node) -> list[Value | None]:
    only_default(node, "ndim", 1)
    given = typed(node, 0, REALS)
    w = typed(node, 1, [given.dtype])
    require_rank(w, "the weight", 3, 3)
    channels_last = node.flag("channels_last")
    layout = within(node, "state_channels_last", -1, 1)
    state_channels_last = channels_last if layout == -1 else bool(layout)
    require_rank(given, "the input", 3, None if channels_last else 3)
    given = _chosen_channels(b, node, given) if channels_last else given
    x = _channels_first(b, given) if channels_last else given
    (batch, channels, length), window = x.shape, within(node, "state_window", 0, 8)
    features = given.shape[2:] if channels_last else (channels,)

    def restored(x: Value) -> Value:
        return b.reshape(b.move_axis(x, -1, -2), [*x.shape[:-2], x.shape[-1], *features])

    reach = (w.shape[2] - 1) * positive(node, "dilation", 1)
    kept = node.integer("state_length", 0) or reach
    b.require(dims.at_most(reach, kept), f"state_length must cover the kernel's reach, {reach}")
    slot = (batch, kept, *features) if state_channels_last else (batch, channels, kept)
    if (past := optional_typed(node, 3, [x.dtype])) is None:
        past = b.full([batch, channels, kept], 0, x.dtype)
    else:
        require_shape(b, past.shape, (window, *slot) if window else slot, "past_state")
        past = b.take(past, window - 1, 0) if window else past
        past = _channels_first(b, past) if state_channels_last else past

    bias, read = optional_typed(node, 2, [x.dtype]), b.slice(past, 2, kept - reach, reach)
    y, _ = convolve_causally(b, node, x, w, bias, read)
    whole = b.concat([past, x], 2)
    state = _recent_states(b, whole, kept, window) if window else b.slice(whole, 2, length, kept)
    return [
        restored(y) if channels_last else y,
        restored(state) if state_channels_last else state,
        _first_rows(b, node, x),
    ]


def _chosen_channels(b: Builder, node: Node, x: Value) -> Value:
    start, count = node.integer("input_channel_offset", 0), node.integer("input_channels", 0)
    if not start and not count:
        return x
    if min(start, count) < 0:
        raise InvalidModelError("input_channel_offset and input_channels cannot be negative")
    require_rank(x, "an input whose channels are chosen", 3, 3)
    b.require(dims.at_most(start + count, x.shape[2]), f"the chosen channels must be in {x.type}")
    return b.slice(x, 2, start, count or x.shape[2] - start)


def _channels_first(b: Builder, x: Value) -> Value:
    return b.move_axis(b.reshape(x, [*x.shape[:2], dims.product(x.shape[2:])]), 2, 1)


def _recent_states(b: Builder, whole: Value, kept: Size, window: int) -> Value:
    """The state after each of the last positions. A slot that no position fills is zeros."""
    seen = b.add(b.positions(window, 0, 2), whole.shape[2] - kept - window + 1)
    states = b.take(whole, b.add(b.max(seen, 0), b.iota(kept)), 2)
    return b.move_axis(b.select(b.gt(seen, 0), states, 0), 2, 0)


def _first_rows(b: Builder, node: Node, x: Value) -> Value | None:
    if not (capacity := within(node, "state_update_capacity", 0, 8)):
        return None
    padded = b.pad(x, [0, 0, 0], [0, 0, capacity])
    return b.move_axis(b.slice(padded, 2, 0, capacity), 1, 2)
