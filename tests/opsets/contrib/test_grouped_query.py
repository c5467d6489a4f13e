import ml_dtypes
import numpy as np
import onnx
import pytest

import frontend
import ir
from tests.support import from_text, onnxruntime_outputs, run_typed
from tests.support.contrib import DOMAIN, agree, integers, opinion, run_contrib
from tests.support.samples import normal, symbolic

OPERATOR = "GroupQueryAttention"
HEADS = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
ANGLES = np.float32(np.outer(np.arange(32), 0.5 ** np.arange(8)))
TABLES = {7: np.cos(ANGLES), 8: np.sin(ANGLES)}


def inputs(lengths, count, cached, more=None):
    """``count`` new tokens, after which the samples have these lengths. ``more`` is by position."""
    batch = len(lengths)
    past = [None, None] if cached is None else normal(2, batch, 2, cached, 16)
    new = normal(batch, count, 64), *normal(2, batch, count, 32)
    given = dict(enumerate([*new, *past, np.int32(lengths) - 1, np.int32(max(lengths))]))
    given |= more or {}
    return [given.get(position) for position in range(max(given) + 1)]


STEPS = {
    "a prompt": ([4, 4], 4, None),
    "a prompt with an empty cache": ([4, 4], 4, 0),
    "a token": ([6, 3], 1, 5),
    "a second prompt": ([7], 3, 4),
    "a token in a buffer": ([6, 3], 1, 9),
    "a prompt in a buffer": ([3, 3], 3, 9),
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
@pytest.mark.parametrize(
    "options",
    [
        {"do_rotary": 1, "local_window_size": 2, "scale": 0.1},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 1.5, "smooth_softmax": 1},
        {"causal": 0},
    ],
)
def test_steps(step, options):
    agree(OPERATOR, inputs(*step, TABLES), **HEADS, **options)


@pytest.mark.parametrize("step", [([3, 3], 3, 0), ([7], 3, 4)])
def test_packed_inputs_with_positions_a_bias_and_sinks(step):
    (total, *_), batch = step[0], len(step[0])
    positions = np.int64([[3, 9, 1], [2, 0, 4]])[:batch]
    given = inputs(*step, TABLES | {9: positions, 10: normal(1, 4, 3, total), 11: normal(4)})
    agree(OPERATOR, [np.concatenate(given[:3], 2), None, None, *given[3:]], do_rotary=1, **HEADS)


@pytest.mark.parametrize("more", [{}, {6: np.int32(9), 16: np.int32([3, 1])}])
def test_padded_prompts(more):
    """Only the rows of real tokens are specified."""
    lengths = [6, 3] if more else [3, 1]
    given = inputs(lengths, 3, 9, TABLES | more)
    found, expected = (f(OPERATOR, given, do_rotary=1, **HEADS) for f in (run_contrib, opinion))
    assert_rows_agree(found, expected, [(3, 1), lengths, lengths])


def test_a_cache_in_float8():
    """onnxruntime has this form only on GPUs."""
    given, scale = inputs([4], 1, 3, {12: np.float32([0.25]), 13: np.float32([0.25])}), 0.25
    codes = [(x / scale).astype(ml_dtypes.float8_e4m3fn) for x in given[1:5]]
    rounded = [np.float32(x) * np.float32(scale) for x in codes]
    y, *present = opinion(OPERATOR, [given[0], *rounded, *given[5:7]], **HEADS)
    expected = [y, *((x / scale).astype(codes[0].dtype) for x in present)]
    options = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": 8}
    agree(OPERATOR, [*given[:3], *codes[2:], *given[5:]], expected=expected, **HEADS, **options)


def test_a_total_length_in_a_vector_of_open_size():
    agree(OPERATOR, inputs([2, 6], 1, 9, {6: symbolic(np.int32([6]), "one")}), **HEADS)


def assert_rows_agree(found, expected, counts):
    for ours, theirs, rows in zip(found, expected, counts, strict=True):
        assert ours.shape == theirs.shape
        for sample, count in enumerate(rows):
            real = np.s_[sample, ..., :count, :]
            np.testing.assert_allclose(ours[real], theirs[real], atol=1e-5)


def test_normalized_heads_match_normalized_inputs():
    weights = normal(2, 16)
    plain = inputs([5], 2, 3, TABLES)
    for i, epsilon in enumerate([0.1, 0.5]):
        heads = plain[i].reshape(-1, 16)
        rms = np.sqrt((heads * heads).mean(1, keepdims=True) + epsilon)
        plain[i] = (heads / rms * weights[i]).reshape(plain[i].shape)
    options = {"qk_norm_epsilon": 0.1, "k_norm_epsilon": 0.5, "do_rotary": 1, **HEADS}
    expected = opinion(OPERATOR, plain, do_rotary=1, **HEADS)
    given = inputs([5], 2, 3, TABLES | {14: weights[0], 15: weights[1]})
    agree(OPERATOR, given, expected=expected, **options)


def test_a_buffer_must_have_a_declared_length():
    given = inputs([3], 1, 9)
    given[3:5] = [symbolic(cache, None, None, "past") for cache in given[3:5]]
    with pytest.raises(ir.EvaluationError, match="preallocated buffer"):
        run_contrib(OPERATOR, given, **HEADS)


@pytest.mark.parametrize("more", [{5: np.int32([9])}, {5: np.int32([8]), 6: np.int32(9)}])
def test_lengths_that_do_not_fit_the_cache(more):
    with pytest.raises(ir.EvaluationError, match="seqlens_k"):
        run_contrib(OPERATOR, inputs([4], 1, 3, more), **HEADS)


