import json
from pathlib import Path

import pytest

from tests.support import from_text


def test_show_prints_the_typed_graph(cli):
    whole = cli("show", "classifier.onnxtxt").out
    assert "probabilities: float[N, 3] = softmax(logits, axis=1)" in whole
    assert "softmax(" not in cli("show", "classifier.onnxtxt", "--decompose").out
    assert "softmax(" in cli("show", "classifier.onnxtxt", "--keep", "softmax").out
    cli("show", "classifier.onnxtxt", "--keep", "sofmax").refuses("sofmax")


def test_show_draws(cli):
    dot = cli("show", "classifier.onnxtxt", "--format", "dot").out
    assert dot.startswith("digraph")
    cli("show", "classifier.onnxtxt", "-o", "picture.DOT")
    assert Path("picture.DOT").read_text("utf-8") == dot
    cut = cli("show", "classifier.onnxtxt", "--format=dot", "--around=logits", "--radius=0").out
    assert ("Div-14" in cut, "Gemm-13" in cut) == (True, False)
    cli("show", "classifier.onnxtxt", "--around", "logits").refuses("--format")


def test_svg_without_graphviz(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    cli("show", "classifier.onnxtxt", "-o", "picture.svg").refuses("Graphviz", "--format dot")
    assert not Path("picture.svg").exists()


@pytest.mark.parametrize("command", [["run"], ["show"], ["check"], ["run", "--dim", "N=2"]])
def test_names_are_never_markup_or_escapes(cli, saved, command):
    model = from_text("g (float[N] x) => (y) { y = Neg (x) }")
    name = "[/red]\x1b[2J:smile:"
    model.graph.output[0].name = model.graph.node[0].output[0] = name
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    done = cli(*command, saved(model))
    assert r"[/red]\x1b[2J:smile:" in done.out + done.err
    assert "\x1b" not in done.out + done.err


def test_check_says_what_a_backend_needs(cli, saved):
    model = saved("""g (float[N, 2] x) => (y) <float[2, 3] w = {1, 2, 3, 4, 5, 6}> {
        y = MatMul (x, w) }""")
    report = json.loads(cli("check", model, "--json", "--dim", "N=5").out)
    assert report["converts"]
    assert report["symbols"] == {"N": "axis 0 of input 'x'"}
    assert report["ops"] == [{"op": "matmul", "kind": "primitive", "count": 1, "dtypes": ["float"]}]
    assert (report["parameters"], report["parameter_bytes"]) == (6, 24)
    assert report["flops"] == {"formula": "12*N", "value": 60, "uncounted": []}
    done = cli("check", model, "--dim", "N=5")
    assert done.status == 0
    assert "FLOPs: 12*N = 60" in done.out


def test_check_decomposes_all_but_what_is_kept(cli):
    def needed(*flags):
        report = json.loads(cli("check", "classifier.onnxtxt", "--json", *flags).out)
        return {use["op"] for use in report["primitives"]} & {"exp", "softmax"}

    assert (needed(), needed("--keep", "softmax")) == ({"exp"}, {"softmax"})


def test_check_lists_constraints(cli, saved):
    model = saved("g (float[N] x, float[M, 4] w) => (y) { y = MatMul (w, x) }")
    (constraint,) = json.loads(cli("check", model, "--json").out)["constraints"]
    assert constraint["condition"] == "N == 4"


def test_check_lists_every_problem_at_once(cli, saved):
    model = saved("g (double[2] x) => (z) { y = acme.Foo (x)  z = acme.Bar (y) }", acme=1)
    done = cli("check", model)
    assert done.status == 1
    assert all(word in done.out for word in ("Foo", "Bar", "double"))
    problems = json.loads(cli("check", model, "--json").out)["problems"]
    assert [problem["kind"] for problem in problems] == ["operator", "operator", "dtype"]


def test_check_describes_a_model_that_only_has_a_refused_dtype(cli, saved):
    done = cli("check", saved("g (double[2] x) => (y) { y = Neg (x) }"), "--json")
    report = json.loads(done.out)
    assert (done.status, report["converts"], report["dtypes"]) == (1, False, ["double"])
    assert "--unsupported-dtypes keep" in report["hint"]


def test_check_says_which_flops_it_cannot_count(cli, saved):
    model = saved("""g (float[] x, bool go) => (y, z) {
        y = Neg (x)
        z = Loop ("", go, x) <body = step (int64 i, bool c, float[] v) => (bool c2, float[] v2) {
            c2 = Not (c)  v2 = Neg (v) }> }""")
    assert json.loads(cli("check", model, "--json").out)["flops"]["uncounted"] == ["neg", "while"]
