"""Composites come back as the operators that runtimes know; containers and loops come back."""

import numpy as np
import pytest

import frontend
import ir
from ir.ops.control import scan, while_loop
from ir.ops.quantization import IntegerMatmul
from tests.support import Fed, assert_close, from_text, node_model, onnxruntime_outputs
from tests.support.exporting import check_export, operators, traced, written

_random = np.random.default_rng(0)


def floats(*shape):
    return _random.uniform(0.1, 1, shape).astype(np.float32)


def bytes_(*shape):
    return _random.integers(0, 256, shape).astype(np.uint8)


IMAGE, SCALE, ZERO = floats(2, 4, 5, 6), np.float32(0.02), np.uint8(9)
WHOLE = {
    "Gemm": ([floats(2, 3), floats(4, 3), floats(4)], {"transB": 1}),
    "Conv": ([IMAGE, floats(6, 2, 3, 3), floats(6)], {"group": 2, "pads": [1, 0, 1, 2]}),
    "ConvTranspose": ([IMAGE, floats(4, 2, 2, 2)], {"strides": [2, 2], "output_padding": [1, 0]}),
    "ConvInteger": ([bytes_(1, 2, 5), bytes_(3, 2, 2), ZERO], {}),
    "QLinearConv": (
        [bytes_(1, 2, 5), SCALE, ZERO, bytes_(3, 2, 2), SCALE, ZERO, SCALE * 9, ZERO],
        {},
    ),
    "BatchNormalization": ([IMAGE, *floats(4, 4)], {}),
    "InstanceNormalization": ([IMAGE, *floats(2, 4)], {}),
    "LayerNormalization": ([IMAGE, *floats(2, 6)], {}),
    "RMSNormalization": ([IMAGE, floats(6)], {}),
    "Softmax": ([IMAGE], {"axis": 1}),
    "Gelu": ([IMAGE], {"approximate": "tanh"}),
    "Ceil": ([IMAGE], {}),
    "IsNaN": ([IMAGE], {}),
    "LSTM": ([floats(5, 2, 3), floats(2, 8, 3), floats(2, 8, 2)], {"direction": "bidirectional"}),
    "GRU": ([floats(5, 2, 3), floats(1, 6, 3), floats(1, 6, 2)], {"linear_before_reset": 1}),
    "Resize": ([IMAGE, None, np.array([1, 1, 2, 1.5], np.float32)], {"mode": "linear"}),
    "MaxPool": ([IMAGE], {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1}),
    "AveragePool": ([IMAGE], {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}),
    "GlobalAveragePool": ([IMAGE], {}),
    "QuantizeLinear": ([IMAGE, floats(4) / 50, bytes_(4)], {}),
    "DequantizeLinear": ([bytes_(2, 3), SCALE, ZERO], {}),
    "DynamicQuantizeLinear": ([IMAGE], {"outputs": 3}),
    "MatMulInteger": ([bytes_(2, 3), bytes_(3, 4), ZERO, bytes_(4)], {}),
    "Attention": ([IMAGE, floats(2, 2, 3, 6), floats(2, 2, 3, 6), floats(5, 3)], {}),
    "RotaryEmbedding": ([IMAGE, *floats(2, 2, 5, 3)], {}),
    "GridSample": ([IMAGE, floats(2, 3, 3, 2)], {}),
    "GatherND": ([IMAGE, np.array([[1, 2], [0, -1]])], {}),
    "Einsum": ([floats(2, 3), floats(3, 3)], {"equation": "ab,bb->a"}),
}


@pytest.mark.parametrize("operator", WHOLE)
def test_an_operator_comes_back_whole_and_is_spelled_out_where_the_opset_lacks_it(operator):
    inputs, options = WHOLE[operator]
    constant = () if operator in ("Gemm", "GatherND") else range(1, len(inputs))
    source, feeds = node_model(operator, 23, inputs, constant=constant, **options)
    graph = frontend.convert(source)
    assert operators(check_export(graph, feeds, rtol=1e-4)) == [operator]
    check_export(graph, feeds, 13, rtol=1e-4)
    check_export(ir.decompose(graph), feeds, rtol=1e-4)


def test_a_product_of_bytes_stays_one_with_a_zero_point_for_each_sample():
    operands = bytes_(2, 3, 4), bytes_(4, 5), bytes_(2, 1, 1), bytes_(5)
    model = check_export(*traced(lambda b, *xs: b.emit(IntegerMatmul(), *xs), *operands))
    assert "MatMul" not in operators(model)


@pytest.mark.parametrize("constant", [(), (1, 2, 3, 4)])
@pytest.mark.parametrize("step", [2**63 - 1, -(2**63)])
def test_a_slice_with_a_huge_step_does_not_overflow(step, constant):
    bounds = [[0], [step], [0], [step]] if step > 0 else [[-1], [step], [0], [step]]
    source, feeds = node_model(
        "Slice", 13, [Fed(floats(5), ("n",)), *map(np.array, bounds)], constant=constant
    )
    check_export(frontend.convert(source), feeds)


