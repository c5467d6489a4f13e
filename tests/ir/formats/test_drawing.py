import html
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

import frontend
from ir.formats import drawing
from tests.support import from_text

HOSTILE = r'<b>"x"</b>]; a -> b \N &amp; {|}'
CHAIN = frontend.convert(
    from_text("""g (float[N, 2] x) => (e) <float[2, 2] w = {1, 2, 3, 4}> {
        [first] a = Neg (x)  [dense] b = Gemm (a, w, a)  [third] c = Exp (b)
        [fourth] d = Sin (c)  [fifth] e = Cos (d) }""")
)
BRANCHING = frontend.convert(
    from_text("""g (bool p, float[2] x) => (y) {
        y = If (p) <then_branch = a () => (float[2] u) { u = Neg (x) },
                    else_branch = b () => (float[2] v) { v = Exp (x) }> }""")
)


def hostile_graph():
    model = from_text("g (float[N] x) => (y) { y = Neg (x) }")
    (node,), (x,) = model.graph.node, model.graph.input
    node.name = node.input[0] = x.name = x.type.tensor_type.shape.dim[0].dim_param = HOSTILE
    node.output[0] = model.graph.output[0].name = "\0\n\ufffe"
    return frontend.convert(model)


def arrows(dot):
    """Each edge, as the titles of its ends."""
    title = dict(re.findall(r"(n\d+) \[label=<<b>(.*?)</b>", dot))
    return {(title[a], title[b]) for a, b in re.findall(r"^ *(n\d+) -> (n\d+)", dot, re.M)}


def test_ops_are_joined_typed_and_grouped_by_onnx_node():
    dot = drawing.to_dot(CHAIN)
    assert {("x", "neg"), ("neg", "matmul"), ("neg", "add"), ("cos", "e")} < arrows(dot)
    (group,) = re.findall(r"<b>Gemm-13</b>(.*?)}", dot, re.S)
    assert re.findall("<b>(.*?)</b>", group) == ["matmul", "add"]
    assert "float[N, 2]" in group


@pytest.mark.parametrize("name", ["third", "c"])
def test_around_a_node_or_a_value(name):
    assert arrows(drawing.to_dot(CHAIN, name, radius=1)) == {
        *[("a", "matmul"), ("a", "add"), ("matmul", "add")],
        *[("add", "exp"), ("exp", "sin"), ("sin", "1 more")],
    }


def test_around_an_unknown_name():
    with pytest.raises(drawing.DrawingError, match=r"nearest names are \['third'"):
        drawing.to_dot(CHAIN, "thirt")


def test_subgraphs_are_drawn_and_can_be_cut():
    assert {("neg", "u"), ("u", "if"), ("v", "if")} < arrows(drawing.to_dot(BRANCHING))
    assert arrows(drawing.to_dot(BRANCHING, "v")) == {("x", "exp"), ("exp", "v")}


def test_names_stay_text_in_dot():
    dot = drawing.to_dot(hostile_graph())
    assert set(re.findall(r"<(/?\w+)", dot)) == {"b", "/b", "br"}
    assert {(html.unescape(a), b) for a, b in arrows(dot)} == {
        (HOSTILE.replace("\\", "\\\\"), "neg"),
        ("neg", r"\\x00\\n\\ufffe"),
    }


@pytest.mark.skipif(not shutil.which("dot"), reason="only Graphviz can say how it reads a label")
def test_names_stay_text_in_svg():
    svg = ElementTree.fromstring(drawing.to_svg(hostile_graph()))
    assert HOSTILE in [text.text for text in svg.iterfind(".//{*}text")]


def test_a_notebook_gets_a_picture_if_one_can_be_made(monkeypatch):
    def graphviz(status):
        def run(command, input, **_):
            return subprocess.CompletedProcess(command, status, b"<svg>" + input, b"no layout")

        monkeypatch.setattr(subprocess, "run", run)

    graphviz(0)
    assert CHAIN._repr_mimebundle_()["image/svg+xml"] == "<svg>" + drawing.to_dot(CHAIN)
    graphviz(1)
    assert CHAIN._repr_mimebundle_() == {"text/plain": str(CHAIN)}
    with pytest.raises(drawing.DrawingError, match="no layout"):
        drawing.to_svg(CHAIN)
