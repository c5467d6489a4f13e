"""Convolutions: plain, transposed and causal."""

from __future__ import annotations

from attrs import evolve

from ir import Builder, Value
from ir.core import dims
from ir.core.types import Shape
from ir.ops.conv import Conv, ConvTranspose
from ir.ops.rules import require_shape
from ir.ops.windows import per_channel, tap_positions, trim, window_count
from opsets import Node, translates
from opsets.common import in_float32, positive
from opsets.windows import (
    AutoPad,
    Window,
    leading_half,
    per_axis,
    read_auto_pad,
    read_axes,
    read_window,
    with_spatial_rank,
)


def convolve(b: Builder, node: Node, x: Value, w: Value, bias: Value | None) -> Value:
    """Convolve as the node's attributes say."""
    x, w, sizes = with_kernel_shape(b, node, x, w)
    x, window = read_window(node, x, sizes).made_static(b, x)
    op = Conv(groups=positive(node, "group", 1), **window.geometry)
    return with_room(b, x, b.emit(op, x, w, _bias_or_zeros(b, bias, w.shape[:1], x)))


def with_room(b: Builder, x: Value, y: Value) -> Value:
    for count in y.shape[2:]:  # as onnxruntime and PyTorch demand
        b.require(dims.at_most(1, count), f"the kernel must fit in {x.type} and its padding")
    return y


def with_kernel_shape(b: Builder, node: Node, x: Value, w: Value) -> tuple[Value, Value, Shape]:
    declared = node.integers("kernel_shape", ())
    count = len(declared) or (x if w.type.shape is None else w).rank - 2
    x, w = with_spatial_rank(b, x, count), with_spatial_rank(b, w, count, "the weight")
    if declared:
        require_shape(b, w.shape[2:], declared, "the weight's kernel")
    return x, w, declared or w.shape[2:]


def _bias_or_zeros(b: Builder, bias: Value | None, shape: Shape, like: Value) -> Value:
    if bias is None:
        return b.full(shape, 0, like.dtype)
    return b.reshape(bias, shape) if bias.type.shape is None else bias


@translates("Conv", 1, 11, 22)
def conv(b: Builder, node: Node) -> Value:
    x, w = node.inputs
    return convolve(b, node, x, w, node.optional("B"))


@translates("ConvTranspose", 1)
def conv_transpose_1(b: Builder, node: Node) -> Value:
    """This version's equations for output_shape put the odd element at the other end."""
    upper = read_auto_pad(node) is AutoPad.SAME_UPPER
    return _conv_transpose(b, node, upper if node.integers("output_shape", ()) else not upper)


@translates("ConvTranspose", 11, 22)
def conv_transpose_11(b: Builder, node: Node) -> Value:
    return _conv_transpose(b, node, read_auto_pad(node) is not AutoPad.SAME_UPPER)


def _conv_transpose(b: Builder, node: Node, extra_first: bool) -> Value:
    x, w, sizes = with_kernel_shape(b, node, *node.inputs)
    groups, window = positive(node, "group", 1), _transposed_window(node, x, sizes, extra_first)
    channels = (w.shape[1] * groups,)
    bias = _bias_or_zeros(b, node.optional("B"), channels, x)
    if window.is_static:
        return b.emit(ConvTranspose(groups=groups, **window.geometry), x, w, bias)

    # A whole stride more keeps the length from being negative where the input is empty.
    whole = Window(tuple(evolve(axis, before=0, after=-axis.stride) for axis in window.axes))
    pairs = zip(window.axes, x.shape[2:], strict=True)
    lengths = [axis.covered_by(count) - axis.before - axis.after for axis, count in pairs]
    require_shape(b, bias.shape, channels, "the bias")

    def formula(x: Value, w: Value, bias: Value) -> Value:
        op = ConvTranspose(groups=groups, **whole.geometry)
        y = b.emit(op, x, w, b.full(channels, 0, x.dtype))
        y = trim(b, y, [axis.before for axis in window.axes], lengths)
        return b.add(y, per_channel(b, bias, y.rank))

    return in_float32(b, formula, x, w, bias)


