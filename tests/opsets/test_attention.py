import numpy as np
import pytest
from onnx import parser

import frontend
import ir
from tests.support import check, every_version, run
from tests.support.samples import normal, symbolic

Q, K, V = normal(2, 4, 3, 8), normal(2, 2, 5, 8), normal(2, 2, 5, 6)
QUERY, KEY = np.arange(3)[:, None], np.arange(5)


def stages(bias=0, scale=8**-0.5, softcap=None):
    """The result, then the four stages of the scores."""
    scaled = Q @ K.repeat(2, 1).swapaxes(2, 3) * scale
    capped = softcap * np.tanh(scaled / softcap) if softcap else scaled
    terms = np.exp(capped + bias)
    weights = terms / np.maximum(terms.sum(-1, keepdims=True), 1e-30)
    steps = weights @ V.repeat(2, 1), scaled, capped, capped + bias, weights
    return [step.astype(np.float32) for step in steps]


def only(allowed):
    return np.where(allowed, 0, -np.inf)


def tokens(x):
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


@every_version("Attention")
@pytest.mark.parametrize("stage", range(4))
def test_a_causal_step_through_the_cache(version, stage):
    mask = normal(4, 1, 5)
    y, *scores = stages(mask + only(KEY <= QUERY + 2), 0.3, 2)
    new = [symbolic(tokens(x), "n", "new") for x in (Q, K[:, :, 2:], V[:, :, 2:])]
    past = [symbolic(x[:, :, :2], "n", None, "past") for x in (K, V)]
    options = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1, "scale": 0.3, "softcap": 2.0}
    expected = tokens(y), K, V, scores[stage]
    inputs = [*new, symbolic(mask, None, None, "total"), *past]
    graph = check("Attention", version, inputs, expected, qk_matmul_output_mode=stage, **options)
    assert str(graph.outputs["y1"].type) == "float[n, 2, new + past, 8]"


@every_version("Attention")
def test_a_query_that_sees_nothing_gives_zeros(version):
    mask = KEY < QUERY
    check("Attention", version, [Q, K, V, mask], stages(only(mask))[0])


def test_every_size_may_be_symbolic():
    query = symbolic(Q, "n", "heads", "queries", "size")
    key, value = symbolic(K, "n", "shared", "keys", "size"), symbolic(V, "n", "shared", "keys", "v")
    check("Attention", 23, [query, key, value], stages()[0])


def test_no_keys():
    check("Attention", 23, [Q, K[:, :, :0], V[:, :, :0]], np.zeros((2, 4, 3, 6), np.float32))


@every_version("Attention")
def test_a_short_mask_is_padded_from_opset_24(version):
    expected = stages(only((KEY < 1) | (version < 24)))[0]
    check("Attention", version, [Q, K, V, np.ones((3, 1), bool)], expected)


@every_version("Attention", since=24)
def test_padding_moves_the_causal_frontier(version):
    valid = np.int64([2, 4])
    inputs, lengths = [Q, K, V, None, None, None, valid], valid.reshape(2, 1, 1, 1)
    check("Attention", version, inputs, stages(only(lengths > KEY))[0])
    check("Attention", version, inputs, stages(only(QUERY + lengths - 3 >= KEY))[0], is_causal=1)


@pytest.mark.parametrize(("causal", "reach"), [(0, 2), (1, 0)])
def test_a_window(causal, reach):
    expected = stages(only((KEY >= QUERY - 1) & (QUERY + reach >= KEY)))[0]
    options = {"left_window_size": 1, "right_window_size": 2, "is_causal": causal}
    check("Attention", 25, [Q, K, V], expected, **options)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([Q[:, :3], K, V], {}, "multiple"),
        ([Q, K[..., :4], V], {}, "the key"),
        ([Q, K, V, normal(2, 5)], {}, "the mask"),
        ([Q, K, V, None, K], {}, "together"),
        ([Q, K, V], {"qk_matmul_output_mode": 4}, "0 to 3"),
        (list(map(tokens, (Q, K, V))), {}, "q_num_heads"),
        (list(map(tokens, (Q, K, V))), {"q_num_heads": 5, "kv_num_heads": 2}, "5 heads"),
    ],
)
def test_invalid_attention(inputs, options, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run("Attention", 24, inputs, **options)


def test_flex_attention():
    flex = {"domain": "ai.onnx.preview"}
    check("FlexAttention", 1, [Q, K, V], stages()[0], **flex)
    double = parser.parse_graph("g (x) => (y) { y = Add(x, x) }")
    expected = 2 * stages(scale=0.5)[0]
    flex |= {"score_mod": double, "prob_mod": double, "scale": 0.25}
    check("FlexAttention", 1, [symbolic(Q, None, None, "queries"), K, V], expected, **flex)


@every_version("RotaryEmbedding")
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("width", [4, 8])
def test_rotary_embedding(version, interleaved, width):
    angles, positions = normal(7, width // 2), np.int64([[0, 6, 2], [3, 3, 1]])
    pairs = np.arange(width).reshape(-1, 2).T if interleaved else np.arange(width).reshape(2, -1)
    turned = (Q[..., pairs[0]] + 1j * Q[..., pairs[1]]) * np.exp(1j * angles[positions][:, None])
    y = Q.copy()
    y[..., pairs[0]], y[..., pairs[1]] = turned.real, turned.imag
    tables = np.cos(angles), np.sin(angles)
    options = {"interleaved": interleaved, "rotary_embedding_dim": width % 8}
    check("RotaryEmbedding", version, [symbolic(Q, "n"), *tables, positions], y, **options)
    inputs = [tokens(Q), *(table[positions] for table in tables)]
    check("RotaryEmbedding", version, inputs, tokens(y), num_heads=4, **options)


@pytest.mark.parametrize("position", [-1, 7])
def test_a_position_out_of_range(position):
    with pytest.raises(ir.EvaluationError, match="'tested'"):
        run("RotaryEmbedding", 23, [Q, *normal(2, 7, 4), np.full((2, 3), position)])
