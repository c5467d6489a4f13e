"""Resize and Upsample, held to the spec's formulas in exact fractions."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import frontend
import ir
from tests.support import Fed, check, every_version, node_model, run
from tests.support.samples import normal, symbolic

f32, HALF = np.float32, Fraction(1, 2)
NONE, ROW = f32([]), f32([10, 20, 30, 40])
ROUNDINGS = {
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}
COORDINATES = {
    "half_pixel": lambda i, old, new, s: (i + HALF) / s - HALF,
    "pytorch_half_pixel": lambda i, old, new, s: (i + HALF) / s - HALF if new > 1 else 0,
    "align_corners": lambda i, old, new, s: Fraction(i * (old - 1), max(new - 1, 1)),
    "asymmetric": lambda i, old, new, s: i / s,
    "half_pixel_symmetric": lambda i, old, new, s: (
        old * HALF * (1 - new / (s * old)) + (i + HALF) / s - HALF
    ),
}


def keys_spline(t, a):
    if t <= 1:
        return (a + 2) * t**3 - (a + 3) * t**2 + 1
    return a * t**3 - 5 * a * t**2 + 8 * a * t - 4 * a if t < 2 else 0


def weights_at(position, old, scale, attributes):
    """What each element of the old axis adds to the new element at ``position``."""
    row, mode = np.zeros(old), attributes.get("mode", "nearest")
    if mode == "nearest":
        row[np.clip(ROUNDINGS[attributes["nearest_mode"]](position), 0, old - 1)] = 1
        return row
    squeeze = min(scale, 1) if attributes.get("antialias") else 1
    for tap in range(-3 * old - 8, 4 * old + 8):
        t = float(abs(tap - position) * squeeze)
        if 0 <= tap < old or not attributes.get("exclude_outside"):
            weight = (
                keys_spline(t, attributes["cubic_coeff_a"]) if mode == "cubic" else max(1 - t, 0)
            )
            row[min(max(tap, 0), old - 1)] += weight
    return row / row.sum()


def resized(x, scales, attributes):
    y, coordinate = x, COORDINATES[attributes["coordinate_transformation_mode"]]
    for axis, (old, scale) in enumerate(zip(x.shape, scales, strict=True)):
        new = math.floor(old * scale)
        rows = [
            weights_at(coordinate(i, old, new, scale), old, scale, attributes) for i in range(new)
        ]
        y = np.moveaxis(np.tensordot(np.reshape(rows, (new, old)), y, (1, axis)), 0, axis)
    return y.astype(x.dtype)


@every_version("Resize", since=11)
@settings(max_examples=15)
@given(data=st.data())
def test_resize_by_definition(version, data):
    def pick(options):
        return data.draw(st.sampled_from(list(options)))

    x = normal(*data.draw(st.lists(st.integers(1, 6), min_size=1, max_size=3)))
    attributes = {
        "mode": pick(["nearest", "linear", "cubic"]),
        "coordinate_transformation_mode": pick(list(COORDINATES)[: 5 if version >= 19 else 4]),
        "nearest_mode": pick(ROUNDINGS),
        "cubic_coeff_a": pick([-0.75, -0.5]),
        "exclude_outside": pick([0, 1]),
        **({"antialias": pick([0, 1])} if version >= 18 else {}),
    }
    if pick([True, False]):
        scales = [Fraction(pick([8, 16, 4, 2, 3, 6, 9, 12, 20]), 8) for _ in x.shape]
        operands = [NONE, f32(scales)]
    else:
        scales = [Fraction(pick([*range(1, 10), 0]), old) for old in x.shape]
        operands = [NONE, NONE, np.int64(np.multiply(scales, x.shape))]
    inputs, constant = [pick([x, symbolic(x, *"abc")]), *operands], pick([(), (1, 2, 3)])
    expected = resized(x, scales, attributes)
    check("Resize", version, inputs, expected, atol=1e-5, constant=constant, **attributes)


@every_version("Upsample")
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_upsample(version, mode):
    x, scales = normal(1, 2, 2, 3), [1.0, 1.0, 2.0, 1.5]
    meaning = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    expected = resized(x, map(Fraction, scales), {**meaning, "mode": mode})
    inputs, attributes = [symbolic(x, *"NCHW")], {"mode": mode}
    if version == 1:
        attributes = {"mode": mode.replace("lin", "bilin"), "height_scale": 2.0, "width_scale": 1.5}
    elif version == 7:
        attributes["scales"] = scales
    else:
        inputs.append(f32(scales))
    check("Upsample", version, inputs, expected, **attributes)


@pytest.mark.parametrize("constant", [(), (1,)])
def test_resize_10_rounds_up_only_where_it_shrinks(constant):
    x = np.arange(8).reshape(2, 4)
    expected = np.int64([[0, 2, 3], [0, 2, 3], [4, 6, 7]])
    check("Resize", 10, [x, f32([1.5, 0.75])], expected, constant=constant)


@every_version("Resize", since=11)
def test_tf_half_pixel_for_nn(version):
    """An axis that is not scaled is left alone, so that samples and channels never shift."""
    inputs = [np.stack([ROW, -ROW]), NONE, f32([1, 0.5])]
    attributes = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "ceil"}
    check("Resize", version, inputs, f32([[20, 40], [-20, -40]]), **attributes)


@every_version("Resize", since=11)
@pytest.mark.parametrize("constant", [(), (1, 2, 3)])
@pytest.mark.parametrize(
    ("roi", "size", "expected"),
    [([0.5, 1.5], 3, [25, 40, -1]), ([1, 0], 4, ROW[::-1]), ([0, 0.5], 1, [17.5])],
)
def test_crop(version, constant, roi, size, expected):
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "mode": "linear"}
    inputs = [symbolic(ROW, "N"), np.float16(roi), NONE, np.int64([size])]
    check(
        "Resize",
        version,
        inputs,
        f32(expected),
        extrapolation_value=-1.0,
        constant=constant,
        **attributes,
    )


def test_a_crop_shrinks_the_length_that_is_scaled():
    """onnxruntime leaves the region out of the length."""
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "mode": "linear"}
    check("Resize", 19, [ROW, f32([0, 0.5]), f32([1.5])], f32([10, 17.5, 25]), **attributes)


def test_a_position_that_is_a_whole_number_is_exact():
    """onnxruntime computes this one just short of 1, and takes the first element."""
    attributes = {"coordinate_transformation_mode": "half_pixel_symmetric", "nearest_mode": "floor"}
    check("Resize", 19, [ROW[:3], None, None, np.int64([1])], f32([20]), **attributes)


def test_a_scale_counts_even_if_the_length_stays():
    """onnxruntime copies its input."""
    attributes = {"coordinate_transformation_mode": "asymmetric", "mode": "linear"}
    check("Resize", 19, [ROW[:3], None, f32([1.25])], f32([10, 18, 26]), **attributes)
    check("Resize", 19, [ROW[:3], None, f32([1.25])], f32([10, 18, 26]), antialias=1, **attributes)


@pytest.mark.parametrize("constant", [(), (3,)])
@pytest.mark.parametrize(
    ("policy", "shape"), [("not_larger", (3, 1, 5)), ("not_smaller", (4, 1, 8))]
)
def test_aspect_ratio_rounds_halves_up(constant, policy, shape):
    inputs = [symbolic(np.ones((2, 1, 4), f32), *"HCW"), None, None, np.int64([5, 4])]
    attributes = {"axes": [-1, 0], "keep_aspect_ratio_policy": policy, "constant": constant}
    check("Resize", 18, inputs, np.ones(shape, f32), **attributes)


@pytest.mark.parametrize("constant", [(), (2,)])
@pytest.mark.parametrize(("length", "scale", "new"), [(10, 0.7, 7), (90, 1.3, 116), (0, 2, 0)])
def test_a_length_is_scaled_in_float32(constant, length, scale, new):
    inputs = [symbolic(np.ones(length, f32), "N"), None, f32([scale])]
    check("Resize", 19, inputs, np.ones(new, f32), constant=constant)


@pytest.mark.parametrize(
    ("length", "scale", "name"),
    [(17_001, 0.999, "N"), (45_259, 16000 / 22050, "N"), (1_572_869, 1.1, None)],
)
def test_a_long_axis_is_scaled_in_float32_too(length, scale, name):
    """At these lengths, the fraction that the scale stands for first gives another size."""
    inputs = [Fed(np.ones(length, f32), (name or length,)), None, f32([scale])]
    model, feeds = node_model("Resize", 19, inputs, constant=[2])
    assert ir.run(frontend.convert(model), feeds)["y0"].shape == (int(f32(length) * f32(scale)),)


def test_constant_scales_give_formulas():
    inputs = [symbolic(normal(1, 1, 2, 2), *"NCHW"), None, f32([1, 1, 2, 0.5])]
    graph = frontend.convert(node_model("Resize", 19, inputs, constant=[2])[0])
    assert str(graph.outputs["y0"].type) == "float[N, C, 2*H, W//2]"


@pytest.mark.parametrize(
    "x",
    [
        np.int64([2**63 - 1, -(2**63) + 1]),
        np.array(["a", "b"], object),
        np.array([True, False]),
        np.complex64([1j, 2]),
        f32([np.nan, np.inf]),
    ],
)
def test_nearest_copies_any_element(x):
    check("Resize", 19, [x, None, f32([2])], x.repeat(2))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64, np.uint8, np.int32])
def test_linear_dtypes(dtype):
    """Integers are truncated, as in onnxruntime."""
    expected = np.array([0, 1.75, 5.25, 7]).astype(dtype)
    check("Resize", 19, [np.array([0, 7], dtype), None, f32([2])], expected, mode="linear")


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("x", [np.uint8(255), np.int16(-32767), np.int32(1_000_001)])
def test_a_flat_patch_of_integers_stays_flat(mode, x):
    inputs = [np.full((3, 5), x), None, None, np.int64([7, 11])]
    check("Resize", 19, inputs, np.full((7, 11), x), mode=mode)


def test_cubic_overshoot_saturates():
    x, meaning = np.uint8([0, 0, 255, 255]), {"coordinate_transformation_mode": "half_pixel"}
    exact = resized(f32(x), [2], {**meaning, "mode": "cubic", "cubic_coeff_a": -0.75})
    check("Resize", 19, [x, None, f32([2])], np.uint8(exact.round().clip(0, 255)), mode="cubic")


def test_an_infinity_reaches_only_its_neighbours():
    attributes = {"coordinate_transformation_mode": "align_corners", "mode": "linear"}
    inputs = [f32([1, 3, np.inf]), None, None, np.int64([5])]
    check("Resize", 19, inputs, f32([1, 2, 3, np.inf, np.inf]), **attributes)


def test_a_scalar_stays():
    check("Resize", 10, [f32(3), NONE], f32(3))


def test_one_operand_can_tell_the_shape_of_another():
    check("Resize", 10, [Fed(ROW, None), f32([2])], ROW.repeat(2))
    check("Upsample", 9, [Fed(ROW, None), f32([2])], ROW.repeat(2))
    check("Resize", 19, [Fed(ROW, None), None, None, np.int64([8])], ROW.repeat(2))
    for shape in (("K",), None):
        check("Resize", 19, [ROW, None, Fed(f32([2]), shape)], ROW.repeat(2))
        check("Resize", 19, [ROW, None, None, Fed(np.int64([8]), shape)], ROW.repeat(2))


def test_an_unused_operand_may_be_fed_empty():
    check("Resize", 11, [ROW, NONE, Fed(NONE, ("K",)), np.int64([2])], f32([10, 30]))


@pytest.mark.parametrize(
    ("x", "operands", "message"),
    [
        (ROW, [f32([0])], "must be positive"),
        (ROW, [f32([np.nan])], "must be positive"),
        (ROW, [None, np.int64([-1])], "cannot be negative"),
        (NONE, [None, np.int64([2])], "empty axis"),
    ],
)
def test_bad_targets(x, operands, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run("Resize", 19, [x, None, *operands], constant=[2, 3])
    with pytest.raises(ir.EvaluationError, match=message):
        run("Resize", 19, [x, None, *operands])


@pytest.mark.parametrize(
    ("operands", "attributes", "message"),
    [
        ([], {}, "must be given"),
        ([f32([2]), np.int64([8])], {}, "only one of"),
        ([f32([2, 2])], {}, "scales has shape"),
        ([f32([2])], {"axes": [1]}, "out of range"),
        ([f32([2])], {"coordinate_transformation_mode": "tf_crop_and_resize"}, "'roi'"),
    ],
)
def test_bad_nodes(operands, attributes, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run("Resize", 19, [ROW, None, *operands], **attributes)
