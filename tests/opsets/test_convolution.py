import ml_dtypes
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import frontend
import ir
from ir.ops import conv as kernels
from tests.support import (
    Fed,
    assert_close,
    check,
    every_version,
    from_text,
    node_model,
    onnxruntime_outputs,
    run,
)
from tests.support.windows import geometry, noise, placements, symbolic, windows

BATCHES = st.sampled_from([1, 2, 2, 0])
CHANNELS = st.tuples(st.integers(1, 3), st.integers(1, 2), st.integers(1, 2))


def convolved(x, w, bias=None, **attributes):
    counts, found = windows(x.shape[2:], w.shape[2:], attributes)
    y = np.zeros((len(x), len(w), *counts), x.dtype)
    depth, per_group = w.shape[1], len(w) // attributes.get("group", 1)
    for m in range(len(w)):
        channels = x[:, m // per_group * depth :][:, :depth]
        for window, (taps, _) in found.items():
            for tap, place in taps.items():
                y[:, m, *window] += (channels[:, :, *place] * w[m, :, *tap]).sum(1, y.dtype)
        y[:, m] += 0 if bias is None else bias[m]
    return y


def transposed_cuts(x, w, version, attributes):
    """For each axis, how much is cut from the start, and the length that is left."""
    rank, mode = x.ndim - 2, attributes.get("auto_pad", "NOTSET")
    extras, wanted = attributes.get("output_padding", [0] * rank), attributes.get("output_shape")
    extra_last = (mode == "SAME_UPPER") != (version == 1 and wanted is not None)
    for i, (stride, dilation, before, after) in enumerate(
        zip(*geometry(attributes, rank), strict=True)
    ):
        full = stride * (x.shape[2 + i] - 1) + extras[i] + (w.shape[2 + i] - 1) * dilation + 1
        if wanted is None and "SAME" not in mode:
            yield before, full - before - after
        else:
            length = x.shape[2 + i] * stride if wanted is None else wanted[i]
            total = max(full - length, 0)
            yield total // 2 if extra_last else total - total // 2, length


def spread(x, w, bias=None, version=22, **attributes):
    before, lengths = zip(*transposed_cuts(x, w, version, attributes), strict=True)
    strides, dilations, *_ = geometry(attributes, x.ndim - 2)
    groups, width = attributes.get("group", 1), w.shape[1]
    y = np.zeros((len(x), groups * width, *lengths), x.dtype)
    for source in np.ndindex(*x.shape[2:]):
        for tap in np.ndindex(*w.shape[2:]):
            place = np.multiply(source, strides) + np.multiply(tap, dilations) - before
            if (place >= 0).all() and (place < lengths).all():
                for c in range(len(w)):
                    first = c // (len(w) // groups) * width
                    y[:, first : first + width, *place] += x[:, c, *source, None] * w[c, :, *tap]
    return y if bias is None else y + bias.reshape(-1, *[1] * len(lengths))


def assert_onnxruntime_gives(expected, operator, version, inputs, **attributes):
    model, feeds = node_model(operator, max(version, 7), inputs, **attributes)
    assert_close(onnxruntime_outputs(model, feeds), [expected])


@every_version("Conv")
@settings(max_examples=20)
@given(placements(), BATCHES, CHANNELS, st.booleans())
def test_conv_agrees_with_the_definition_and_onnxruntime(version, placed, batch, channels, biased):
    (lengths, sizes, attributes), (groups, depth, width) = placed, channels
    attributes = {**attributes, "group": groups}
    x, w = noise(batch, groups * depth, *lengths), noise(groups * width, depth, *sizes)
    rest = [w, noise(len(w))] if biased else [w]
    expected = convolved(x, *rest, **attributes)
    if not all(expected.shape[2:]):
        with pytest.raises(ir.InputError, match="must fit"):
            run("Conv", version, [symbolic(x), *rest], **attributes)
        return
    check("Conv", version, [x, *rest], expected, **attributes)
    check("Conv", version, [symbolic(x), *rest], expected, constant=[1], **attributes)
    dilated_same = "dilations" in attributes and "SAME" in attributes["auto_pad"]
    sparse_same = (
        "SAME" in attributes["auto_pad"] and max(np.subtract(attributes["strides"], sizes)) > 1
    )
    if all(lengths) and not dilated_same and not sparse_same:  # it refuses, or pads negatively
        assert_onnxruntime_gives(expected, "Conv", version, [x, *rest], **attributes)


@every_version("ConvTranspose")
@settings(max_examples=20)
@given(placements(most_padding=1), BATCHES, CHANNELS, st.data())
def test_conv_transpose_agrees_with_the_definition_and_onnxruntime(
    version, placed, batch, channels, data
):
    (lengths, sizes, attributes), (groups, depth, width) = placed, channels
    extras = [data.draw(st.integers(0, stride - 1)) for stride in attributes["strides"]]
    attributes = {**attributes, "group": groups, "output_padding": extras}
    x = noise(batch, groups * depth, *(min(length, 4) for length in lengths))
    rest = [noise(groups * depth, width, *sizes), noise(groups * width)]
    natural = [length for _, length in transposed_cuts(x, rest[0], version, attributes)]
    assume(min(natural) >= 0)
    if data.draw(st.booleans()):
        attributes["output_shape"] = [max(1, n + data.draw(st.integers(-3, 1))) for n in natural]
    expected = spread(x, *rest, version, **attributes)
    for declared in (x, symbolic(x)):
        check("ConvTranspose", version, [declared, *rest], expected, **attributes)
    if onnxruntime_follows_the_spec(x, rest[0], expected, version, attributes):
        assert_onnxruntime_gives(expected, "ConvTranspose", version, [x, *rest], **attributes)


def onnxruntime_follows_the_spec(x, w, y, version, attributes):
    """Each exception has a test of its own below, or is a node that onnxruntime refuses."""
    unpadded = {
        name: attributes[name]
        for name in attributes.keys() & {"strides", "dilations", "output_padding"}
    }
    full = [length for _, length in transposed_cuts(x, w, version, unpadded)]
    grows = any(np.greater(y.shape[2:], full))
    reversed_equations = version == 1 and "output_shape" in attributes
    return all(x.shape[2:]) and all(y.shape[2:]) and not grows and not reversed_equations


ROW, TAPS = np.float32([[[1, 2, 3]]]), np.float32([[[1, 10, 100]]])


@every_version("ConvTranspose")
def test_output_shape_cuts_the_other_end_in_version_1(version):
    """onnxruntime applies the later equations to every version."""
    expected = [1, 12, 123, 230] if version == 1 else [12, 123, 230, 300]
    check("ConvTranspose", version, [ROW, TAPS], np.float32([[expected]]), output_shape=[4])


def test_same_padding_gives_length_times_stride_with_a_short_kernel():
    """onnxruntime stops at the last element that is written."""
    inputs, expected = [ROW, TAPS[..., :1], np.float32([5])], np.float32([[[6, 5, 7, 5, 8, 5]]])
    check("ConvTranspose", 22, inputs, expected, strides=[2], auto_pad="SAME_UPPER")


def test_output_shape_may_name_the_batch_and_channels():
    check("ConvTranspose", 22, [ROW, TAPS], np.float32([[[12, 123, 230]]]), output_shape=[1, 1, 3])


@pytest.mark.parametrize(
    ("operator", "attributes", "length", "ops"),
    [
        ("Conv", {"pads": [1, 1]}, "H", 1),
        ("Conv", {"auto_pad": "SAME_LOWER", "dilations": [3]}, "H", 1),
        ("Conv", {"pads": [1, 1], "strides": [2]}, "(H + 1)//2", 1),
        ("Conv", {"auto_pad": "SAME_UPPER", "strides": [2]}, "(H + 1)//2", None),
        ("Conv", {"auto_pad": "SAME_LOWER", "strides": [4]}, "(H + 3)//4", None),
        ("ConvTranspose", {"auto_pad": "SAME_UPPER", "strides": [2]}, "2*H", 1),
        ("ConvTranspose", {"output_shape": [7], "strides": [2]}, "7", None),
    ],
)
def test_lengths_are_plain_formulas(operator, attributes, length, ops):
    model, _ = node_model(operator, 22, [symbolic(ROW, False), TAPS], constant=[1], **attributes)
    graph = frontend.convert(model)
    assert str(graph.outputs["y0"].type) == f"float[N, 1, {length}]"
    assert list(map(str, graph.constraints)) == (["1 <= H"] if operator == "Conv" else [])
    assert ops in (None, sum(bool(node.inputs) for node in graph.nodes))


@pytest.mark.parametrize(("operator", "worked"), [("Conv", convolved), ("ConvTranspose", spread)])
class TestBothDirections:
    @pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
    def test_dtypes_round_once(self, operator, worked, dtype):
        x, w = np.ones((1, 3000, 2)), np.ones((1, 3000, 1) if operator == "Conv" else (3000, 1, 1))
        inputs = [array.astype(dtype) for array in (x, w, np.ones(1))]
        check(operator, 22, inputs, np.full((1, 1, 2), 3001.0).astype(dtype), rtol=0)

    @pytest.mark.parametrize("shape", [("M", "K", "A", "B"), None])
    @pytest.mark.parametrize("mode", ["VALID", "SAME_LOWER"])
    def test_weights_of_unknown_shape(self, operator, worked, shape, mode):
        x, w, attributes = (
            noise(2, 2, 5, 6),
            noise(2, 2, 3, 2),
            {"strides": [2, 1], "auto_pad": mode},
        )
        expected = worked(x, w, **attributes)
        check(operator, 22, [symbolic(x), Fed(w, shape)], expected, **attributes)
        check(
            operator,
            22,
            [Fed(x, shape and None), Fed(w, shape)],
            expected,
            kernel_shape=[3, 2],
            **attributes,
        )

    @pytest.mark.parametrize("groups", [1, 2])
    def test_nan_and_infinity_reach_only_their_own_windows(self, operator, worked, groups):
        x, w = noise(1, 2, 9), noise(2, 2 // groups, 2)
        x[0, 0, 1], x[0, 1, 6], w[1, 0, 1] = np.nan, np.inf, -np.inf
        with np.errstate(invalid="ignore"):
            expected = worked(x, w, strides=[3], group=groups)
        check(operator, 22, [x, w], expected, strides=[3], group=groups)

    @pytest.mark.parametrize("capacity", [1, 40, 300, 2000])
    @pytest.mark.parametrize("groups", [1, 2, 4])
    @pytest.mark.parametrize("rank", [1, 2])
    def test_work_in_blocks(self, operator, worked, monkeypatch, capacity, groups, rank):
        monkeypatch.setattr(kernels, "_SCRATCH", capacity)
        monkeypatch.setattr(kernels, "_CACHED", capacity)
        x, w = noise(3, 4, *[5, 6][:rank]), noise(4, 4 // groups, *[2, 3][:rank])
        attributes = {"group": groups, "pads": [1, 0] * rank}
        assert_close(run(operator, 22, [x, w], **attributes), [worked(x, w, **attributes)])

    def test_no_input_channels_leave_the_bias(self, operator, worked):
        w = noise(2, 0, 1) if operator == "Conv" else noise(0, 2, 1)
        check(operator, 22, [noise(1, 0, 2), w, np.float32([3, 4])], np.float32([[[3, 3], [4, 4]]]))

    @pytest.mark.parametrize(
        ("attributes", "message"),
        [
            ({"strides": [0]}, "'strides'"),
            ({"dilations": [1, 1]}, "'dilations'"),
            ({"pads": [-1, 0]}, "'pads'"),
            ({"pads": [1, 1], "auto_pad": "VALID"}, "cannot be used with auto_pad"),
            ({"auto_pad": "SAME"}, "'auto_pad'"),
            ({"group": 0}, "'group'"),
            ({"group": 2}, "2 groups"),
            ({"kernel_shape": [2]}, "kernel"),
            ({"kernel_shape": [3, 3]}, "rank 4"),
        ],
    )
    def test_bad_attributes(self, operator, worked, attributes, message):
        with pytest.raises(frontend.InvalidModelError, match=message):
            run(operator, 22, [ROW, TAPS], **attributes)

    def test_operands_that_do_not_match(self, operator, worked):
        with pytest.raises(frontend.InvalidModelError, match="channels"):
            run(operator, 22, [noise(1, 2, 3), TAPS])
        with pytest.raises(frontend.InvalidModelError, match="bias"):
            run(operator, 22, [ROW, TAPS, noise(2)])


def test_an_input_shorter_than_the_kernel():
    with pytest.raises(frontend.InvalidModelError, match="must fit"):
        run("Conv", 22, [noise(1, 1, 1), TAPS])
    with pytest.raises(ir.InputError, match="must fit"):
        run("Conv", 22, [symbolic(noise(1, 1, 1)), TAPS])


@every_version("ConvInteger")
@pytest.mark.parametrize("dtypes", [(np.uint8, np.int8), (np.int8, np.uint8)])
@pytest.mark.parametrize("w_zero", [None, 3, [3], [1, 2, 3, 120]])
def test_conv_integer_pads_with_the_zero_point(version, dtypes, w_zero):
    x, w = noise(2, 4, 4, 5, dtype=dtypes[0]), noise(4, 2, 2, 3, dtype=dtypes[1])
    attributes = {"group": 2, "strides": [1, 2], "auto_pad": "SAME_LOWER"}
    centred = w - np.int32(w_zero or 0).reshape(-1, 1, 1, 1)
    expected = convolved(x.astype(np.int32) - 7, centred, **attributes)
    zeros = [dtypes[0](7), w_zero and np.array(w_zero, dtypes[1])]
    check("ConvInteger", version, [symbolic(x), w, *zeros], expected, **attributes)


@pytest.mark.parametrize("depth", [257, 259, 40_001])
def test_conv_integer_is_exact_past_float_precision_and_wraps(depth):
    x = np.full((1, depth, 1), 255, np.uint8)
    check("ConvInteger", 10, [x, x], np.int64([[[255 * 255 * depth]]]).astype(np.int32))


def causal(x, w, bias, past, dilation):
    whole = np.concatenate([past, x], 2)
    y = convolved(whole, w, bias, group=len(w), dilations=[dilation])
    return y, whole[:, :, x.shape[2] :]


@every_version("CausalConvWithState")
@pytest.mark.parametrize(("length", "size"), [(5, 3), (1, 4), (0, 2), (3, 1)])
@pytest.mark.parametrize("named", [False, True])
def test_causal_conv(version, length, size, named):
    attributes = {"dilation": 2} if version >= 29 else {}
    dilation = attributes.get("dilation", 1)
    x, w, bias = noise(2, 3, length), noise(3, 1, size), noise(3)
    past = noise(2, 3, (size - 1) * dilation)
    inputs = [symbolic(x), Fed(w, ("C", 1, "K"))] if named else [x, w]
    check(
        "CausalConvWithState", version, inputs, causal(x, w, None, 0 * past, dilation), **attributes
    )
    y, present = causal(x, w, bias, past, dilation)
    inputs += [Fed(bias, ("C",)), Fed(past, ("N", "C", "P"))] if named else [bias, past]
    expected = y / (1 + np.exp(-y)), present
    check("CausalConvWithState", version, inputs, expected, activation="silu", **attributes)


def test_causal_conv_refuses_a_state_of_the_wrong_length():
    with pytest.raises(frontend.InvalidModelError, match="past_state"):
        run("CausalConvWithState", 29, [ROW, TAPS, None, noise(1, 1, 2)], outputs=2, dilation=2)


def test_a_broadcast_filter_gives_identical_channels():
    model = from_text("""g (float[1, 512, 13, 13] x) => (y) {
        shape = Constant <value_ints = [1000, 512, 1, 1]> ()
        w = ConstantOfShape <value = float[1] {0.02}> (shape)
        y = Conv (x, w) }""")
    x = np.random.default_rng(0).random((1, 512, 13, 13), np.float32)
    y = ir.run(frontend.convert(model), {"x": x})["y"]
    np.testing.assert_allclose(y[:, 0], 0.02 * x.sum(1, np.float64), rtol=1e-5)
    np.testing.assert_array_equal(y, np.repeat(y[:, :1], 1000, axis=1))
