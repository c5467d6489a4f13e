"""What a source says of itself survives conversion, passes, storage and export."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import frontend
import ir
from tests.support import from_text
from tests.support.exporting import check_export, operators, written

TEXT = """g (float[1, 3] x, bool c) => (float[1, 3] y) <float[3] k = {1, 2, 3}, float[1, 3] h> {
    h = Mul(x, k)
    s = Softmax(h)
    y = If(c) <then_branch = a () => (float[1, 3] p) { p = Exp(s) },
               else_branch = b () => (float[1, 3] q) { q = Neg(s) }>
}"""


def parts(model):
    """Each thing that can have a doc string, by a name."""
    graph = model.graph
    makers = {node.output[0]: node for node in graph.node}
    makers["y"] = next(node for node in graph.node if node.op_type == "If")
    branch = next(a.g for a in makers["y"].attribute if a.name == "then_branch")
    named = {x.name: x for x in (*graph.input, *graph.output, *graph.value_info)}
    found = {"graph": graph, "branch": branch, "inner node": branch.node[0]}
    found |= {f"node {name}": makers[name] for name in "hsy"}
    found |= {name: named[name] for name in "xhy"}
    return found | {"k": next(x for x in graph.initializer if x.name == "k")}


def annotated():
    model = from_text(TEXT, 17)
    for name, proto in parts(model).items():
        proto.doc_string = f"about {name}, é"
        proto.metadata_props.add(key="of", value=name)
    type = model.graph.input[0].type
    type.denotation, type.tensor_type.shape.dim[0].denotation = "TENSOR", "DATA_BATCH"
    return model


def stored(graph, folder):
    ir.save(graph, folder / "graph.safetensors")
    return ir.load(folder / "graph.safetensors")


@pytest.mark.parametrize(
    "change",
    [
        lambda graph, _: graph,
        lambda graph, _: ir.decompose(graph),
        lambda graph, _: ir.set_dim(graph, size="N", inputs={"x": 0}),
        stored,
    ],
    ids=["none", "decompose", "set_dim", "stored"],
)
def test_notes_survive_and_are_written_once(change, tmp_path):
    model = written(change(frontend.convert(annotated()), tmp_path))
    for name, proto in parts(model).items():
        assert proto.doc_string == f"about {name}, é"
        assert [(entry.key, entry.value) for entry in proto.metadata_props] == [("of", name)]
    type = model.graph.input[0].type
    assert type.denotation == "TENSOR"
    assert [dim.denotation for dim in type.tensor_type.shape.dim] == ["DATA_BATCH", ""]
    assert sum(bool(node.doc_string) for node in model.graph.node) == 3
    assert (model.opset_import[0].version, model.ir_version) == (17, 10)


def test_a_name_that_two_branches_share_gets_neither_ones_notes():
    source = from_text(TEXT.replace(" q", " p"), 17)
    source.graph.node[-1].attribute[0].g.node[0].doc_string = "exponential"
    assert "exponential" not in str(written(frontend.convert(source)))


def test_a_doc_string_that_is_not_text_is_escaped():
    source = from_text("g (float[2] x) => (y) { y = Relu(x) }")
    source.graph.node[0].doc_string = "cafX"
    graph = frontend.convert(source.SerializeToString().replace(b"cafX", b"caf\xe9"))
    assert written(graph).graph.node[0].doc_string == "caf\\xe9"


@pytest.mark.parametrize(("source", "export"), [(10, 21), (11, 11), (17, 17), (24, 24), (29, 28)])
def test_the_opset_is_the_sources_if_it_can_be_written_and_loaded(source, export):
    graph = frontend.convert(from_text("g (float[2] x) => (y) { y = Relu(x) }", source))
    assert check_export(graph, {"x": np.ones(2, np.float32)}).opset_import[0].version == export


def test_the_opset_falls_to_where_onnxruntime_has_a_kernel():
    source = from_text("g (float[2] x) => (y) { y = RandomUniformLike(x) }", 22)
    assert written(frontend.convert(source)).opset_import[0].version == 21


def test_an_operator_that_onnxruntime_has_lost_at_the_opset_is_spelled_out():
    graph = frontend.convert(from_text("g (float[2] x) => (y) { y = Swish(x) }", 26))
    assert check_export(graph, {"x": np.ones(2, np.float32)}).opset_import[0].version == 26


def test_a_tied_weight_is_written_once():
    source = from_text("""g (int64[n] ids) => (y) {
        rows = Gather(table, ids)
        columns = Transpose(table)
        y = MatMul(rows, columns)
    }""")
    table = np.random.default_rng(0).normal(size=(300, 32)).astype(np.float32)
    source.graph.initializer.append(numpy_helper.from_array(table, "table"))
    model = check_export(frontend.convert(source), {"ids": np.array([3, 7])}, atol=1e-5)
    assert [tensor.name for tensor in model.graph.initializer] == ["table"]
    assert model.ByteSize() < 1.05 * source.ByteSize()


def inner_shapes(model):
    return {
        info.name: [
            dim.dim_param or dim.dim_value or None for dim in info.type.tensor_type.shape.dim
        ]
        for info in model.graph.value_info
    }


def test_inner_values_state_their_sizes_as_formulas():
    source = from_text("g (float[n, 3] x) => (y) { h = Concat<axis = 0>(x, x) y = Relu(h) }")
    assert inner_shapes(written(frontend.convert(source))) == {"h": ["2*n", 3]}


def test_sizes_go_unnamed_where_names_would_bring_a_slower_fusion():
    source = from_text("""g (float[n, m, 4] x, float[n, m, 4] z) => (y)
    <float[4] k = {1, 2, 3, 4}> {
        a = Relu(x)
        b = Add(a, z)
        y = LayerNormalization(b, k, k)
    }""")
    model = written(frontend.convert(source))
    assert inner_shapes(model) == {"a": [None, None, 4], "b": [None, None, 4]}


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_softmax_at_opset_11_spans_one_axis(operator, axis):
    text = f"g (float[n, 3, 4] x) => (y) {{ y = {operator}<axis = {axis}>(x) }}"
    x = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
    model = check_export(frontend.convert(from_text(text, 13)), {"x": x}, 11)
    assert operator in operators(model)


def test_per_axis_quantization_at_opset_11_keeps_its_bytes():
    source = from_text("""g (float[2, 3] x) => (y)
    <int8[3, 2] q = {1, -2, 3, -4, 5, -6}, float[2] s = {0.5, 0.25}, int8[2] z = {1, -1}> {
        weights = DequantizeLinear<axis = 1>(q, s, z)
        y = MatMul(x, weights)
    }""")
    model = check_export(frontend.convert(source), {"x": np.ones((2, 3), np.float32)}, 11)
    stored = {tuple(x.dims): x.data_type for x in model.graph.initializer}
    assert stored[3, 2] == onnx.TensorProto.INT8
    assert operators(model) == ["DequantizeLinear", "Cast", "Sub", "Mul", "MatMul"]
