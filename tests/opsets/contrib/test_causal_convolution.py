import numpy as np
import pytest

import frontend
from tests.support.contrib import agree, opinion, run_contrib
from tests.support.samples import normal, symbolic

OPERATOR, W, BIAS = "CausalConvWithState", normal(6, 1, 3), normal(6)


@pytest.mark.parametrize("length", [1, 5])
@pytest.mark.parametrize("has_past", [False, True])
@pytest.mark.parametrize("features", [None, (6,), (2, 3)])
def test_layouts(length, has_past, features):
    if features:
        x, past = symbolic(normal(2, length, *features), "n", "t"), normal(2, 4, *features)
    else:
        x, past = symbolic(normal(2, 6, length), "n", None, "t"), normal(2, 6, 4)
    inputs = [x, W, BIAS, symbolic(past, "n")] if has_past else [x, W]
    options = {"dilation": 2, "activation": "silu" if has_past else None}
    agree(OPERATOR, inputs, outputs=2, channels_last=int(bool(features)), **options)


@pytest.mark.parametrize("length", [2, 5])
def test_a_window_holds_the_state_after_each_prefix(length):
    """onnxruntime has this form, and the next, only on GPUs."""
    x, past = normal(2, 6, length), normal(3, 2, 6, 2)
    runs = [
        opinion(OPERATOR, [x[..., :n], W, BIAS, past[-1]], outputs=2) for n in range(1, length + 1)
    ]
    states = [np.zeros_like(past[0])] * 3 + [state for _, state in runs]
    inputs, expected = (
        [symbolic(x, None, None, "t"), W, BIAS, past],
        [runs[-1][0], np.stack(states[-3:])],
    )
    agree(OPERATOR, inputs, expected=expected, outputs=2, state_window=3)


def test_chosen_channels_a_longer_state_and_captured_rows():
    wide, past = normal(2, 3, 9), normal(2, 6, 5)
    x = wide[..., 1:7].swapaxes(1, 2)
    y, _ = opinion(OPERATOR, [x, W, BIAS, past[..., 3:]], outputs=2)
    rows = np.pad(wide[..., 1:7], [(0, 0), (0, 1), (0, 0)])
    expected = [y.swapaxes(1, 2), np.concatenate([past, x], 2)[..., -5:], rows]
    options = {"channels_last": 1, "state_channels_last": 0, "state_length": 5, "outputs": 3}
    options |= {"input_channel_offset": 1, "input_channels": 6, "state_update_capacity": 4}
    agree(OPERATOR, [symbolic(wide, "n", "t"), W, BIAS, past], expected=expected, **options)


def test_more_spatial_axes_are_refused():
    with pytest.raises(frontend.UnsupportedError, match="ndim"):
        run_contrib(OPERATOR, [normal(1, 6, 3, 3), normal(6, 1, 3, 3)], ndim=2)
