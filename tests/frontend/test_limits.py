import numpy as np
import pytest
from onnx import GraphProto, TensorProto, helper

import frontend
import ir
from tests.support import check_model, from_text

X = np.float32([1, 2])


def nested_ifs(depth):
    model = from_text("g (float[2] x, bool c) => (y0) { }")
    graph = model.graph
    for level in range(depth):
        node = graph.node.add(op_type="If", input=["c"], output=[f"y{level}"])
        other = [helper.make_node("Identity", ["x"], ["same"])]
        same = helper.make_tensor_value_info("same", TensorProto.FLOAT, None)
        node.attribute.append(
            helper.make_attribute("else_branch", helper.make_graph(other, "e", [], [same]))
        )
        node.attribute.append(helper.make_attribute("then_branch", GraphProto(name="t")))
        graph = node.attribute[-1].g
        graph.output.add(name=f"y{level + 1}")
    graph.node.add(op_type="Add", input=["x", "x"], output=[f"y{depth}"])
    return model


def nested_functions(depth, body="y = local.F{next}(x)"):
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    bodies = [body.format(next=level + 1) for level in range(depth - 1)] + ["y = Add(x, x)"]
    functions = (f"{header} F{level} (x) => (y) {{ {text} }}" for level, text in enumerate(bodies))
    return from_text(f"g (float[2] x) => (y) {{ y = local.F0(x) }} {' '.join(functions)}", local=1)


@pytest.mark.parametrize("depth", [30, 64])
def test_deep_subgraphs(depth):
    check_model(nested_ifs(depth), {"x": X, "c": np.array(True)}, [2 * X])


@pytest.mark.parametrize("depth", [60, 64])
def test_deep_functions(depth):
    check_model(nested_functions(depth), {"x": X}, [2 * X])


@pytest.mark.parametrize("nested", [nested_ifs, nested_functions])
@pytest.mark.parametrize("depth", [65, 1500])
def test_nesting_past_the_limit(nested, depth):
    with pytest.raises(frontend.LimitError, match="deeper than 64"):
        frontend.convert(nested(depth))


def test_protobuf_stops_first_in_a_file():
    assert frontend.convert(nested_ifs(30).SerializeToString()).outputs
    with pytest.raises(frontend.LimitError, match=r"protobuf.*about 31"):
        frontend.convert(nested_ifs(40).SerializeToString())


def test_inlining_past_the_limit():
    model = nested_functions(40, "t = local.F{next}(x) y = local.F{next}(t)")
    with pytest.raises(frontend.LimitError, match="the limit is 5,000,000"):
        frontend.convert(model)


def test_a_recursive_function():
    with pytest.raises(frontend.InvalidModelError, match="function 'F0' is recursive"):
        frontend.convert(nested_functions(2, "y = local.F0(x)"))


def test_a_range_that_no_memory_holds():
    model = from_text("g (int64 a, int64 b, int64 c) => (y) { y = Range(a, b, c) }")
    with pytest.raises(ir.EvaluationError, match="Range"):
        ir.run(frontend.convert(model), {"a": 0, "b": 2**63 - 1, "c": 1})


def test_an_output_that_no_memory_holds():
    model = from_text("g (float[1] x, int64[1] size) => (y) { y = Expand(x, size) }")
    with pytest.raises(ir.EvaluationError, match="Expand"):
        ir.run(frontend.convert(model), {"x": [1], "size": [2**58]})


def test_an_operand_of_too_many_sizes():
    model = from_text("g (float[1] x, int64[1000000000000] size) => (y) { y = Expand(x, size) }")
    with pytest.raises(frontend.LimitError, match="Expand"):
        frontend.convert(model)


def repeated(first, step, last="y = Identity(v40)"):
    steps = " ".join(step.format(a=f"v{i}", b=f"v{i + 1}", t=f"t{i}") for i in range(40))
    constants = "<int64[1] one = {1}, int64[1] two = {2}, int64[1] five = {5}, int64[1] all = {-1}>"
    return from_text(f"g (float[N] x) => (y) {constants} {{ {first} {steps} {last} }}")


@pytest.mark.parametrize(
    "step", ["{b} = Mul({a}, {a})", "{b} = Pow({a}, two)", "{t} = Neg({a}) {b} = Mul({t}, {t})"]
)
def test_a_size_that_is_squared_again_and_again(step):
    model = repeated("v0 = Shape(x)", step, "k = Mod(v40, five) y = ConstantOfShape(k)")
    wrapped = (pow(3, 2**40, 2**64) + 2**63) % 2**64 - 2**63
    check_model(model, {"x": np.zeros(3, np.float32)}, [np.zeros(wrapped % 5, np.float32)])


def test_a_shape_that_is_squared_again_and_again():
    outer = "{t} = Unsqueeze({a}, one) {t}_ = Mul({t}, {a}) {b} = Reshape({t}_, all)"
    graph = frontend.convert(repeated("v0 = Identity(x)", outer))
    assert ir.run(graph, {"x": [-1]})["y"].tolist() == [1]


@pytest.mark.parametrize("constant", ["value_floats=[1.0, 2.0]", "value_ints=[1, 2]"])
@pytest.mark.parametrize(
    "step",
    [
        "{b} = Concat<axis=0>({a}, {a})",
        "{b} = Tile({a}, two)",
        "{t} = SequenceConstruct({a}, {a}) {b} = ConcatFromSequence<axis=0>({t})",
        "{t} = Unsqueeze({a}, one) {t}_ = Mul({t}, {a}) {b} = Reshape({t}_, all)",
    ],
)
def test_a_constant_that_grows_again_and_again(constant, step):
    with pytest.raises(frontend.LimitError, match=r"(over [0-9,]+|more) elements"):
        frontend.convert(repeated(f"v0 = Constant<{constant}>()", step))


def test_a_constant_text_is_not_doubled_while_converting():
    model = repeated('v0 = Constant<value_string="ab">()', "{b} = StringConcat({a}, {a})")
    constants = [node.outputs[0].constant for node in frontend.convert(model).nodes]
    assert max(len(x.item()) for x in constants if x is not None) <= 2**27


def test_deep_sequence_maps():
    model = from_text("g (float[2] x0) => (y0) { }")
    graph = model.graph
    for level in range(64):
        graph.node.add(op_type="SequenceConstruct", input=[f"x{level}"], output=["s"])
        graph.node.append(helper.make_node("ConcatFromSequence", ["m"], [f"y{level}"], axis=0))
        node = graph.node.add(op_type="SequenceMap", input=["s"], output=["m"])
        node.attribute.append(helper.make_attribute("body", GraphProto(name="body")))
        graph = node.attribute[0].g
        graph.input.add(name=f"x{level + 1}")
        graph.output.add(name=f"y{level + 1}")
    graph.node.add(op_type="Neg", input=["x64"], output=["y64"])
    np.testing.assert_array_equal(ir.run(frontend.convert(model), {"x0": X})["y0"], -X)
