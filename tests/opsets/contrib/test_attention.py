import numpy as np
import pytest

import frontend
from tests.support.contrib import agree, integers, opinion, run_contrib
from tests.support.samples import normal, symbolic

X, WEIGHTS, BIAS = normal(2, 3, 6), normal(6, 24) / 2, normal(24)
PAST = normal(2, 2, 2, 2, 4)
Q, K, V = normal(3, 2, 3, 8)
RAW = np.int32([[1, 1, 0, 1, 1], [1, 1, 1, 0, 0]])
SQUARE = np.int32(normal(2, 5, 5) > -0.5) | np.eye(5, dtype=np.int32)[0]
MASKS = {
    "none": None,
    "ends": np.int32([5, 3]),
    "ends and starts": np.int32([5, 4, 1, 2]),
    "raw": RAW,
    "for each query": SQUARE[:, 2:],
}


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_attention(mask, unidirectional):
    inputs = [symbolic(X, "n", "s"), WEIGHTS, BIAS, mask, symbolic(PAST, None, "n", None, "past")]
    options = {"num_heads": 2, "unidirectional": unidirectional, "outputs": 2}
    graph = agree("Attention", inputs, **options)
    if mask is None or mask.ndim == 1:  # a column for each key would fix their number
        assert str(graph.outputs["y1"].type) == "float[2, n, 2, past + s, 4]"


@pytest.mark.parametrize("mask", [[3, 2], [3, 2, 1, 0]])
def test_a_mask_of_unknown_length(mask):
    inputs = [symbolic(X, "n"), WEIGHTS, BIAS, symbolic(np.int32(mask), "length")]
    agree("Attention", inputs, num_heads=2)


def test_attention_with_its_attributes():
    options = {"qkv_hidden_sizes": [6, 6, 12], "scale": 0.2, "mask_filter_value": -2.0}
    inputs = [X, WEIGHTS, BIAS, RAW[:, 2:], None, normal(1, 3, 3, 3)]
    agree("Attention", inputs, num_heads=3, **options)


def test_a_square_mask_for_the_longest_sequence():
    """onnxruntime has this form only on GPUs."""
    options = {"num_heads": 2, "outputs": 2}
    expected = opinion("Attention", [X, WEIGHTS, BIAS, SQUARE[:, 2:], PAST], **options)
    mask = np.pad(SQUARE[:, None], [(0, 0), (0, 0), (0, 2), (0, 2)])
    agree("Attention", [X, WEIGHTS, BIAS, mask, PAST], expected=expected, **options)


def with_room(cache, rows):
    return np.pad(cache, [(0, 0)] * (cache.ndim - 2) + [(0, rows), (0, 0)], constant_values=9)


def test_a_shared_buffer_matches_a_growing_cache():
    options = {"num_heads": 2, "unidirectional": 1, "outputs": 2}
    y, present = opinion("Attention", [X, WEIGHTS, BIAS, None, PAST], **options)
    inputs = [X, WEIGHTS, BIAS, None, with_room(PAST, 4), None, np.int32(2)]
    expected = y, with_room(present, 1)
    agree("Attention", inputs, expected=expected, past_present_share_buffer=1, **options)
    options["outputs"] = 3
    y, *present = opinion("MultiHeadAttention", [Q, K, V, None, None, None, *PAST], **options)
    inputs = [Q, K, V, None, None, None, *with_room(PAST, 4), np.int32([2])]
    agree("MultiHeadAttention", inputs, expected=[y, *with_room(np.stack(present), 1)], **options)


@pytest.mark.parametrize("scale", [np.float32(0.02), np.abs(normal(24)) / 50])
def test_quantized_attention(scale):
    x, weights, zero = integers(2, 3, 6), integers(6, 24, dtype=np.int8), np.int8(scale > 0.01)
    inputs = [x, weights, BIAS, np.float32(0.01), scale, np.int32([5, 4]), np.uint8(120), zero]
    agree("QAttention", [*inputs, PAST], num_heads=2, unidirectional=1, outputs=2)


@pytest.mark.parametrize(
    "mask", [None, MASKS["ends"], RAW, SQUARE[:, 2:], np.int32([5, 3, 0, 3, 6, 0, 5, 10])]
)
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention(mask, unidirectional):
    inputs = [symbolic(Q, "n", "s"), K, V, BIAS, mask, normal(2, 1, 3, 5), *PAST]
    agree("MultiHeadAttention", inputs, num_heads=2, unidirectional=unidirectional, outputs=3)


@pytest.mark.parametrize("queries", [1, 2, 3])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_cross_attention(queries, unidirectional):
    options = {"num_heads": 2, "unidirectional": unidirectional}
    agree("MultiHeadAttention", [Q[:, :queries], K, normal(2, 3, 12)], scale=0.7, **options)
    agree("MultiHeadAttention", [Q[:, :queries], *normal(2, 2, 2, 5, 4), BIAS], **options)


def test_beams_read_each_past_token_from_its_own_buffer():
    beams = np.int32(normal(2, 2, 6) > 0)
    new, buffers = normal(3, 4, 1, 8), normal(2, 4, 2, 6, 4)
    inputs = [*new, None, None, None, *buffers, np.int32([3]), beams]
    agree("MultiHeadAttention", inputs, num_heads=2, unidirectional=1, outputs=3)


def test_a_mask_of_one_column_and_a_buffer_with_no_past():
    inputs = [X, WEIGHTS, BIAS, np.int32([[0], [1]])]
    agree("Attention", inputs, num_heads=2, past_present_share_buffer=1)


def test_the_scores():
    inputs = [Q, K, V, BIAS, RAW, normal(2, 1, 3, 5), *PAST]
    agree("MultiHeadAttention", inputs, num_heads=2, outputs=4, declared=np.float32)


def test_packed_inputs_match_separate_ones():
    expected = opinion("MultiHeadAttention", [Q, K, V], num_heads=2)
    packed = np.stack([x.reshape(2, 3, 2, 4) for x in (Q, K, V)], 3)
    agree("MultiHeadAttention", [packed], expected=expected, num_heads=2)
    agree("MultiHeadAttention", [Q, packed[:, :, :, 1:]], expected=expected, num_heads=2)


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "error"),
    [
        ("Attention", [X, WEIGHTS], {"do_rotary": 1}, frontend.UnsupportedError),
        ("Attention", [X, WEIGHTS[:, 1:]], {}, frontend.InvalidModelError),
        ("Attention", [X, WEIGHTS, BIAS, np.int32([1, 1, 1])], {}, frontend.InvalidModelError),
        ("MultiHeadAttention", [Q, K], {}, frontend.InvalidModelError),
    ],
)
def test_refusals(operator, inputs, options, error):
    with pytest.raises(error, match="'tested'"):
        run_contrib(operator, inputs, num_heads=2, **options)
