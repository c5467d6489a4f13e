"""Models that bend the rules, as exporters and editing scripts leave them."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import frontend
import ir
from ir.core import dtypes
from tests.support import assert_close, check_model, from_text, run_typed

X = np.float32([1, 2])


def square_plus_x():
    return from_text("g (float[2] x) => (float[2] y) { t = Mul(x, x) y = Add(t, x) }")


def assert_works(model):
    return check_model(model, {"x": X}, [X * X + X])


def test_nodes_out_of_order():
    assert_works(from_text("g (float[2] x) => (y) { y = Add(t, x) t = Mul(x, x) }"))


def test_subgraph_nodes_out_of_order_and_a_capture_made_later():
    model = from_text("""g (float[2] x, bool c) => (y) {
        y = If(c) <
            then_branch = a () => (r) { r = Add(u, x) u = Identity(t) },
            else_branch = b () => (r) { r = Identity(x) }>
        t = Mul(x, x)
    }""")
    check_model(model, {"x": X, "c": np.array(True)}, [X * X + X])


def test_repeated_node_names():
    model = square_plus_x()
    for node in model.graph.node:
        node.name = "same"
    assert_works(model)


@pytest.mark.parametrize("name", ["a b", "%0", 'q"\\', "\x1b[31m\n", "名前", "0"])
def test_any_characters_in_value_names(name):
    model = square_plus_x()
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = name
    lines = str(assert_works(model)).split("\n")
    assert len(lines) == 4
    assert all(line.isprintable() for line in lines)


def test_the_domain_spelled_out_and_unused_imports():
    model = square_plus_x()
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    model.opset_import.add(domain="com.unknown", version=7)
    model.opset_import.add(domain="ai.onnx.ml", version=99)
    assert_works(model)


@pytest.mark.parametrize("dim", [-1, "?", "", None])
def test_each_nameless_dim_is_its_own_unknown(dim):
    model = square_plus_x()
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, [dim, dim]))
    x = np.ones((2, 3), np.float32)
    rows, columns = check_model(model, {"x": x}, [2 * x]).outputs["y"].type.shape
    assert rows != columns


@pytest.mark.parametrize("name", ["batch size", "past + 1", "2*N"])
def test_a_dim_name_is_only_a_name(name):
    model = square_plus_x()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    (size,) = assert_works(model).outputs["y"].type.shape
    assert (str(size), size.symbols, size.evaluate({name: 3})) == (name, {name}, 3)


def test_an_input_without_a_shape_and_an_output_without_a_type():
    model = square_plus_x()
    model.graph.input[0].type.tensor_type.ClearField("shape")
    model.graph.output[0].ClearField("type")
    assert assert_works(model).outputs["y"].type.shape is None


def test_stale_declarations_are_ignored():
    model = from_text("g (float[2] x) => (int64[7] y) <bool[9] t> { t = Mul(x, x) y = Add(t, x) }")
    assert str(assert_works(model).outputs["y"].type) == "float[2]"


def test_outputs_that_are_inputs_initializers_or_listed_twice():
    model = from_text("g (float[2] x) => (x, w, y, y) <float w = {5}> { y = Add(x, w) }")
    expected = {"x": X, "w": np.float32(5), "y": X + 5}
    assert_close(run_typed(frontend.convert(model), {"x": X}), expected)
    assert_close(list(frontend.backend.run_model(model, [X])), [*expected.values(), X + 5])


def test_initializers_that_are_listed_as_inputs():
    model = from_text("g (float[2] x, float w = {5}) => (y) { y = Add(x, w) }")
    graph = check_model(model, {"x": X}, [X + 5])
    assert_close(ir.run(graph, {"x": X, "w": np.float32(1)})["y"], X + 1)
    assert list(frontend.convert(model, freeze_defaults=True).inputs) == ["x"]
    model.ir_version = 3
    assert list(check_model(model, {"x": X}, [X + 5]).inputs) == ["x"]


def test_dead_nodes_are_not_translated():
    assert_works(
        from_text("""g (float[2] x) => (y) {
            unused = NoSuchOperator(undefined)
            t = Mul(x, x)
            y = Add(t, x)
        }""")
    )


def test_trailing_empty_inputs_and_outputs():
    model = square_plus_x()
    model.graph.node[0].input.extend(["", ""])
    model.graph.node[1].output.append("")
    assert_works(model)


def test_a_sparse_initializer():
    model = from_text("g (float[2] x) => (y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.float32([7]), "w")
    indices = numpy_helper.from_array(np.int64([1]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    check_model(model, {"x": X}, [np.float32([1, 9])])


@pytest.mark.parametrize(
    "dtype", sorted(dtypes.NUMBERS | {dtypes.BOOL, np.dtype(np.complex64)}, key=str), ids=str
)
def test_typed_fields_and_raw_data(dtype):
    array = np.ones((3, 3), np.float32).astype(dtype)
    code = helper.np_dtype_to_tensor_dtype(dtype)
    for tensor in (
        helper.make_tensor("w", code, [3, 3], array),
        numpy_helper.from_array(array, "w"),
    ):
        model = from_text("g () => (w) { }")
        model.graph.initializer.append(tensor)
        check_model(model, {}, [array])


def test_a_huge_constant_that_only_feeds_shape():
    model = from_text("""g () => (y) <int64[2] s = {1000000, 1000000}> {
        huge = ConstantOfShape(s)
        y = Shape(huge)
    }""")
    assert len(check_model(model, {}, [np.int64([10**6, 10**6])]).nodes) == 1


def relu_of(shape):
    model = from_text("g (float[1] x, float[1] z) => (y, w) { y = Relu(x) w = Relu(z) }")
    for item in model.graph.input:
        item.CopyFrom(helper.make_tensor_value_info(item.name, TensorProto.FLOAT, shape))
    return model


@pytest.mark.parametrize("name", ["None", "null", "unk__", "Unknown", "dynamic", "*", "??", "-2"])
def test_a_placeholder_name_ties_no_axes(name):
    x, z = np.ones((2, 3), np.float32), np.ones((4, 5), np.float32)
    with pytest.warns(UserWarning, match="are taken as open.*input 'x', input 'z'"):
        check_model(relu_of([name, name]), {"x": x, "z": z}, [x, z])


@pytest.mark.parametrize("name", ["N", "unk__7", "dynamic_batch"])
def test_any_other_name_is_one_size(name):
    with pytest.raises(ir.InputError, match="name them apart with the shapes= argument"):
        ir.run(frontend.convert(relu_of([name])), {"x": X, "z": X[:1]})


def test_a_placeholder_on_one_axis_stays_its_name():
    graph = frontend.convert(from_text("g (float[dynamic, 3] x) => (y) { y = Relu(x) }"))
    assert str(graph.inputs["x"].type) == "float[dynamic, 3]"


def decoder(flag="c", cache="k", otherwise="Neg(x)", more=""):
    return from_text(f"""g (float[B, S] x, float[B, S] "{cache}", bool[1] {flag} {more}) => (y) {{
        y = If({flag}) <
            then_branch = a () => (r) {{ r = Add(x, "{cache}") }},
            else_branch = b () => (r) {{ r = {otherwise} }}
        >
    }}""")


@pytest.mark.parametrize(("flag", "name"), [("use_cache_branch", "past_key_values.0"), ("c", "k")])
def test_an_input_that_is_switched_off_may_be_fed_empty(flag, name):
    model, x = decoder(flag, name), X[None]
    for cache, cached, expected in [(x[:, :0], False, -x), (x, True, x + x)]:
        graph = check_model(model, {"x": x, name: cache, flag: np.array([cached])}, [expected])
    assert str(graph.inputs[name].type) == "float[B, past_S]"


def test_a_switched_input_may_be_cast_outside_the_branch_and_passed_on():
    model, x = decoder(), X[None]
    model.graph.input[1].name = "half"
    model.graph.input[1].type.tensor_type.elem_type = TensorProto.FLOAT16
    model.graph.node.append(helper.make_node("Cast", ["half"], ["k"], to=TensorProto.FLOAT))
    model.graph.output.add(name="half")
    empty = np.float16(x[:, :0])
    check_model(model, {"x": x, "half": empty, "c": np.array([False])}, [-x, empty])


def test_a_switched_input_takes_no_name_that_is_in_use():
    inputs = frontend.convert(decoder(more=", float[past_S] other")).inputs
    assert len({inputs["x"].shape[1], inputs["k"].shape[1], inputs["other"].shape[0]}) == 3


def test_an_input_that_both_branches_read_keeps_its_sizes():
    feeds = {"x": X[None], "k": X[None, :0], "c": [False]}
    with pytest.raises(ir.InputError, match="name them apart with the shapes= argument"):
        ir.run(frontend.convert(decoder(otherwise="Sub(x, k)")), feeds)


def test_a_description_that_is_not_utf8():
    model = from_text("g (float[2] x) => (y) { y = Neg(x) }")
    model.doc_string = "cafe"
    graph = frontend.convert(model.SerializeToString().replace(b"cafe", b"caf\xe9"))
    assert frontend.to_onnx(graph).doc_string == r"caf\xe9"
