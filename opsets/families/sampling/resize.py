"""Resize, and Upsample before it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

from attrs import evolve

from ir import Builder, Value
from ir.core.axes import normalize_axes
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, FLOAT64
from ir.ops.sampling.alignment import Alignment, Crop
from ir.ops.sampling.filters import Cubic, Filter, Linear, Nearest
from ir.ops.sampling.resize import Resize
from opsets import Node, translates
from opsets.common import of_rank
from opsets.errors import InvalidModelError
from opsets.families.sampling.integers import in_floats
from opsets.families.sampling.resize_targets import AspectRatio, Target, by_scale, by_sizes, entries

_EARLY_MODES: dict[str, Filter] = {
    "nearest": Nearest.DOWN,
    "linear": Linear(),
    "cubic": Cubic(-0.75),
}
_NEAREST_MODES = {
    "round_prefer_floor": Nearest.HALF_DOWN,
    "round_prefer_ceil": Nearest.HALF_UP,
    "floor": Nearest.DOWN,
    "ceil": Nearest.UP,
}
_ALIGNMENTS = {
    "half_pixel": Alignment.EDGES,
    "pytorch_half_pixel": Alignment.EDGES_OR_FIRST,
    "align_corners": Alignment.CORNERS,
    "asymmetric": Alignment.FIRSTS,
    "tf_half_pixel_for_nn": Alignment.EDGE_TO_FIRST,
    "half_pixel_symmetric": Alignment.MIDDLES,
}


@translates("Upsample", 1)
def upsample_1(b: Builder, node: Node) -> Value:
    x = of_rank(b, node.input("X"), 4, "X")
    scales = [1, 1, node.number("height_scale"), node.number("width_scale")]
    filter = _early_filter(node, bilinear=Linear())
    return _upsample(b, x, b.constant(scales, FLOAT32), filter)


@translates("Upsample", 7)
def upsample_7(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    scales = b.constant(node.numbers("scales"), FLOAT32)
    return _upsample(b, x, scales, _early_filter(node))


@translates("Upsample", 9, 10)
def upsample_9(b: Builder, node: Node) -> Value:
    x, scales = node.inputs
    return _upsample(b, x, scales, _early_filter(node))


def _early_filter(node: Node, **others: Filter) -> Filter:
    return node.choice("mode", _EARLY_MODES | others, standard_from={"cubic": 11})


def _upsample(b: Builder, x: Value, scales: Value, filter: Filter) -> Value:
    b.check(b.ge(scales, 1), "a scale must be at least 1")
    x = _ranked(b, x, scales)
    return _scaled(b, x, entries(b, scales, x.rank, "scales"), filter)


@translates("Resize", 10)
def resize_10(b: Builder, node: Node) -> Value:
    """In nearest mode, an axis that shrinks rounds up and one that grows rounds down."""
    x, vector = node.inputs
    x = _ranked(b, x, vector)
    scales, filter = entries(b, vector, x.rank, "scales"), _early_filter(node)
    if not isinstance(filter, Nearest):
        return _scaled(b, x, scales, filter)
    shrunk = _scaled(b, x, [b.min(scale, 1) for scale in scales], Nearest.UP)
    return _scaled(b, shrunk, [b.max(scale, 1) for scale in scales], Nearest.DOWN)


def _scaled(b: Builder, x: Value, scales: Sequence[Value], filter: Filter) -> Value:
    targets = [by_scale(b, length, scale) for length, scale in zip(x.shape, scales, strict=True)]
    return _emit(b, Resize(tuple(range(x.rank)), filter, Alignment.FIRSTS), x, targets)


@translates("Resize", 13, 18, 19)
def resize_13(b: Builder, node: Node) -> Value:
    if node.text("coordinate_transformation_mode") == "tf_half_pixel_for_nn":  # from tf2onnx
        node.tolerate("'tf_half_pixel_for_nn' is not standard after opset 12")
    return resize_11(b, node)


@translates("Resize", 11)
def resize_11(b: Builder, node: Node) -> Value:
    x, roi = node.input("X"), _unless_empty(node.optional("roi"))
    if not node.integers("axes", ()):
        x = _ranked(b, x, node.optional("scales"), node.optional("sizes"))
    op = _read_op(node, x.rank)
    lengths = [x.shape[axis] for axis in op.axes]
    region = _region(b, x, roi, len(lengths)) if isinstance(op.alignment, Crop) else []
    return _emit(b, op, x, _targets(b, node, lengths, region), region)


def _ranked(b: Builder, x: Value, *vectors: Value | None) -> Value:
    """If the rank of ``x`` is unknown, a vector with an entry for each axis may tell it."""
    rank = max(vector.tensor.static_size or 0 if vector else 0 for vector in vectors)
    return of_rank(b, x, rank, "X") if rank and x.type.shape is None else x


def _read_op(node: Node, rank: int) -> Resize:
    filters: dict[str, Filter] = {
        "nearest": node.choice("nearest_mode", _NEAREST_MODES),
        "linear": Linear(),
        "cubic": Cubic(node.number("cubic_coeff_a")),
    }
    crop = Crop(node.number("extrapolation_value"))
    mappings: dict[str, Alignment | Crop] = {**_ALIGNMENTS, "tf_crop_and_resize": crop}
    op = Resize(
        normalize_axes(node.integers("axes", ()) or range(rank), rank),
        node.choice("mode", filters),
        node.choice(
            "coordinate_transformation_mode", mappings, standard_from={"half_pixel_symmetric": 19}
        ),
        node.flag("antialias"),
        node.flag("exclude_outside"),
    )
    copies = isinstance(op.filter, Nearest)
    return evolve(op, antialias=False, exclude_outside=False) if copies else op


def _region(b: Builder, x: Value, roi: Value | None, count: int) -> list[tuple[Value, Value]]:
    """The start and the end on each axis."""
    if roi is None:
        raise InvalidModelError("tf_crop_and_resize needs the input 'roi'")
    dtype = FLOAT64 if x.dtype == FLOAT64 else FLOAT32
    ends = [b.cast(end, dtype) for end in entries(b, roi, 2 * count, "roi")]
    return list(zip(ends[:count], ends[count:], strict=True))


def _targets(
    b: Builder, node: Node, lengths: Sequence[Size], region: Sequence[tuple[Value, Value]]
) -> list[Target]:
    scales, sizes = (_unless_empty(node.optional(name)) for name in ("scales", "sizes"))
    policies = {policy.value: policy for policy in AspectRatio}
    aspect = node.choice("keep_aspect_ratio_policy", policies, "stretch")
    if scales is not None and sizes is not None:
        # One of them may be fed as an empty tensor.
        if sizes.tensor.static_size is None and scales.tensor.static_size is not None:
            unused, sizes = sizes, None
        else:
            unused, scales = scales, None
        b.check(b.eq(b.count(unused), 0), "only one of 'scales' and 'sizes' can be given")
    if sizes is not None:
        return by_sizes(b, lengths, sizes, aspect)
    if scales is None:
        raise InvalidModelError("one of 'scales' and 'sizes' must be given")
    factors = entries(b, scales, len(lengths), "scales")
    extents = [b.sub(end, start) for start, end in region]
    return [by_scale(b, *axis) for axis in zip_longest(lengths, factors, extents)]


def _unless_empty(operand: Value | None) -> Value | None:
    return None if operand is None or operand.tensor.static_size == 0 else operand


def _emit(
    b: Builder,
    op: Resize,
    x: Value,
    targets: Sequence[Target],
    region: Sequence[tuple[Value, Value]] = (),
) -> Value:
    """Emit the op for just those axes that it may change."""
    changed = [
        entry
        for entry, target in enumerate(targets)
        if not target.unscaled or (region and not _is_whole(*region[entry]))
    ]
    if not changed:
        return x
    op = evolve(op, axes=tuple(op.axes[entry] for entry in changed))
    operands = [
        b.vector(targets[entry].size for entry in changed),
        b.stack([targets[entry].scale for entry in changed], 0),
    ]
    if region:
        operands.append(b.stack([b.stack(region[entry], 0) for entry in changed], 0))
    if isinstance(op.filter, Nearest):
        return b.emit(op, x, *operands)
    rounds = op.antialias or isinstance(op.filter, Cubic)
    return in_floats(b, x, lambda x: b.emit(op, x, *operands), rounds)


def _is_whole(start: Value, end: Value) -> bool:
    return bool(start.constant == 0 and end.constant == 1)
