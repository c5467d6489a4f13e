import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import frontend
import ir
from tests.support import Fed, check, every_version, node_model, onnxruntime_outputs, run
from tests.support.samples import normal, symbolic

f32 = np.float32
RAMP = np.arange(16, dtype=f32).reshape(1, 1, 4, 4)
GENERATORS = st.integers(0, 1000).map(np.random.default_rng)
COUNTS = st.sampled_from([3, 1, 6, 0])


def oracle(operator, version, inputs, **attributes):
    return tuple(onnxruntime_outputs(*node_model(operator, version, inputs, **attributes)))


@every_version("RoiAlign")
@settings(max_examples=8)
@given(GENERATORS, COUNTS, st.sampled_from(["avg", "max"]), st.integers(0, 2), st.booleans())
def test_roi_align_agrees_with_onnxruntime(version, rng, count, mode, samples, shifted):
    x, starts = normal(2, 2, *rng.integers(1, 6, 2)), rng.integers(-12, 20, (count, 2))
    boxes = f32(np.hstack([starts, starts + rng.integers(0, 30, (count, 2))]) / 4)
    images = rng.integers(0, 2, count)
    attributes = {"mode": mode, "sampling_ratio": samples, "spatial_scale": 0.5}
    attributes |= {"output_height": 2, "output_width": 4}
    if version >= 16 and not shifted:
        attributes["coordinate_transformation_mode"] = "output_half_pixel"
    expected = oracle("RoiAlign", min(version, 16), [x, boxes, images], **attributes)
    inputs = [symbolic(x, *"NCHW"), symbolic(boxes, "R"), symbolic(images, "R")]
    check("RoiAlign", version, inputs, expected, atol=1e-5, **attributes)


@every_version("RoiAlign")
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_roi_align_shifts_its_boxes_from_version_16(version, dtype):
    """On a ramp, the mean of a box is the value in its middle."""
    inputs = [dtype(RAMP), dtype([[1, 1, 3, 2]]), np.int64([0])]
    check("RoiAlign", version, inputs, dtype([[[[8 if version == 10 else 5.5]]]]))


@pytest.mark.parametrize("image", [-1, 1])
def test_a_batch_index_out_of_range(image):
    with pytest.raises(ir.EvaluationError, match="batch index"):
        run("RoiAlign", 22, [RAMP, f32([[0, 0, 1, 1]]), np.int64([image])])
    with pytest.raises(ir.EvaluationError, match="batch index"):
        run("MaxRoiPool", 22, [RAMP, f32([[image, 0, 0, 1, 1]])], pooled_shape=[1, 1])


@settings(max_examples=12)
@given(GENERATORS, COUNTS.filter(bool), st.sampled_from([1.0, 0.5]))
def test_max_roi_pool_agrees_with_onnxruntime(rng, count, scale):
    x = normal(2, 2, *rng.integers(1, 7, 2))
    rois = f32(np.hstack([rng.integers(0, 2, (count, 1)), rng.integers(-5, 16, (count, 4)) / 2]))
    attributes = {"pooled_shape": rng.integers(1, 4, 2).tolist(), "spatial_scale": scale}
    expected = oracle("MaxRoiPool", 21, [x, rois], **attributes)
    check("MaxRoiPool", 21, [symbolic(x, *"NCHW"), symbolic(rois, "R")], expected, **attributes)


@every_version("MaxRoiPool")
@pytest.mark.parametrize("count", [0, 2])
def test_max_roi_pool_gives_zero_outside(version, count):
    dtype = np.float16 if version == 1 else ml_dtypes.bfloat16
    rois, expected = f32([[0, 0, 0, 3, 1], [0, 2.5, 3, 6, 3]]), f32([[[[-11, -9]]], [[[-1, 0]]]])
    inputs = [(RAMP - 16).astype(dtype), rois[:count].astype(dtype)]
    check("MaxRoiPool", version, inputs, expected[:count].astype(dtype), pooled_shape=[1, 2])


@every_version("NonMaxSuppression")
@settings(max_examples=15)
@given(GENERATORS, COUNTS, st.integers(0, 1), st.integers(1, 3))
def test_suppression_agrees_with_onnxruntime(version, rng, count, centered, operands):
    """Small whole numbers make ties of scores and of overlaps, flipped boxes and empty ones."""
    boxes, scores = f32(rng.integers(0, 4, (2, count, 4))), f32(rng.integers(-1, 3, (2, 2, count)))
    limits = [np.int64([rng.choice([2, 2**31, 0])]), f32(rng.integers(0, 5) / 4), f32([0])][
        :operands
    ]
    expected = oracle(
        "NonMaxSuppression", version, [boxes, scores, *limits], center_point_box=centered
    )
    inputs = [symbolic(boxes, "N", "B"), symbolic(scores, "N", "C", "B"), *limits]
    check("NonMaxSuppression", version, inputs, expected, center_point_box=centered)


BOXES = f32([[[0, 0, 1, 1], [0, 0, 1, 2], [5, 5, 6, 6]]])


@pytest.mark.parametrize(
    ("scores", "limits", "chosen"),
    [
        ([1, 2, 3], [], []),
        ([1, 2, 3], [-1], []),
        ([1, 2, 3], [2**63 - 1], [2, 1]),
        ([1, 2, 3], [9, 0.5], [2, 1, 0]),
        ([1, 2, 3], [9, 0.5, 2], [2]),
        ([-np.inf, np.nan, np.inf], [9], [2, 0]),
    ],
)
def test_suppression_at_its_limits(scores, limits, chosen):
    inputs = [BOXES, f32([[scores]]), *map(np.int64, limits[:1]), *map(f32, limits[1:])]
    expected = np.int64([[0, 0, box] for box in chosen]).reshape(-1, 3)
    check("NonMaxSuppression", 11, inputs, expected)


def test_operands_of_unknown_rank():
    x, boxes, scores = (Fed(array, None) for array in (RAMP, BOXES, f32([[[1, 2, 3]]])))
    check("RoiAlign", 22, [x, Fed(f32([[1, 1, 3, 2]]), None), Fed([0], None)], f32([[[[5.5]]]]))
    check(
        "MaxRoiPool",
        22,
        [x, Fed(f32([[0, 0, 0, 1, 1]]), None)],
        f32([[[[5]]]]),
        pooled_shape=[1, 1],
    )
    check("NonMaxSuppression", 11, [boxes, scores, Fed(1, None)], np.int64([[0, 0, 2]]))


def test_suppression_refuses_bad_operands():
    with pytest.raises(ir.EvaluationError, match="from 0 to 1"):
        run("NonMaxSuppression", 11, [BOXES, normal(1, 1, 3), np.int64(1), f32(2)])
    with pytest.raises(frontend.InvalidModelError, match="boxes"):
        run("NonMaxSuppression", 11, [BOXES, normal(1, 1, 2)])