@pytest.mark.parametrize("stage", [1, 2])
@pytest.mark.parametrize("step", [([3, 3], 3, 0), ([6, 3], 1, 9)])
def test_the_scores(stage, step):
    more = {10: normal(2, 1, step[1], max(step[0])), 11: normal(4)}
    options = HEADS | {"outputs": 4, "qk_output": stage, "local_window_size": 2, "softcap": 2.0}
    agree(OPERATOR, inputs(*step, more), declared=np.float32, **options)


@pytest.mark.parametrize("step", [([3, 3], 3, 3), ([6, 3], 1, 6), ([7], 3, 7)])
@pytest.mark.parametrize("name", [None, "new"])
def test_a_layer_that_shares_anothers_cache(step, name):
    given = inputs(*step, TABLES)
    given[1:3] = [symbolic(x[:, :0], None, name) for x in given[1:3]]
    given[3:5] = [symbolic(x, None, None, name and "past") for x in given[3:5]]
    agree(OPERATOR, given, do_rotary=1, local_window_size=2, **HEADS)


@pytest.mark.parametrize("kind", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("step", [([3, 3], 3, 0), ([6, 3], 1, 9)])
def test_quantized_caches(kind, bits, step):
    shape = (2, 2, 2, step[2], 2 * bits)
    past = integers(*shape, dtype=np.uint8 if bits == 4 else np.int8)
    scales = (1 + np.abs(normal(2, *((1,) if kind == "PER_TENSOR" else (1, 2, 1, 16))))) / 2**bits
    given = inputs(*step, TABLES | {3: past[0], 4: past[1], 12: scales[0], 13: scales[1]})
    options = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    agree(OPERATOR, given, do_rotary=1, **HEADS, **options)


@pytest.mark.parametrize(
    ("lengths", "count", "real"),
    [
        ([2, 2], 2, None),
        ([9], 9, None),
        ([3, 6, 7, 12], 1, None),
        ([13], 7, None),
        ([8, 5], 3, [1, 3]),
    ],
)
@pytest.mark.parametrize("capacity", [3, 5])
def test_a_sliding_cache(lengths, count, real, capacity):
    """Rows past the resident tokens are not specified, nor are those of padding."""
    more = {10: normal(1, 4, count, max(lengths))} | ({16: np.int32(real)} if real else {})
    given = inputs(lengths, count, capacity, TABLES | more)
    given[3:5] = [symbolic(cache, None, None, "past") for cache in given[3:5]]
    options = {"sliding_window_cache": 1, "local_window_size": 3, "do_rotary": 1, **HEADS}
    found, expected = (f(OPERATOR, given, **options) for f in (run_contrib, opinion))
    stride = capacity - 2
    resident = [n + stride * (min(capacity - n, 0) // stride) for n in lengths]
    assert_rows_agree(found, expected, [real or [count] * len(lengths), resident, resident])


DECODER = """decoder (
    int64[batch, sequence] ids, int64[batch, total] mask,
    float[batch, 2, past, 16] past_key, float[batch, 2, past, 16] past_value
) => (float[?, ?, ?] logits, float[?, ?, ?, ?] key, float[?, ?, ?, ?] value)
<int64[1] second = {1}, int64 one = {1}> {
    lengths = ReduceSum(mask, second)
    last = Sub(lengths, one)
    seqlens = Cast<to = 6>(last)
    sizes = Shape(mask)
    width = Gather(sizes, one)
    longest = Cast<to = 6>(width)
    x = Gather(embedding, ids)
    normal = SimplifiedLayerNormalization(x, gamma)
    qkv = MatMul(normal, project)
    attended, key, value = com.microsoft.GroupQueryAttention
        <num_heads = 4, kv_num_heads = 2, do_rotary = 1>
        (qkv, , , past_key, past_value, seqlens, longest, cos, sin)
    mixed = com.microsoft.SkipSimplifiedLayerNormalization(attended, x, gamma)
    hidden = com.microsoft.QuickGelu(mixed)
    logits = MatMul(hidden, unembed)
}"""


def generate(step):
    """Greedily, from two prompts at once."""
    tokens = ids = np.int64([[3, 14, 15], [9, 2, 6]])
    key = value = np.zeros((2, 2, 0, 16), np.float32)
    for _ in range(8):
        feeds = {"ids": ids, "mask": np.ones_like(tokens), "past_key": key, "past_value": value}
        logits, key, value = step(feeds)
        ids = logits[:, -1:].argmax(-1)
        tokens = np.concatenate([tokens, ids], 1)
    return tokens, key


def test_a_decoder_generates_onnxruntimes_tokens():
    model = from_text(DECODER, **{DOMAIN: 1})
    weights = {"embedding": normal(50, 64), "gamma": normal(64), "project": normal(64, 128) / 4}
    weights |= {"unembed": normal(64, 50), "cos": TABLES[7], "sin": TABLES[8]}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    graph = frontend.convert(model)
    assert str(graph.outputs["key"].type) == "float[batch, 2, past + sequence, 16]"
    assert str(graph.outputs["logits"].type) == "float[batch, sequence, 50]"
    tokens, key = generate(lambda feeds: run_typed(graph, feeds).values())
    expected, expected_key = generate(lambda feeds: onnxruntime_outputs(model, feeds))
    assert len(np.unique(expected[:, 3:])) > 4
    np.testing.assert_array_equal(tokens, expected)
    np.testing.assert_allclose(key, expected_key, atol=1e-4)
