import numpy as np
import pytest

import frontend
from tests.support import check_model, from_text

X = np.float32([[1, 2], [3, 4]])


def model_with(calls, *functions, opset=21):
    header = f'<domain: "local", opset_import: ["": {opset}, "local": 1]>'
    text = " ".join(f"{header} {function}" for function in functions)
    return from_text(f"g (float[2, 2] x, bool c = {{1}}) => (y) {{ {calls} }} {text}", local=1)


def test_attribute_references_and_defaults():
    model = model_with(
        "t = local.Scale(x) y = local.Scale<by = 5.0>(t)",
        """Scale <by: float = 2.0> (x) => (y) {
            k = Constant<value_float: float = @by>()
            y = Mul(x, k)
        }""",
    )
    graph = check_model(model, {"x": X}, [10 * X])
    assert graph.outputs["y"].name == "y"


def test_an_omitted_attribute_takes_the_operators_default():
    function = "Total <keep> (x) => (y) { y = ReduceSum<keepdims: int = @keep>(x) }"
    check_model(model_with("y = local.Total(x)", function), {"x": X}, [np.float32([[10]])])
    check_model(model_with("y = local.Total<keep = 0>(x)", function), {"x": X}, [np.float32(10)])


def test_an_omitted_input():
    function = "Total (x, axes) => (y) { y = ReduceSum(x, axes) }"
    check_model(model_with("y = local.Total(x)", function), {"x": X}, [np.float32([[10]])])


def test_a_function_has_its_own_opset():
    function = "Rows (x) => (y) { y = ReduceSum<axes = [1]>(x) }"
    check_model(model_with("y = local.Rows(x)", function, opset=11), {"x": X}, [X.sum(1)[:, None]])


def test_overloads():
    model = model_with(
        "t = local.F(x) y = local.F(t)",
        "F (x) => (y) { y = Add(x, x) }",
        "F (x) => (y) { y = Mul(x, x) }",
    )
    with pytest.raises(frontend.InvalidModelError, match="'F' is defined twice"):
        frontend.convert(model)
    model.functions[1].overload = model.graph.node[1].overload = "square"
    check_model(model, {"x": X}, [4 * X * X])


def test_a_reference_inside_a_subgraph():
    model = model_with(
        "y = local.F<k = 3.0>(x, c)",
        """F <k> (x, c) => (y) { y = If(c) <
            then_branch = t () => (r) { v = Constant<value_float: float = @k>() r = Mul(x, v) },
            else_branch = e () => (r) { r = Identity(x) }> }""",
    )
    check_model(model, {"x": X}, [3 * X])


def test_a_graph_that_is_passed_in_sees_the_callers_names():
    model = model_with(
        "t = Add(x, x) y = local.F<body = b () => (r) { r = Identity(x) }>(t, c)",
        """F <body> (x, c) => (y) {
            y = If(c) <then_branch: graph = @body, else_branch = e () => (r) { r = Identity(x) }>
        }""",
    )
    check_model(model, {"x": X}, [X])
    check_model(model, {"x": X, "c": np.array(False)}, [2 * X])


def test_an_error_names_the_call_and_the_inner_node():
    model = model_with("[outer] y = local.F(x)", "F (x) => (y) { [inner] y = Add(x) }")
    with pytest.raises(frontend.InvalidModelError, match=r"'outer' \(F\).*'outer/inner' \(Add-14"):
        frontend.convert(model)


def test_a_function_cannot_see_the_callers_values():
    model = model_with("y = local.F(x)", "F (a) => (y) { y = Add(a, x) }")
    with pytest.raises(frontend.InvalidModelError, match="'x' is not defined"):
        frontend.convert(model)


def branching(then):
    return f"If(c) <then_branch = t () => (r) {then}, else_branch = e () => (r) {{ r = Neg(x) }}>"


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("{ r = Clip(x, low) }", X),
        ("<float low = {3}> { r = Clip(x, low) }", np.maximum(X, 3)),
        ("{ low = Constant<value_float = 3.0>() r = Clip(x, low) }", np.maximum(X, 3)),
    ],
)
def test_a_subgraphs_own_name_hides_an_omitted_input(then, expected):
    function = f"F (x, c, low) => (y) {{ y = {branching(then)} }}"
    check_model(model_with("y = local.F(x, c)", function), {"x": X}, [expected])


def test_an_omitted_input_is_omitted_from_the_next_call():
    model = model_with(
        "top = Constant<value_float = 3.0>() y = local.F(x, , top)",
        "F (x, a, b) => (y) { y = local.G(x, a, b) }",
        "G (x, low, high) => (y) { y = Clip(x, low, high) }",
    )
    check_model(model, {"x": X}, [np.minimum(X, 3)])


@pytest.mark.parametrize("outputs", ["(y, z)", "(y, other)"])
def test_an_omitted_output_may_need_an_omitted_input(outputs):
    function = f"F (x, other) => {outputs} {{ y = Neg(x) z = Abs(other) }}"
    check_model(model_with("y = local.F(x)", function), {"x": X}, [-X])
    with pytest.raises(frontend.InvalidModelError, match=r"is required|is omitted"):
        frontend.convert(model_with("y, z = local.F(x)", function))


def test_an_omitted_first_output():
    function = "F (x) => (a, b) { a = Neg(x) b = Add(a, a) }"
    check_model(model_with('"", y = local.F(x)', function), {"x": X}, [-2 * X])


def test_a_default_graph_sees_the_functions_names():
    model = model_with(
        "t = Add(x, x) y = local.F(t, c)",
        """F <body: graph = d () => (r) { r = Identity(x) }> (x, c) => (y) {
            y = If(c) <then_branch: graph = @body, else_branch = e () => (r) { r = Neg(x) }>
        }""",
    )
    check_model(model, {"x": X}, [2 * X])


def test_a_graph_that_is_passed_on_keeps_its_own_attributes():
    model = model_with(
        "y = local.F<k = 2.0>(x, c)",
        """F <k> (x, c) => (y) { y = local.G<k = 5.0, body = p () => (r) {
            v = Constant<value_float: float = @k>() r = Mul(x, v) }>(x, c) }""",
        """G <k, body> (x, c) => (y) {
            y = If(c) <then_branch: graph = @body, else_branch = e () => (r) { r = Neg(x) }>
        }""",
    )
    check_model(model, {"x": X}, [2 * X])


def test_a_reference_to_an_omitted_attribute_leaves_the_inner_default():
    model = model_with(
        "y = local.F(x)",
        "F <k> (x) => (y) { y = local.G<by: float = @k>(x) }",
        "G <by: float = 3.0> (x) => (y) { k = Constant<value_float: float = @by>() y = Mul(x, k) }",
    )
    check_model(model, {"x": X}, [3 * X])


def test_a_value_that_passes_through_keeps_its_name():
    model = model_with("y = local.F(x)", "F (a) => (a) { }")
    model.graph.input[0].name = model.graph.node[0].input[0] = "y/x"
    assert check_model(model, {"y/x": X}, [X]).inputs["y/x"].name == "y/x"


@pytest.mark.parametrize(
    ("calls", "cause"),
    [
        ("y = LeakyRelu<alpha: float = @k>(x)", "refers to attribute 'k', but is in no function"),
        ("y = local.F(x, x)", "lists an input twice"),
    ],
)
def test_refusals(calls, cause):
    with pytest.raises(frontend.InvalidModelError, match=cause):
        frontend.convert(model_with(calls, "F (a, a) => (y) { y = Neg(a) }"))
