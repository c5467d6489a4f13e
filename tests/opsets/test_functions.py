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
