import numpy as np
import pytest
from onnx import TensorProto, helper

import frontend
import ir
from ir.core import dims
from ir.ops.containers.prefix import Prefix
from tests.support import Fed, check, check_model, every_version, from_text, node_model, run

f32 = np.float32
A, B, C = f32([1]), f32([2, 3]), f32([4, 5, 6])
X = np.arange(10, dtype=f32).reshape(2, 5)


def test_empty_construct_and_length():
    graph = check("SequenceEmpty", 11, [], [], dtype=TensorProto.INT32)
    assert graph.outputs["y0"].dtype == np.int32
    check("SequenceConstruct", 11, [A, X], [A, X])
    check("SequenceLength", 11, [[A, B]], np.int64(2))


@pytest.mark.parametrize("position", [-3, -1, 0, 2])
def test_positions(position):
    items, at = [A, B, C], np.int32(position)
    check("SequenceAt", 11, [items, at], items[position])
    check("SequenceInsert", 11, [items, X, at], [*items[:position], X, *items[position:]])
    check("SequenceErase", 11, [items, at], [x for x in items if x is not items[position]])


def test_the_default_position_is_the_end():
    check("SequenceInsert", 11, [[A, B], C], [A, B, C])
    check("SequenceErase", 11, [[A, B]], [A])


@pytest.mark.parametrize(
    ("operator", "operands", "position"),
    [("SequenceAt", [], 1), ("SequenceErase", [], -2), ("SequenceInsert", [B], 2)],
)
def test_a_position_out_of_range_fails(operator, operands, position):
    with pytest.raises(ir.EvaluationError, match=f"position {position} is out of range"):
        run(operator, 11, [[A], *operands, np.int64(position)])


def test_appending_twice_to_one_sequence_leaves_each_result_alone():
    model = from_text(
        """g (seq(float[]) s, float[1] a, float[2] b) => (one, two, three) {
          one = SequenceInsert (s, a)
          two = SequenceInsert (one, a)
          three = SequenceInsert (one, b) }"""
    )
    check_model(model, {"s": [C], "a": A, "b": B}, [[C, A], [C, A, A], [C, A, B]])


def test_appending_to_the_longest_prefix_copies_nothing():
    short = Prefix.appended([], 1)
    longer = Prefix.appended(short, 2)
    assert longer._shared is short._shared
    assert (list(short), short[-1], list(longer)) == ([1], 1, [1, 2])


def test_a_known_sequence_disappears():
    model = from_text(
        """g (float[N, 5] x) => (y, z)
           <int64[3] sizes = {2, 0, 3}, int64 last = {-1}, int64 one = {1}> {
          parts = SplitToSequence <axis = -1> (x, sizes)
          y = SequenceAt (parts, last)
          fewer = SequenceErase (parts, one)
          more = SequenceInsert (fewer, x, one)
          z = ConcatFromSequence <axis = 1> (more) }"""
    )
    graph = check_model(model, {"x": X}, [X[:, 2:], np.hstack([X[:, :2], X, X[:, 2:]])])
    assert [y.shape for y in graph.outputs.values()] == [(dims.symbol("N"), n) for n in (3, 10)]
    assert all(isinstance(v.type, ir.TensorType) for node in graph.nodes for v in node.outputs)


@pytest.mark.parametrize("split", ["", ", two", ", sizes"])
@pytest.mark.parametrize("position", ["at", "last"])
def test_one_piece_of_a_symbolic_split(split, position):
    model = from_text(
        f"""g (float[2, N] x, int64 at, int64[K] sizes) => (y)
           <int64 two = {{2}}, int64 last = {{-1}}> {{
          parts = SplitToSequence <axis = 1> (x {split})
          y = SequenceAt (parts, {position}) }}"""
    )
    feeds = {"x": X, "at": -1, "sizes": [4, 1]}
    graph = check_model(model, feeds, [X[:, 4:]])
    if position == "at":
        with pytest.raises(ir.EvaluationError, match="out of range"):
            ir.run(graph, feeds | {"at": 5})


