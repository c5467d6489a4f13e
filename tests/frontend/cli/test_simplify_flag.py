"""``convert --simplify``."""

from pathlib import Path

import onnx
import pytest

import ir
from tests.support.exporting import operators
from tests.support.simplifying import names

MODEL = str(Path(__file__).parents[3] / "examples" / "untidy.onnxtxt")
SPELLED_GELU = ["Div", "Erf", "Add", "Mul", "Mul"]


@pytest.mark.parametrize(("opset", "activation"), [(17, SPELLED_GELU), (20, ["Gelu"])])
def test_an_operator_is_fused_only_if_the_opset_has_it(cli, opset, activation):
    cli("convert", MODEL, "out.onnx", "--simplify", "--opset", str(opset), "--verify")
    assert operators(onnx.load("out.onnx")) == ["Conv", *activation]


def test_a_stored_graph_is_simplified_too(cli):
    cli("convert", MODEL, "out.safetensors", "--simplify", "--verify")
    graph = ir.load("out.safetensors")
    assert names(graph) == ["conv", "div", "erf", "add", "mul", "mul"]
    conv = next(node for node in graph.nodes if node.inputs)
    assert conv.origin.operator == "Conv"
