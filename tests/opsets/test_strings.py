import numpy as np
import pytest

import frontend
from tests.support import Fed, check, every_version, node_model, onnxruntime_outputs, run


def strings(items):
    return np.array(items, object)


@every_version("StringConcat")
def test_concat(version):
    x, y = strings([["a"], ["é\0"]]), strings(["", "z"])
    check("StringConcat", version, [Fed(x, ("N", 1)), y], strings([["a", "az"], ["é\0", "é\0z"]]))
    check("StringConcat", version, [strings("a\0"), strings("b\0")], strings("a\0b\0"))
    check("StringConcat", version, [x[:0], y], np.empty((0, 2), object))


@every_version("StringSplit")
@pytest.mark.parametrize(
    ("options", "texts", "parts"),
    [
        ({"delimiter": "--"}, ["a----b", "c", ""], [["a", "", "b"], ["c"], []]),
        ({"delimiter": ",", "maxsplit": 1}, ["a,b,c", ","], [["a", "b,c"], ["", ""]]),
        ({"delimiter": ",", "maxsplit": 0}, ["a,b"], [["a,b"]]),
        ({}, [" a \t b\n", "  ", "c\x1cd"], [["a", "b"], [], ["c\x1cd"]]),
        ({"delimiter": "", "maxsplit": 1}, [" a  b  c "], [["a", "b  c"]]),
    ],
)
def test_split(version, options, texts, parts):
    counts = np.int64([len(row) for row in parts])
    table = strings([row + [""] * (counts.max() - len(row)) for row in parts])
    check("StringSplit", version, [strings(texts)], (table, counts), **options)


@pytest.mark.parametrize("declared", [(), None])
def test_split_of_a_scalar(declared):
    check("StringSplit", 20, [Fed(strings("a b"), declared)], (strings(["a", "b"]), np.int64(2)))


@every_version("StringNormalizer")
@pytest.mark.parametrize(
    ("options", "words", "expected"),
    [
        ({"stopwords": ["éa", "b"]}, ["ÉA", "c", "B", "D"], ["c", "D"]),
        ({"stopwords": ["b"], "is_case_sensitive": 1}, [["B", "b"]], [["B"]]),
        ({"stopwords": ["a"]}, [["a", "A"]], [[""]]),
        ({}, [], [""]),
        ({"case_change_action": "UPPER"}, ["straße", "é"], ["STRAßE", "É"]),
        ({"case_change_action": "LOWER"}, ["ΟΔΟΣ", "İ"], ["οδοσ", "i"]),
        ({"case_change_action": "UPPER", "locale": "tr_TR.UTF-8"}, ["i"], ["İ"]),
        ({"case_change_action": "UPPER", "locale": "C"}, ["aé"], ["Aé"]),
    ],
)
def test_normalizer(version, options, words, expected):
    x = strings(words)
    check("StringNormalizer", version, [Fed(x, (*x.shape[:-1], "C"))], strings(expected), **options)


def test_the_normalizer_takes_one_row():
    with pytest.raises(frontend.InvalidModelError, match="must have size 1"):
        frontend.convert(node_model("StringNormalizer", 10, [strings([["a"], ["b"]])])[0])


@every_version("RegexFullMatch")
def test_regex_must_match_the_whole_string(version):
    x, expected = strings([["ab", "abc"], ["", "a"]]), np.array([[True, False], [True, True]])
    check("RegexFullMatch", version, [Fed(x, None)], expected, pattern="|a|ab")


TEXTS = strings(
    ["", *"aAkKs1_-]^. \n\v\béÉ٣\u212a\u017f\u0130\u0131i", "a\n", "a\nb", "aa", "ab", "aB", "Ab"]
)


VALID_PATTERNS = r"""
    \d \w \s \S [^\W\d] a$\n (?m)a$\n^b a\z \Aa . (?s). \B \b.\b a{,2} a{02} a{1,2}? (?U)a+
    (?i)k (?i)i (?i)[^k] (?i)\W (?i)[r-t] a(?i)b (?i:a)b (?i)a(?-i)b ((?i)a)b a(?i)*|B
    [[:alpha:]] [[:^space:]] [[:punct:]] []a] [^]a] [a-] [\d-a] [a&&k] [[a] [^\x00-\x{10FFFF}]
    \pL \p{Lu} \PL \p{^Ll} \P{^Nd} (?i)\p{Lu} [\pN\pZ] \p{Any} \Q.\E \Qa\E+ \Qab
    \x41 \x{e9} \101 \12 \_ \v (?P<name>a)b? (?<name>a) ^*a (|a)+ \p{Latin} \p{Greek} \C \C\C
"""


@pytest.mark.parametrize("pattern", VALID_PATTERNS.split())
def test_regex_agrees_with_re2(pattern):
    model, feeds = node_model("RegexFullMatch", 20, [TEXTS], pattern=pattern)
    (expected,) = onnxruntime_outputs(model, feeds)
    (found,) = run("RegexFullMatch", 20, [TEXTS], pattern=pattern)
    assert list(TEXTS[found]) == list(TEXTS[expected])


INVALID_PATTERNS = r"""
    (a)\1 (?=a) (?<!a) (?>a) (?x)a (?#a) a*+ a** * a{2,1} a{1001} \Z \u0041 \x{110000} [\b]
    (a a) [a [] [b-a] [[:nothing:]] a\
"""


@pytest.mark.parametrize("pattern", INVALID_PATTERNS.split())
def test_what_re2_rejects_is_invalid(pattern, capfd):
    with pytest.raises(frontend.InvalidModelError, match="in the RE2 pattern"):
        frontend.convert(node_model("RegexFullMatch", 20, [TEXTS], pattern=pattern)[0])
    assert capfd.readouterr().err == ""


def test_a_pattern_that_would_backtrack_for_ever():
    x = strings(["a" * 10_000, "a" * 10_000 + "b"])
    check("RegexFullMatch", 20, [x], np.array([False, True]), pattern="(a+)+b")
