import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import frontend
from tests.support import Fed, check, every_version, node_model, onnxruntime_outputs, run
from tests.support.samples import normal, symbolic
from tests.support.windows import noise

f32 = np.float32
ROW = f32([[[10, 20, 30, 40]]])
PADDINGS = st.sampled_from(["zeros", "border", "reflection"])


def points(*coordinates):
    return f32(coordinates).reshape(1, -1, 1)


def eighths(*shape):
    """Coordinates that float32 holds exactly, with many ties, and some far outside."""
    return f32(np.random.default_rng(shape).integers(-28, 29, shape) / 8)


@every_version("GridSample")
@settings(max_examples=10)
@given(st.sampled_from(["linear", "nearest", "cubic"]), PADDINGS, st.integers(0, 1), st.data())
def test_grid_sample_agrees_with_onnxruntime(version, mode, padding, corners, data):
    rank = 2 if version == 16 or mode == "cubic" else data.draw(st.integers(2, 3))
    lengths = [data.draw(st.integers(2, 5)) for _ in range(rank)]
    batch = data.draw(st.sampled_from([1, 2, 0]))
    x, grid = normal(batch, 2, *lengths), eighths(batch, *[3, 5, 2][:rank], rank)
    mode = f"bi{mode}" if version == 16 and mode != "nearest" else mode
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": corners}
    (y,) = onnxruntime_outputs(*node_model("GridSample", version, [x, grid], **attributes))
    inputs = [symbolic(x, *"NCHWD"), symbolic(grid, "N", "P")]
    check("GridSample", version, inputs, y, atol=1e-5, **attributes)


@pytest.mark.parametrize("lengths", [(4,), (1, 3), (2, 3, 1, 2)])
@pytest.mark.parametrize(
    ("padding", "corners", "extension"),
    [
        ("zeros", 0, "grid-constant"),
        ("border", 1, "nearest"),
        ("reflection", 0, "reflect"),
        ("reflection", 1, "mirror"),
    ],
)
def test_grid_sample_of_any_rank(lengths, padding, corners, extension):
    x, grid = normal(1, 1, *lengths), eighths(1, *[3] * len(lengths), len(lengths)) / 2
    unit, sizes = (grid[0, ..., ::-1] + 1) / 2, np.array(lengths)
    places = np.moveaxis(unit * (sizes - 1) if corners else unit * sizes - 0.5, -1, 0)
    y = ndimage.map_coordinates(x[0, 0], places, order=1, mode=extension)
    check("GridSample", 22, [x, grid], y[None, None], padding_mode=padding, align_corners=corners)


def test_nearest_rounds_to_even_and_copies_any_element():
    grid = points(-0.5, 0, 0.5, 3)
    words = np.array([[["a", "b", "c", "d"]]], object)
    check(
        "GridSample", 22, [words, grid], np.array([[["a", "c", "c", ""]]], object), mode="nearest"
    )
    large = np.full((1, 1, 4), 2**63 - 1)
    check("GridSample", 22, [large, grid], large * [1, 1, 1, 0], mode="nearest")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64, np.uint8, np.int64])
@pytest.mark.parametrize("grid_dtype", [np.float16, np.float64])
def test_grid_sample_dtypes(dtype, grid_dtype):
    inputs = [ROW.astype(dtype), points(-0.375, 0).astype(grid_dtype)]
    check("GridSample", 22, inputs, f32([[[17.5, 25]]]).astype(dtype))


@pytest.mark.parametrize(("padding", "expected"), [("zeros", [0, 0]), ("border", [10, 40])])
def test_points_that_are_very_far(padding, expected):
    check("GridSample", 22, [ROW, points(-1e30, np.inf)], f32([[expected]]), padding_mode=padding)


def test_the_grid_tells_an_unknown_rank():
    check("GridSample", 22, [Fed(ROW, None), points(0)], f32([[[25]]]))


def test_a_point_that_is_nan():
    check("GridSample", 22, [ROW, points(np.nan, 0)], f32([[[np.nan, 25]]]))


def test_an_infinity_on_the_border_stays_inside():
    check("GridSample", 22, [ROW * np.inf, points(3)], f32([[[0]]]))


@pytest.mark.parametrize(
    ("version", "mode", "rank"), [(16, "linear", 2), (20, "bilinear", 2), (16, "nearest", 1)]
)
def test_grid_sample_keeps_to_its_version(version, mode, rank):
    with pytest.raises(frontend.InvalidModelError, match="'mode'" if rank == 2 else "rank"):
        run(
            "GridSample",
            version,
            [normal(1, 1, *[2] * rank), normal(1, *[2] * rank, rank)],
            mode=mode,
        )


