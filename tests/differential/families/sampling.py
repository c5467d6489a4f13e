"""Resizing and sampling. Where the nearest element is taken, a scale is a power of two."""

import numpy as np

from tests.differential.families.sizes import dim, dim_or_number, ints, vector
from tests.differential.recipes import draws
from tests.differential.values import in_run

FLOAT = ["float32"]


@draws("Upsample")
def upsample(g, operator):
    scales = g.constant([1, 1, g.pick(1, 2, 4), g.pick(1, 2)], "float32")
    x = g.operand(operator, [4], FLOAT)
    return g.op(operator, x, scales=scales, mode=g.maybe("nearest", "linear"))


@draws("Resize", weight=3)
def resize(g, operator):
    mode = g.pick("nearest", "nearest", "linear", "linear", *["cubic"] * (g.opset >= 11))
    is_nearest = mode == "nearest"
    x = g.operand(operator, [2, 4], ["float32", *["uint8", "int32"] * is_nearest])
    factors = (0.5, 1, 2, 4) if is_nearest else (0.5, 0.75, 1, 1.5, 2, 3)
    transforms = ["half_pixel", "asymmetric", "pytorch_half_pixel"]
    if not is_nearest:
        transforms += ["align_corners", *["half_pixel_symmetric"] * (g.opset >= 19)]
    named = {
        "mode": mode,
        "coordinate_transformation_mode": g.maybe(*transforms),
        "nearest_mode": g.maybe("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
        "cubic_coeff_a": g.maybe(-0.5),
        "exclude_outside": g.maybe(0, 1) if mode == "cubic" else None,
        "axes": g.maybe([x.rank - 2, x.rank - 1]) if g.opset >= 18 else None,
    }
    kept = range(0 if named["axes"] else x.rank - 2)
    nothing = g.constant([], "float32") if g.opset < 13 else None
    if g.opset < 11 or g.chance(0.6):
        scales = g.parameter([*(1 for _ in kept), g.pick(*factors), g.pick(*factors)], "float32")
        return g.op(operator, x, roi=nothing, scales=scales, exact=is_nearest, **named)
    lengths = [
        g.op("Mul", dim(g, x, axis), ints(g, 2)) if g.chance(0.3) else g.pick(1, 2, 4, 8)
        for axis in (-2, -1)
    ]
    sizes = vector(g, *(dim_or_number(g, x, axis) for axis in kept), *lengths)
    return g.op(operator, x, roi=nothing, scales=nothing, sizes=sizes, exact=is_nearest, **named)


@draws("GridSample")
def grid_sample(g, operator):
    x = g.operand(operator, [4], FLOAT)
    places = [eighths / 8 for eighths in range(-11, 12)]
    grid = g.fresh("float32", [x.shape[0], g.size(), g.size(), 2], among=places)
    mode = g.maybe("nearest", *(["linear", "cubic"] if g.opset >= 20 else ["bilinear", "bicubic"]))
    padding = g.maybe("zeros", "border", "reflection")
    return g.op(operator, x, grid, mode=mode, padding_mode=padding, align_corners=g.maybe(0, 1))


@draws("AffineGrid")
def affine_grid(g, operator):
    count = g.pick(2, 2, 3)
    theta = g.input("float32", [g.size(), count, count + 1])
    sizes = vector(g, dim_or_number(g, theta, 0), 1, *(g.pick(1, 2, 3, 4) for _ in range(count)))
    return g.op(operator, theta, sizes, align_corners=g.maybe(0, 1))


def _boxes(g, *shape):
    """Each has its lesser corner first, and sides of 1, 2 or 4."""

    def make(sizes, run):
        corner = g.elements("float32", [*sizes, 2], 0, 3)
        sides = g.elements("float32", [*sizes, 2], among=[1, 2, 4])
        return np.concatenate([corner, corner + sides], -1)

    return g.made(shape, make)


@draws("RoiAlign")
def roi_align(g, operator):
    x, count = g.operand(operator, [4], FLOAT), g.size()
    samples = g.made(
        [count],
        lambda sizes, run: g.elements("int64", sizes, 0, max(in_run(x.shape[0], run) - 1, 0)),
    )
    return g.op(
        operator,
        x,
        _boxes(g, count),
        samples,
        mode=g.maybe("avg", "max"),
        output_height=g.maybe(1, 2),
        output_width=g.maybe(1, 2, 4),
        sampling_ratio=g.maybe(0, 1, 2),
        spatial_scale=g.maybe(0.5, 1.0),
        coordinate_transformation_mode=g.maybe("half_pixel", "output_half_pixel"),
    )


@draws("NonMaxSuppression")
def non_max_suppression(g, operator):
    """No overlap of such boxes is within rounding of a threshold."""
    batch, count = g.size(), g.size()
    return g.op(
        operator,
        _boxes(g, batch, count),
        g.input("float32", [batch, g.size(), count]),
        g.parameter([g.pick(0, 1, 2, 9)]),
        g.maybe(g.parameter([g.pick(0.1234, 0.4321)], "float32")),
        g.maybe(g.fresh("float32", [1])),
        center_point_box=g.maybe(0, 1),
    )
