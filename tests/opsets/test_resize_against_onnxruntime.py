"""Random Resize nodes, held to onnxruntime. Where it strays from the spec, see test_resize.py."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support import Fed, check_model, every_version, node_model, onnxruntime_outputs

SCALES = [0.25, 1 / 3, 0.5, 0.6, 0.7, 0.75, 1.0, 1.25, 1.3, 1.5, 2.0, 2.4, 3.0]
TRANSFORMATIONS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
NEAREST_MODES = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@st.composite
def layouts(draw, mode):
    """A shape, and the axes that onnxruntime can resize in that mode."""
    rank = draw(
        st.sampled_from({"nearest": [1, 2, 3, 4, 5], "linear": [2, 3, 4, 5]}.get(mode, [2, 4]))
    )
    fixed = 2 if rank > 3 else 0
    shape = [draw(st.sampled_from([2, 1, 3, 0] if i < fixed else range(1, 8))) for i in range(rank)]
    return shape, list(range(fixed, rank))


@st.composite
def attribute_sets(draw, version, mode):
    extra = {11: ["tf_half_pixel_for_nn"], 19: ["half_pixel_symmetric"]}.get(version, [])
    if version == 19 and mode == "nearest":
        extra = []  # onnxruntime's symmetric positions can fall just short of a whole number
    options = {
        "coordinate_transformation_mode": TRANSFORMATIONS + extra,
        "nearest_mode": NEAREST_MODES,
        "cubic_coeff_a": [-0.75, -0.5],
    }
    if version >= 18 and mode != "nearest":
        options["antialias"] = [0, 1]
    if mode == "cubic":
        options["exclude_outside"] = [0, 1]
    return {name: draw(st.sampled_from(values)) for name, values in options.items()}


def compare(draw, operator, version, shape, operands, **attributes):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    data = Fed(x, tuple("abcde"[: x.ndim])) if draw(st.booleans()) else x
    constant = range(1, 4) if draw(st.booleans()) else ()
    model, feeds = node_model(operator, version, [data, *operands], constant=constant, **attributes)
    (expected,) = onnxruntime_outputs(model, feeds)
    # onnxruntime copies its input whenever the shape stays, whatever the scales.
    assume(expected.shape != x.shape)
    if attributes.get("antialias"):  # and here, each axis whose length stays
        assume(all(np.not_equal(x.shape, expected.shape)[2 if x.ndim > 3 else 0 :]))
    check_model(model, feeds, [expected], atol=2e-5)


@every_version("Resize", since=11)
@settings(max_examples=20)
@given(data=st.data())
def test_resize(version, data):
    draw = data.draw
    mode = draw(st.sampled_from(["nearest", "linear", "cubic"]))
    (shape, axes), attributes = draw(layouts(mode)), draw(attribute_sets(version, mode))
    by_scales = draw(st.booleans())
    targets = [1] * len(shape) if by_scales else list(shape)
    for axis in axes:
        targets[axis] = draw(st.sampled_from(SCALES) if by_scales else st.integers(1, 12))
    if version >= 18 and draw(st.booleans()):
        attributes["axes"] = draw(st.permutations(axes))
        targets = [targets[axis] for axis in attributes["axes"]]
        if not by_scales:
            policies = st.sampled_from(["stretch", "not_larger", "not_smaller"])
            attributes["keep_aspect_ratio_policy"] = draw(policies)
    absent = np.float32([]) if version == 11 else None
    operands = [absent, np.float32(targets)] if by_scales else [absent, absent, np.int64(targets)]
    compare(draw, "Resize", version, shape, operands, mode=mode, **attributes)


@settings(max_examples=20)
@given(data=st.data(), mode=st.sampled_from(["nearest", "linear"]), upsample=st.booleans())
def test_resize_10_and_upsample(data, mode, upsample):
    shape, axes = data.draw(layouts(mode))
    allowed = st.sampled_from([scale for scale in SCALES if scale >= 1 or not upsample])
    scales = np.float32([data.draw(allowed) if axis in axes else 1 for axis in range(len(shape))])
    operator = ("Upsample", 9) if upsample else ("Resize", 10)
    compare(data.draw, *operator, shape, [scales], mode=mode)
