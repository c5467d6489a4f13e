import numpy as np
import pytest

import ir
from tests.support import check_model, node_model, onnxruntime_outputs
from tests.support.contrib import agree, integers, run_contrib
from tests.support.samples import normal, symbolic

X = symbolic(normal(2, 3, 8), "n", "s")
GAMMA, BETA, BIAS = normal(3, 8)
WORDS, SEGMENTS = np.int32([[4, 0, 2], [1, 1, 3]]), np.int32([[0, 0, 1], [0, 1, 1]])
MASK = np.int32([[1, 1, 1], [1, 0, 0]])
TABLES = normal(5, 8), normal(6, 8), normal(2, 8)


@pytest.mark.parametrize("skip", [(2, 3, 8), (1, 3, 8), (3, 8)])
@pytest.mark.parametrize("bias", [None, BIAS])
def test_skip_normalizations(skip, bias):
    inputs = [X, normal(*skip, seed=1), GAMMA]
    agree("SkipLayerNormalization", [*inputs, None if bias is None else BETA, bias], outputs=4)
    agree("SkipSimplifiedLayerNormalization", [*inputs, bias], outputs=4, epsilon=0.1)


def test_float16():
    inputs = [x.astype(np.float16) for x in (X.array, 300 * X.array, GAMMA, BETA, BIAS)]
    agree("SkipLayerNormalization", inputs, atol=1e-3)


@pytest.mark.parametrize(
    ("operator", "outputs"), [("LayerNormalization", 3), ("SimplifiedLayerNormalization", 2)]
)
@pytest.mark.parametrize("options", [{}, {"axis": 1, "epsilon": 0.1, "stash_type": 1}])
def test_those_in_the_default_domain(operator, outputs, options):
    scale = normal(3, 8) if options else GAMMA
    model, feeds = node_model(operator, 14, [X, scale], outputs=outputs, **options)
    check_model(model, feeds, onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize("positions", [None, np.int32([[5, 0, 2]]), WORDS])
def test_embeddings(positions):
    ids = [symbolic(x, "n", "s") for x in (WORDS, SEGMENTS)]
    inputs = [*ids, *TABLES, GAMMA, BETA, MASK, positions]
    agree("EmbedLayerNormalization", inputs, outputs=3, mask_index_type=1)


def test_embeddings_without_segments_or_a_mask():
    agree("EmbedLayerNormalization", [WORDS, None, *TABLES[:2], None, GAMMA, BETA], outputs=2)


def test_quantized_embeddings():
    weights = [integers(*x.shape, seed=i) for i, x in enumerate([*TABLES, GAMMA, BETA])]
    scales, zeros = np.float32([0.01, 0.02, 0.03, 0.004, 0.005]), integers(5)
    inputs = [WORDS, SEGMENTS, *weights, MASK, *scales, *zeros]
    agree("QEmbedLayerNormalization", inputs, outputs=2, epsilon=1e-3)


@pytest.mark.parametrize("word", [-1, 5])
def test_an_id_out_of_range(word):
    inputs = [np.int32([[word]]), None, *TABLES[:2], None, GAMMA, BETA]
    with pytest.raises(ir.EvaluationError, match="'tested'"):
        run_contrib("EmbedLayerNormalization", inputs)


def test_without_segment_ids_every_token_is_in_the_first_segment():
    tables = normal(3, 4), normal(5, 4), normal(2, 4)
    inputs = [np.int32([[1, 2, 0]]), None, *tables, *normal(2, 4, seed=1)]
    agree("EmbedLayerNormalization", inputs, outputs=2)
