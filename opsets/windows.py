"""Reading the attributes that place a sliding window, and turning them into plain padding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any

from attrs import evolve, frozen

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.ops.windows import covered_length, extent
from opsets import Node
from opsets.common import of_rank
from opsets.errors import InvalidModelError


class AutoPad(Enum):
    NOTSET = "NOTSET"
    VALID = "VALID"
    SAME_UPPER = "SAME_UPPER"
    SAME_LOWER = "SAME_LOWER"

    @property
    def is_same(self) -> bool:
        return self in (AutoPad.SAME_UPPER, AutoPad.SAME_LOWER)


@frozen
class Axis:
    """How windows lie along one axis. The last may hang over the padding by ``overhang``."""

    size: Size
    stride: int
    dilation: int
    before: Size = 0
    after: Size = 0
    overhang: Size = 0

    @property
    def extent(self) -> Size:
        return extent(self.size, self.dilation)

    def covered_by(self, count: Size) -> Size:
        return covered_length(count, self.size, self.stride, self.dilation)


@frozen
class Window:
    """Where the windows lie. The padding is symbolic only where it depends on a symbolic size."""

    axes: tuple[Axis, ...]

    @property
    def is_static(self) -> bool:
        return all(isinstance(a.before, int) and isinstance(a.after, int) for a in self.axes)

    @property
    def sizes(self) -> tuple[Any, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def geometry(self) -> dict[str, Any]:
        """The fields of a sliding op, once the padding is static."""
        return {
            "strides": tuple(axis.stride for axis in self.axes),
            "dilations": tuple(axis.dilation for axis in self.axes),
            "before": tuple(axis.before for axis in self.axes),
            "after": tuple(axis.after + axis.overhang for axis in self.axes),
        }

    def pad(self, b: Builder, x: Value, fill: Value | float = 0) -> tuple[Value, Window]:
        """``x`` with the padding written out, and the window with only its overhang left."""
        before, after = [a.before for a in self.axes], [a.after for a in self.axes]
        rest = Window(tuple(evolve(axis, before=0, after=0) for axis in self.axes))
        return b.pad(x, [0, 0, *before], [0, 0, *after], fill), rest

    def made_static(self, b: Builder, x: Value, fill: Value | float = 0) -> tuple[Value, Window]:
        """``pad``, only if an op could not hold the padding."""
        return (x, self) if self.is_static else self.pad(b, x, fill)


def with_spatial_rank(b: Builder, x: Value, count: int, what: str = "the input") -> Value:
    """A tensor with ``count`` spatial axes. That settles its rank, if it was unknown."""
    if count < 1:
        raise InvalidModelError("the kernel must have at least one spatial axis")
    return of_rank(b, x, count + 2, what)


def per_axis(node: Node, name: str, count: int, least: int) -> tuple[int, ...]:
    """An attribute of ``count`` entries, whose default is also the least that each may be."""
    entries = node.integers(name, ()) or (least,) * count
    if len(entries) != count or any(entry < least for entry in entries):
        raise InvalidModelError(
            f"attribute {name!r} is {list(entries)}, and must have {count} of {least} or more"
        )
    return entries


def read_kernel_shape(node: Node) -> tuple[int, ...]:
    sizes = node.integers("kernel_shape")
    if any(size < 1 for size in sizes):
        raise InvalidModelError(f"attribute 'kernel_shape' is {list(sizes)}, and must be positive")
    return sizes


def read_auto_pad(node: Node, overrides_pads: bool = False) -> AutoPad:
    options = {mode.value: mode for mode in AutoPad}
    mode = node.choice("auto_pad", options) if node.text("auto_pad", "") else AutoPad.NOTSET
    if mode is not AutoPad.NOTSET and any(node.integers("pads", ())):
        if not overrides_pads:
            raise InvalidModelError(f"attribute 'pads' cannot be used with auto_pad {mode.value}")
        node.tolerate("'pads' is ignored beside auto_pad")
    return mode


def read_axes(node: Node, sizes: Sequence[Size]) -> list[Axis]:
    """The strides, dilations and explicit padding."""
    count = len(sizes)
    strides, dilations = (per_axis(node, name, count, 1) for name in ("strides", "dilations"))
    pads = per_axis(node, "pads", 2 * count, 0)
    return list(map(Axis, sizes, strides, dilations, pads[:count], pads[count:]))


def read_window(node: Node, x: Value, sizes: Sequence[Size], *, pool: bool = False) -> Window:
    """The windows over ``x``. As in onnxruntime, only a pool may have both auto_pad and pads."""
    axes: Iterable[Axis] = read_axes(node, sizes)
    mode, ceil_mode = read_auto_pad(node, overrides_pads=pool), node.flag("ceil_mode")
    if mode is not AutoPad.NOTSET:
        axes = [evolve(axis, before=0, after=0) for axis in axes]
    pairs = zip(axes, x.shape[2:], strict=True)
    if mode.is_same:
        axes = (_same(axis, length, mode is AutoPad.SAME_LOWER) for axis, length in pairs)
    elif ceil_mode and mode is AutoPad.NOTSET:  # auto_pad's lengths are the same in both modes
        axes = (_rounded_up(axis, length) for axis, length in pairs)
    return Window(tuple(axes))


def leading_half(total: Size, larger: bool) -> Size:
    """The part of some padding that goes first."""
    return (dims.maximum(total, 0) + int(larger)) // 2


def _same(axis: Axis, length: Size, extra_first: bool) -> Axis:
    """Pad so that there are ``ceil(length / stride)`` windows."""
    count = dims.ceil_div(length, axis.stride)
    total = axis.covered_by(count) - length
    before = leading_half(total, extra_first)
    if isinstance(total, int):
        return evolve(axis, before=before, after=max(total, 0) - before)
    # Padding past the last window is harmless, and choosing it well keeps the formulas plain.
    least, most = (leading_half(axis.extent - rest, extra_first) for rest in (axis.stride, 1))
    if least == most:
        return evolve(axis, before=most, after=axis.extent - 1 - most)
    spare = dims.maximum(axis.stride - axis.extent, 0)
    return evolve(axis, before=before, after=total + spare - before)


def _rounded_up(axis: Axis, length: Size) -> Axis:
    """Keep a last, partial window, unless it would start past the input.

    ``stride - 1`` more elements round the count up, whatever the length. With ``extent - 1`` at
    most, no window fits that starts in them.
    """
    after = dims.minimum(axis.after, axis.extent - 1)
    room = dims.minimum(axis.after + axis.stride - 1, axis.extent - 1) - after
    unused = (length + axis.before + after + room - axis.extent) % axis.stride
    overhang = dims.maximum(room - unused, 0) if isinstance(unused, int) else room
    return evolve(axis, after=after, overhang=overhang)
