"""Names, defaults, metadata, constraints, checks and opsets."""

import json

import numpy as np
import onnx
import pytest
from attrs import frozen

import frontend
import ir
from frontend.export.table import SPELLINGS
from ir.core.combiner import MAX
from ir.ops.control import branch, scan
from tests.support import from_text, onnxruntime_outputs
from tests.support.exporting import check_export, operators, traced, written

X = np.arange(6, dtype=np.float32).reshape(2, 3)
TABLE = """g (float[n, m] x, float[k] z) => (y)
<float[4] table = {1, 2, 3, 4}, int64[1] zero = {0}> {
    length = Shape<start = 1>(x)
    part = Slice(table, zero, length)
    both = Concat<axis = 0>(z, z)
    rows = Shape<end = 1>(x)
    column = Reshape(both, rows)
    scaled = MatMul(x, part)
    y = Add(scaled, column)
}"""


def graph_of(text, opset=21, **options):
    return frontend.convert(from_text(text, opset), unsupported_dtypes="keep", **options)


def dims_of(info):
    return [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]


def test_outputs_keep_their_names_whatever_they_are():
    graph = graph_of("""g (float[n, 3] x, float unused) => (x, same, known, y, twin) {
        same = Identity(x)
        known = Constant<value_ints = [1, 2]>()
        y = Concat<axis = 0>(x, x)
        twin = Identity(y)
    }""")
    model = check_export(graph, {"x": X, "unused": np.array(1, np.float32)})
    assert [info.name for info in model.graph.input] == ["x", "unused"]
    assert [(info.name, dims_of(info)) for info in model.graph.output] == [
        ("x", ["n", 3]),
        ("same", ["n", 3]),
        ("known", [2]),
        ("y", ["2*n", 3]),
        ("twin", ["2*n", 3]),
    ]


def test_inner_values_and_nodes_keep_their_names():
    model = written(graph_of("g (float[n] x) => (y) { [first] h = Relu(x) [first] y = Exp(h) }"))
    assert [node.name for node in model.graph.node] == ["first", "first_1"]
    assert [node.output for node in model.graph.node] == [["h"], ["y"]]


def test_a_default_can_still_be_replaced():
    graph = graph_of("g (float[2, 3] x, float k) => (y) <float k = {2}> { y = Mul(x, k) }")
    for feeds in ({"x": X}, {"x": X, "k": np.array(5, np.float32)}):
        check_export(graph, feeds)


def test_metadata_is_kept_and_a_second_trip_changes_nothing():
    source = from_text(TABLE)
    described = {"producer_name": "p", "producer_version": "1", "domain": "d", "doc_string": "é"}
    source.MergeFrom(onnx.ModelProto(model_version=7, **described))
    onnx.helper.set_model_props(source, {"labels": "a,b"})
    once = written(frontend.convert(source))
    assert {key: getattr(once, key) for key in described} == described
    assert (once.model_version, once.graph.name) == (7, "g")
    assert frontend.convert(once).metadata["properties"] == {"labels": "a,b"}
    twice = written(frontend.convert(once))
    assert twice.metadata_props == once.metadata_props
    assert operators(twice) == operators(once)
    assert written(frontend.convert(source)).SerializeToString() == once.SerializeToString()


def test_constraints_are_listed_and_read_back():
    model = written(graph_of(TABLE))
    listed = json.loads({p.key: p.value for p in model.metadata_props}["onnx_frontend.constraints"])
    assert "m <= 4" in [entry["condition"] for entry in listed]
    # These nodes demand nothing, so only the metadata can.
    bare = from_text("g (float[n, m] x, float[k] z) => (y) { y = Relu(x) }")
    bare.metadata_props.extend(model.metadata_props)
    feeds = {"x": np.ones((2, 5), np.float32), "z": np.ones(1, np.float32)}
    with pytest.raises(ir.InputError, match="m <= 4"):
        ir.run(frontend.convert(bare), feeds)
    with pytest.raises(ir.InputError, match="width <= 4"):
        ir.run(frontend.convert(bare, shapes={"x": ["n", "width"]}), feeds)
    with pytest.raises(frontend.InvalidModelError, match=r"m <= 4.*metadata"):
        frontend.convert(bare, shapes={"x": [2, 5]})


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "3",
        "[3, {}]",
        "[" * 5000,
        '[{"terms": [[[1, "gone"]], "<=", []], "origin": null, "condition": "", "reason": ""}]',
        '[{"terms": [[[1.5, "n"]], "<=", []], "origin": null, "condition": "", "reason": ""}]',
        '[{"terms": [[[1, ["floordiv", []]]], "<=", []], "origin": null}]',
        '[{"terms": [[[1, ["element", []]]], "<=", []], "origin": 0, "condition": 0, "reason": 0}]',
    ],
    ids=range(8),
)
def test_constraints_that_are_damaged_or_stale_are_passed_over(text):
    model = from_text("g (float[n] x) => (y) { y = Relu(x) }")
    onnx.helper.set_model_props(model, {"onnx_frontend.constraints": text})
    assert frontend.convert(model).constraints == ()


