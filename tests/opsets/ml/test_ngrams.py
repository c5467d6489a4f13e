import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import frontend
from tests.support import Fed, check, check_model, node_model, onnxruntime_outputs, run

BIGRAMS = {
    "pool_int64s": [94, 17, 17, 36],
    "ngram_counts": [0, 0],
    "ngram_indexes": [1, 0],
    "min_gram_length": 2,
    "max_gram_length": 2,
    "max_skip_count": 0,
    "mode": "TF",
}


@pytest.mark.parametrize(("mode", "expected"), [("TF", [1, 2]), ("IDF", [5, 3]), ("TFIDF", [5, 6])])
def test_weights_go_by_position_in_the_pool(mode, expected):
    attributes = BIGRAMS | {"mode": mode, "weights": [3.0, 5.0]}
    check(
        "TfIdfVectorizer", 9, [np.int32([94, 17, 36, 94, 17])], np.float32(expected), **attributes
    )


@pytest.mark.parametrize("shape", [(2, 0), (0, 3), (2, 1)])
def test_too_little_text(shape):
    x, expected = Fed(np.full(shape, 94), ("N", "C")), np.zeros((shape[0], 2), np.float32)
    check("TfIdfVectorizer", 9, [x], expected, **BIGRAMS | {"max_skip_count": 2**40})


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 3), st.integers(0, 3), st.sampled_from(["TF", "IDF"]))
def test_against_onnxruntime(seed, shortest, skips, mode):
    random = np.random.default_rng(seed)
    groups = [
        random.permutation(list(itertools.product("abc", repeat=n)))[: 2 * n] for n in (1, 2, 3)
    ]
    model, feeds = node_model(
        "TfIdfVectorizer",
        9,
        [random.choice(list("abcd"), (2, 12)).astype(object)],
        pool_strings=np.concatenate(groups, None).tolist(),
        ngram_counts=[0, 2, 10],
        ngram_indexes=random.permutation(14)[:12],
        min_gram_length=shortest,
        max_gram_length=int(random.integers(shortest, 4)),
        max_skip_count=skips,
        mode=mode,
    )
    check_model(model, feeds, onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize(
    "changes",
    [
        {"ngram_counts": [0, 1]},
        {"ngram_indexes": [0]},
        {"min_gram_length": 3},
        {"max_skip_count": -1},
    ],
)
def test_invalid_attributes(changes):
    with pytest.raises(frontend.InvalidModelError, match="'tested'"):
        run("TfIdfVectorizer", 9, [np.int64([1])], **BIGRAMS | changes)