def _transposed_window(node: Node, x: Value, sizes: Shape, extra_first: bool) -> Window:
    """The padding is what to cut from each end. A result that is too short grows at its end."""
    axes, counts = read_axes(node, sizes), x.shape[2:]
    extras = per_axis(node, "output_padding", len(axes), 0)
    lengths: Shape = _output_shape(node, len(axes))
    if not lengths and read_auto_pad(node).is_same:
        lengths = tuple(count * axis.stride for count, axis in zip(counts, axes, strict=True))
    for i, (axis, count, extra) in enumerate(zip(axes, counts, extras, strict=True)):
        if lengths:
            total = axis.covered_by(count) + extra - lengths[i]
            before = leading_half(total, extra_first)
            axes[i] = evolve(axis, before=before, after=total - before - extra)
        else:
            axes[i] = evolve(axis, after=axis.after - extra)
    return Window(tuple(axes))


def _output_shape(node: Node, count: int) -> tuple[int, ...]:
    """Some exporters include the batch and the channels, which onnxruntime passes over."""
    given = node.integers("output_shape", ())
    if len(given) == count + 2:
        return given[2:]
    return given and per_axis(node, "output_shape", count, 0)


@translates("CausalConvWithState", 27, 29)
def causal_conv_with_state(b: Builder, node: Node) -> tuple[Value, Value]:
    (x, w), bias, past = node.inputs, node.optional("bias"), node.optional("past_state")
    y, whole = convolve_causally(b, node, x, w, bias, past)
    return y, b.slice(whole, 2, y.shape[2], whole.shape[2] - y.shape[2])


def convolve_causally(
    b: Builder, node: Node, x: Value, w: Value, bias: Value | None, past: Value | None
) -> tuple[Value, Value]:
    """Each channel along its one spatial axis. Gives the result, and the past joined to ``x``."""
    x, w = with_spatial_rank(b, x, 1), with_spatial_rank(b, w, 1, "the weight")
    gated = node.choice("activation", {"none": False, "silu": True, "swish": True}, "none")
    dilation = positive(node, "dilation", 1)
    (batch, channels, _), size = x.shape, w.shape[2]
    require_shape(b, w.shape, (channels, 1, size), "the weight")
    b.require(dims.at_most(1, size), "the kernel cannot be empty")
    history = (size - 1) * dilation
    b.require(dims.less(history, 2**63 - 1), "the dilated kernel's size must fit in int64")

    if past is None:
        whole = b.pad(x, [0, 0, history], [0, 0, 0])
    else:
        past = with_spatial_rank(b, past, 1, "past_state")
        require_shape(b, past.shape, (batch, channels, history), "past_state")
        whole = b.concat([past, x], 2)

    def formula(whole: Value, w: Value, bias: Value) -> Value:
        z = _depthwise(b, whole, w, bias, dilation)
        return b.div(z, b.add(1, b.exp(b.neg(z)))) if gated else z

    return in_float32(b, formula, whole, w, _bias_or_zeros(b, bias, (channels,), x)), whole


def _depthwise(b: Builder, x: Value, w: Value, bias: Value, dilation: int) -> Value:
    """Along one axis, unpadded. ``conv`` has a fixed number of groups, so it may not serve."""
    channels, size = b.simplify(w.shape[0]), w.shape[2]
    if isinstance(channels, int) and channels:
        op = Conv(groups=channels, strides=(1,), dilations=(dilation,), before=(0,), after=(0,))
        return b.emit(op, x, w, bias)
    require_shape(b, bias.shape, (channels,), "the bias")
    positions = tap_positions(b, size, window_count(x.shape[2], size, 1, dilation), 1, dilation)
    sums = b.squeeze(b.matmul(w, b.take(x, positions, 2)), 2)
    return b.add(sums, per_channel(b, bias, 3))