@every_version("SplitToSequence")
@pytest.mark.parametrize("constant", [(), (1,)])
@pytest.mark.parametrize(
    ("split", "cuts"), [(1, [1, 2, 3, 4]), (2, [2, 4]), (7, []), ([1, 0, 4], [1, 1])]
)
@pytest.mark.filterwarnings("ignore:.*keepdims=0 is ignored")
def test_split_to_sequence(version, constant, split, cuts):
    inputs = [Fed(X, (2, "N")), np.int32(split)]
    expected = np.split(X, cuts, 1)
    check("SplitToSequence", version, inputs, expected, axis=-1, keepdims=0, constant=constant)


def test_split_to_sequence_warns_where_onnxruntime_drops_the_axis():
    with pytest.warns(UserWarning, match="'tested'.*keepdims=0 is ignored"):
        run("SplitToSequence", 24, [X, np.int64(1)], keepdims=0, constant=[1])


@pytest.mark.parametrize("x", [X, X[:0]])
def test_split_to_sequence_without_sizes(x):
    check("SplitToSequence", 24, [Fed(x, ("N", 5))], [row[None] for row in x])
    check("SplitToSequence", 24, [x], list(x), keepdims=0)


@pytest.mark.parametrize(
    ("split", "message"), [(0, "positive"), ([2, 2], "add up"), ([6, -1], "negative")]
)
def test_split_to_sequence_refuses_bad_sizes(split, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run("SplitToSequence", 24, [X, np.int64(split)], axis=1, constant=[1])
    with pytest.raises(ir.EvaluationError, match=message):
        run("SplitToSequence", 24, [X, np.int64(split)], axis=1)


def test_concat_from_sequence():
    check("ConcatFromSequence", 11, [[X, X[:, :1]]], np.hstack([X, X[:, :1]]), axis=-1)
    check("ConcatFromSequence", 11, [[X, -X]], np.stack([X, -X], 2), axis=-1, new_axis=1)
    model, _ = node_model("ConcatFromSequence", 11, [[X]], axis=0)
    with pytest.raises(ir.EvaluationError, match="empty sequence"):
        ir.run(frontend.convert(model), {"x0": []})


@pytest.mark.parametrize("items", [[], [A, C]])
def test_sequence_map(items):
    model = from_text(
        """g (seq(float[N]) s, float k, seq(float[N]) t) => (sums, sizes) {
          sums, sizes = SequenceMap (s, k, t) <body = b (x, scale, y) => (sum, size) {
            scaled = Mul (x, scale)
            sum = Add (scaled, y)
            size = Shape (x) }> }""",
        17,
    )
    expected = [[3 * x for x in items], [np.array(x.shape) for x in items]]
    graph = check_model(model, {"s": items, "k": f32(2), "t": items}, expected)
    with pytest.raises(ir.EvaluationError, match="equally long"):
        ir.run(graph, {"s": items, "k": f32(2), "t": [A]})


@every_version("Optional")
def test_optional(version):
    check("Optional", version, [B], B)
    check("Optional", version, [[A, B]], [A, B])
    check("Optional", version, [], None, type=helper.make_tensor_type_proto(TensorProto.FLOAT, [2]))
    with pytest.raises(frontend.InvalidModelError, match="either an input or"):
        run("Optional", version, [])


@every_version("OptionalHasElement")
def test_optional_has_element(version):
    model = from_text("g (optional(float[2]) x) => (y) { y = OptionalHasElement (x) }", version)
    check_model(model, {"x": B}, [np.True_])
    check_model(model, {"x": None}, [np.False_])
    if version >= 18:
        check("OptionalHasElement", version, [B], np.True_)
        check("OptionalHasElement", version, [], np.False_)


@every_version("OptionalGetElement")
def test_optional_get_element(version):
    model = from_text("g (optional(float[N]) x) => (y) { y = OptionalGetElement (x) }", version)
    graph = check_model(model, {"x": B}, [B])
    with pytest.raises(ir.EvaluationError, match="the optional is empty"):
        ir.run(graph, {"x": None})
    if version >= 18:
        check("OptionalGetElement", version, [[A]], [A])