@pytest.mark.parametrize("opset", [13, None])
@pytest.mark.parametrize("trips", [0, 3])
def test_loops_stack_items_of_symbolic_shape_even_without_trips(trips, opset):
    def function(b, rows, start):
        def grow(inner, state, trip):
            return [inner.concat([state, start], 0), start, inner.eq(trip, 0)]

        yield from scan(
            b, lambda inner, total, row: [inner.add(total, 1), row, start], [start], [rows]
        )
        yield from while_loop(b, grow, [start], b.lt(0, rows.shape[0]))

    check_export(*traced(function, floats(trips, 2), floats(4), symbolic=True), opset)


@pytest.mark.parametrize("flag", [True, False])
def test_branches_give_outer_values_sequences_and_optionals(flag):
    source = from_text("""g (bool c, float[n] x, seq(float[]) s) => (y, t, has) {
        y, t, o = If(c) <
            then_branch = a () => (y1, t1, o1) {
                y1 = Identity(x) t1 = Identity(s) o1 = Optional(x) },
            else_branch = b () => (y2, t2, o2) {
                y2 = Neg(x) t2 = SequenceInsert(s, x)
                o2 = Optional<type: type_proto = float[n]>() }>
        has = OptionalHasElement(o)
    }""")
    feeds = {"c": np.array(flag), "x": floats(2), "s": [floats(3)]}
    check_export(frontend.convert(source), feeds)
    with pytest.raises(ir.TransformError, match="opset=16"):
        frontend.to_onnx(frontend.convert(source), opset=13)


def test_strings():
    source = from_text("""g (string[n] x) => (parts, counts, matches, sorted, upper) {
        twice = StringConcat(x, x)
        parts, counts = StringSplit<delimiter = "-">(twice)
        matches = RegexFullMatch<pattern = "a.*">(x)
        sorted = Unique(x)
        upper = StringNormalizer<case_change_action = "UPPER", locale = "C">(x)
    }""")
    check_export(frontend.convert(source), {"x": np.array(["b-c", "a", "b-c"], object)})


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("DictVectorizer<int64_vocabulary = [2, 7, 0]>", np.float32([[1.5, 0, 4]])),
        ('CastMap<cast_to = "TO_INT64">', np.int64([[4, 1]])),
        ('CastMap<map_form = "SPARSE", max_map = 4>', np.float32([[4, 0, 1.5, 0]])),
    ],
)
def test_reading_a_map(node, expected):
    text = f"g (map(int64, float) x) => (y) {{ y = ai.onnx.ml.{node}(x) }}"
    model = written(frontend.convert(from_text(text, **{"ai.onnx.ml": 3})))
    feeds = {"x": {2: 1.5, 0: 4.0}}
    assert_close(ir.run(frontend.convert(model), feeds)["y"], expected)
    assert_close(onnxruntime_outputs(model, feeds), [expected])


def test_making_maps():
    text = 'g (float[n, 2] x) => (y) { y = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(x) }'
    model = written(frontend.convert(from_text(text, **{"ai.onnx.ml": 3})))
    assert onnxruntime_outputs(model, {"x": np.float32([[1, 2]])}) == [[{"a": 1, "b": 2}]]


def test_a_tree_comes_back_whole_with_each_kind_of_test():
    modes = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
    x = np.float32([[0], [1], [2], [np.nan], [np.inf]])
    trees = range(2 * len(modes))
    source, feeds = node_model(
        "TreeEnsembleRegressor",
        3,
        [x],
        domain="ai.onnx.ml",
        n_targets=len(trees),
        nodes_treeids=[tree for tree in trees for _ in range(3)],
        nodes_nodeids=[0, 1, 2] * len(trees),
        nodes_featureids=[0, 0, 0] * len(trees),
        nodes_modes=[m for mode in modes * 2 for m in (f"BRANCH_{mode}", "LEAF", "LEAF")],
        nodes_values=[1.0, 0.0, 0.0] * len(trees),
        nodes_missing_value_tracks_true=[0, 0, 0] * len(modes) + [1, 0, 0] * len(modes),
        nodes_truenodeids=[1, 0, 0] * len(trees),
        nodes_falsenodeids=[2, 0, 0] * len(trees),
        target_treeids=list(trees),
        target_nodeids=[1] * len(trees),
        target_ids=list(trees),
        target_weights=[1.0] * len(trees),
    )
    assert operators(check_export(frontend.convert(source), feeds)) == ["TreeEnsembleRegressor"]


def test_a_branch_whose_shapes_clash_fails_only_if_it_is_taken():
    source = from_text("""g (bool c, float[2, 3] x, float[2] v) => (y) {
        y = If(c) <then_branch = t () => (a) { a = Add(x, v) },
                   else_branch = e () => (b) { b = Neg(x) }>
    }""")
    feeds = {"c": np.array(False), "x": floats(2, 3), "v": floats(2)}
    model = check_export(frontend.convert(source), feeds)
    with pytest.raises(ir.EvaluationError, match="must broadcast"):
        ir.run(frontend.convert(model), feeds | {"c": np.array(True)})


def test_a_map_cannot_be_read_once_its_lookup_is_decomposed():
    text = """g (map(int64, float) x) => (y) {
        y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [2]>(x) }"""
    graph = frontend.convert(from_text(text, **{"ai.onnx.ml": 3}))
    with pytest.raises(ir.TransformError, match="keep 'lookup'"):
        frontend.to_onnx(ir.decompose(graph))
    assert operators(written(ir.decompose(graph, ["lookup"]))) == ["DictVectorizer"]
