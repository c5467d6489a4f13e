import numpy as np
import pytest

import frontend
import ir
from tests.support.contrib import agree, run_contrib
from tests.support.samples import normal, symbolic

TEXTS = np.array([["abcd ab,a;;é éé", ""], ["baab\naaa a", " xabcx"]], object)
PLAIN = {"mark": 0, "mincharnum": 1, "pad_value": "#"}


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "options",
    [
        *({"tokenexp": p} for p in (r"\w+", "a|ab|abc", "a+?", "a*", "^a", r"\ba", "a$", ".", "z")),
        {"tokenexp": "ab|bcd", "mincharnum": 3},
        {"tokenexp": r"\p{Latin}+", "mincharnum": 2},
        *({"separators": s} for s in ([""], ["bc", "ab"], ["a", "^b"], [r"\b"], ["a|ab"])),
        {"separators": [";", ",", " "], "mincharnum": 2},
    ],
    ids=str,
)
def test_tokenizer(options, mark):
    agree("Tokenizer", [symbolic(TEXTS, "n")], **PLAIN | options | {"mark": mark})


def test_an_empty_match_inside_a_character_is_none():
    """Between the two bytes of the accented letter, there is no word boundary either."""
    x, expected = np.array(["aéb"], object), [np.array([["aéb"]], object)]
    agree("Tokenizer", [x], expected=expected, separators=[r"\B"], **PLAIN)


def test_no_texts_still_have_an_axis_of_tokens():
    """onnxruntime drops the axis, which would leave the rank to the data."""
    x, expected = symbolic(TEXTS[0, :0], "n"), [np.empty((0, 0), object)]
    agree("Tokenizer", [x], expected=expected, tokenexp="a", **PLAIN)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, frontend.InvalidModelError, "exactly one"),
        ({"tokenexp": "("}, frontend.InvalidModelError, r"missing \)"),
        ({"tokenexp": r"\C"}, ir.EvaluationError, "cuts a character in two"),
        ({"tokenexp": "a", "mincharnum": 0}, frontend.InvalidModelError, "mincharnum"),
    ],
)
def test_tokenizers_that_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        run_contrib("Tokenizer", [TEXTS], **PLAIN | options)


def test_distances():
    points = [symbolic(normal(3, 4), "n"), normal(5, 4)]
    for metric in ("sqeuclidean", "euclidean"):
        agree("CDist", points, metric=metric, declared=np.float32)
    with pytest.raises(frontend.UnsupportedError, match="cosine"):
        run_contrib("CDist", points, metric="cosine")