@every_version("AffineGrid")
@pytest.mark.parametrize("corners", [0, 1])
@pytest.mark.parametrize("lengths", [(2, 3), (1, 2), (0, 2), (2, 3, 4)])
def test_affine_grid(version, corners, lengths):
    theta = normal(2, len(lengths), len(lengths) + 1)
    ticks = [
        np.linspace(1, -1, n)[::-1] if corners else (2 * np.arange(n) + 1) / max(n, 1) - 1
        for n in lengths
    ]
    places = np.stack([*np.meshgrid(*ticks, indexing="ij")[::-1], np.ones(lengths)], -1)
    expected, size = f32(np.einsum("nij,...j->n...i", theta, places)), np.int64([2, 7, *lengths])
    check("AffineGrid", version, [theta, size], expected, align_corners=corners, constant=[1])
    inputs = [symbolic(theta, "N"), Fed(size, ("K",))]
    check("AffineGrid", version, inputs, expected, align_corners=corners)


def test_a_lone_corner_is_where_onnxruntime_puts_it():
    inputs = [normal(1, 2, 3), np.int64([1, 1, 1, 2])]
    expected = onnxruntime_outputs(*node_model("AffineGrid", 20, inputs, align_corners=1))
    check("AffineGrid", 20, inputs, tuple(expected), align_corners=1)


def deformed(x, w, offsets, bias, mask, strides, dilations, pads, group, offset_group):
    rank, taps = x.ndim - 2, list(np.ndindex(*w.shape[2:]))
    y = np.zeros((len(x), len(w), *offsets.shape[2:]))
    for n, m, *window in np.ndindex(*y.shape):
        for depth, (number, tap) in ((d, t) for d in range(w.shape[1]) for t in enumerate(taps)):
            channel = m // (len(w) // group) * w.shape[1] + depth
            slot = channel // (x.shape[1] // offset_group) * len(taps) + number
            place = np.multiply(window, strides) + np.multiply(tap, dilations) - pads[:rank]
            place = place + offsets[n, slot * rank : (slot + 1) * rank, *window]
            (sample,) = ndimage.map_coordinates(
                x[n, channel], place[:, None], order=1, mode="grid-constant"
            )
            y[n, m, *window] += sample * mask[n, slot, *window] * w[m, depth, *tap]
        y[n, m, *window] += bias[m]
    return f32(y)


@every_version("DeformConv")
@pytest.mark.parametrize(
    ("batch", "sizes", "group", "offset_group"),
    [(2, (3,), 1, 2), (1, (2, 3), 2, 1), (1, (1, 2, 1), 2, 4), (0, (2, 2), 1, 1)],
)
def test_deform_conv(version, batch, sizes, group, offset_group):
    rank, slots = len(sizes), offset_group * math.prod(sizes)
    strides, dilations, pads = (
        [2, 1, 1][:rank],
        [1, 2, 1][:rank],
        [1, 0, 0][:rank] + [0, 1, 0][:rank],
    )
    counts = [
        (5 + pads[i] + pads[rank + i] - dilations[i] * (sizes[i] - 1) - 1) // strides[i] + 1
        for i in range(rank)
    ]
    x, w = noise(batch, 4, *[5] * rank), noise(2, 4 // group, *sizes)
    rest = [eighths(batch, slots * rank, *counts), noise(2), noise(batch, slots, *counts)]
    attributes = {
        "strides": strides,
        "dilations": dilations,
        "pads": pads,
        "group": group,
        "offset_group": offset_group,
    }
    expected = deformed(x, w, *rest, **attributes)
    check("DeformConv", version, [symbolic(x, "N", None, "H"), w, *rest], expected, **attributes)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_deform_conv_without_bias_or_mask(dtype):
    inputs = [ROW, f32([[[1, 2]]]), f32([[[0, 0.5, -9], [0, 0, 0.5]]])]
    check("DeformConv", 22, [x.astype(dtype) for x in inputs], dtype([[[50, 85, 40]]]))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"offset_group": 0}, "must be positive"),
        ({"group": 2}, "divide into the groups"),
        ({"kernel_shape": [3]}, "kernel"),
        ({"strides": [2]}, "offset"),
        ({"strides": [0]}, "'strides'"),
        ({"pads": [1]}, "'pads'"),
    ],
)
def test_deform_conv_refuses_bad_attributes(attributes, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run("DeformConv", 22, [ROW, normal(1, 1, 2), normal(1, 2, 3)], **attributes)