def _plain_check(b, x):
    b.check(b.lt(x, 6), "too large")
    return x


def _check_in_a_branch(b, x):
    def refuse(inner):
        inner.check(inner.constant(False), "too large")
        return []

    branch(b, b.gt(b.reduce(MAX, x, None), 5), refuse, lambda _: [])
    return x


def _check_in_a_loop(b, x):
    scan(b, lambda inner, row: [_plain_check(inner, row)][:0], [], [x])
    return x


@pytest.mark.parametrize("function", [_plain_check, _check_in_a_branch, _check_in_a_loop])
def test_a_check_still_fails_the_run(function):
    graph, feeds = traced(function, X)
    model = check_export(graph, feeds)
    with pytest.raises(ir.EvaluationError, match="too large"):
        ir.run(frontend.convert(model), {"x0": X + 1})
    with pytest.raises(Exception, match="too large"):
        onnxruntime_outputs(model, {"x0": X + 1})
    import onnxruntime

    optimised = onnxruntime.InferenceSession(model.SerializeToString())
    assert optimised.run(None, feeds)[0].tolist() == X.tolist()


def test_an_unknown_rank_is_the_declared_one_or_an_error():
    text = "g (float[2, 3] x, int64[k] s) => ({} y) {{ y = Reshape(x, s) }}"
    model = check_export(graph_of(text.format("float[a, b]")), {"x": X, "s": np.array([3, 2])})
    assert len(dims_of(model.graph.output[0])) == 2
    with pytest.raises(ir.TransformError, match=r"(?s)rank of output 'y'.*shapes="):
        frontend.to_onnx(graph_of(text.format("")))
    with pytest.raises(ir.TransformError, match=r"(?s)rank of input 'x'.*shapes="):
        frontend.to_onnx(graph_of("g (float[] x) => (float[2] y) { y = Relu(x) }"))


def test_an_old_model_is_upgraded():
    source = from_text("g (float[2, 3] x) => (y) { y = Clip<min = 1.0, max = 4.0>(x) }", 6)
    model = check_export(frontend.convert(source), {"x": X})
    assert (model.opset_import[0].version, model.ir_version) == (21, 10)


def test_the_opset_rises_only_for_a_type_that_needs_it():
    graph = graph_of("g (float[2] x) => (y) { y = Cast<to = 26>(x) }", 25)
    assert written(graph).opset_import[0].version == 25
    with pytest.raises(ir.TransformError, match=r"(?s)opset 21.*int2.*opset=25"):
        frontend.to_onnx(graph, opset=21)


@pytest.mark.parametrize("opset", [0, 10, 1000, "21", 21.0])
def test_an_opset_out_of_range(opset):
    with pytest.raises(ir.TransformError, match="the opsets are 11 to"):
        frontend.to_onnx(traced(lambda b, x: x, X)[0], opset=opset)


@frozen
class Opaque(ir.Op):
    def infer(self, b, x):
        return x.type


class Doubled(Opaque, ir.Composite):
    def decompose(self, b, x):
        return b.add(x, x)


def test_a_custom_op_needs_a_decomposition():
    assert operators(check_export(*traced(lambda b, x: b.emit(Doubled(), x), X))) == ["Add"]
    with pytest.raises(ir.TransformError, match=r"'opaque'.*no ONNX spelling"):
        frontend.to_onnx(traced(lambda b, x: b.emit(Opaque(), x), X)[0])


def test_every_built_in_primitive_has_a_spelling_or_a_fallback():
    frontend.to_onnx(graph_of(TABLE))  # loads the table
    classes = (getattr(ir.ops, name) for name in ir.ops.__all__)
    built_in = {op for op in classes if isinstance(op, type) and issubclass(op, ir.Op)}
    primitives = {op for op in built_in if not issubclass(op, ir.Composite)}
    unspelled = {op.name for op in primitives if op not in SPELLINGS and not op.fallbacks}
    assert unspelled == {"input", "constant"}
