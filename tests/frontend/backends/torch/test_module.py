"""The module of ``to_torch``: its weights, and what PyTorch users do with a module."""

import copy
import io

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import frontend
import ir
from tests.support import from_text

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch

DENSE = """g (float[N, 2] x) => (y)
    <float[2, 2] w = {1, 2, 3, 4}, float[2] a = {0, 0}, float[2] b = {0, 0}, float half = {0.5}> {
    h = Gemm <transB = 1> (x, w, a)
    r = Relu(h)
    s = Mul(r, half)
    y = Add(s, b)
}"""
NAMES = ["a.b", "a", "a.b.c", "/x/y:0", "training", "m.to.w", "p..q", "0", 'q"\n', "class", "graph"]


def module_of(text, **options):
    return frontend.to_torch(frontend.convert(from_text(text, opset=21), **options))


def chain_of(names):
    """``x`` times 2, 3, 4 and so on."""
    weights = [numpy_helper.from_array(np.float32([i]), name) for i, name in enumerate(names, 2)]
    nodes = [helper.make_node("Mul", [f"x.{i}", w], [f"x.{i + 1}"]) for i, w in enumerate(names)]
    x, y = (helper.make_tensor_value_info(f"x.{i}", 1, [1]) for i in (0, len(names)))
    model = helper.make_model(helper.make_graph(nodes, "g", [x], [y], weights))
    return frontend.to_torch(frontend.convert(model))


def test_small_weights_get_their_own_gradients():
    module = module_of(DENSE)
    module(torch.tensor([[1.0, 10]])).sum().backward()
    found = {name: x.grad.tolist() for name, x in module.named_parameters() if x.requires_grad}
    assert found == {"w": [[0.5, 5], [0.5, 5]], "a": [0.5, 0.5], "b": [1, 1]}
    assert module.state_dict().keys() == {"w", "a", "b", "half"}


def test_a_norm_keeps_its_weights_of_ones_and_zeros():
    module = module_of("""g (float[N, 2] x) => (y)
        <float[2] g = {1, 1}, float[2] b = {0, 0}, float two = {2}, float tiny = {1e-9}> {
        axes = Constant <value_ints = [1]> ()
        mean = ReduceMean(x, axes)  d = Sub(x, mean)  p = Pow(d, two)  v = ReduceMean(p, axes)
        e = Add(v, tiny)  s = Sqrt(e)  n = Div(d, s)  h = Mul(n, g)  y = Add(h, b)
    }""")
    module.load_state_dict({"g": torch.tensor([2.0, 3]), "b": torch.tensor([10.0, 20])})
    x = torch.tensor([[0.0, 4]])
    assert module(x).tolist() == [[8, 23]]
    assert "layer_norm" in str(torch.export.export(module, (x,)).graph)


def test_statistics_are_frozen():
    module = module_of("""g (float[N, 1] x) => (y)
        <float[1] g = {1}, float[1] b = {0}, float[1] mean = {1}, float[1] variance = {4}> {
        y = BatchNormalization(x, g, b, mean, variance)
    }""")
    assert [name for name, x in module.named_parameters() if x.requires_grad] == ["g", "b"]
    module.requires_grad_()(torch.tensor([[5.0]])).backward()
    assert module.mean.grad.item() == pytest.approx(-0.5, rel=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "g (float[2] x) => (y) <float w = {3}> { y = Mul(x, w) }",
        "g (float[2] x, float[2] w) => (y) <float[2] w = {3, 3}> { y = Mul(x, w) }",
        "g (float[2] x) => (y) { w = Constant <value = float[2] {3, 3}> ()  y = Mul(x, w) }",
    ],
)
def test_other_ways_to_store_a_weight(text):
    module = module_of(text)
    module(torch.tensor([1.0, 10])).sum().backward()
    assert module.w.grad.sum() == 11


def test_any_name_is_kept():
    module, x = chain_of(NAMES), torch.ones(1)
    expected = {name: i for i, name in enumerate(NAMES, 2)}
    assert {name: w.item() for name, w in module.named_parameters()} == expected
    assert {name: w.item() for name, w in module.state_dict().items()} == expected
    assert module.train().training is True
    assert torch.export.export(module, (x,)).module()(x) == np.prod([*expected.values()])
    outer = torch.nn.Sequential(module)
    outer.load_state_dict({f"0.{name}": torch.tensor([2.0]) for name in NAMES})
    assert outer(x) == 2 ** len(NAMES)


def test_a_dotted_name_is_a_path():
    module = chain_of(["layers.0.weight", "layers.0.bias"])
    assert module.get_submodule("layers.0").bias == 3
    new = {"layers.0.weight": torch.tensor([5.0])}
    assert torch.func.functional_call(module, new, torch.ones(1)) == 15


def saved_and_loaded(module):
    torch.save(module, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_a_copy_has_weights_of_its_own(duplicate):
    module, x = chain_of(["a", "a.b"]), torch.ones(1)
    module.load_state_dict({"a": torch.tensor([5.0]), "a.b": torch.tensor([7.0])})
    twin = duplicate(module)
    module.a.data.zero_()
    assert (module(x), twin(x)) == (0, 35)
    del module
    assert twin.state_dict().keys() == {"a", "a.b"}


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_it_moves_to_another_dtype_and_back(dtype):
    module = module_of("""g (float[N] x, int64[N] hidden) => (y) <float[1] w = {2}> {
        least = Constant <value_float = -3.4e38> ()
        flags = Cast <to = 1> (hidden)
        mask = Mul(flags, least)  h = Mul(x, w)  scores = Add(h, mask)  y = Softmax(scores)
    }""")
    x, hidden, dtype = torch.ones(3), torch.tensor([0, 1, 0]), getattr(torch, dtype)
    y = module.to(dtype)(x.to(dtype), hidden)
    assert (y.dtype, y.tolist()) == (dtype, [0.5, 0, 0.5])
    with pytest.raises(ir.InputError, match=f"'x' is torch.float32, but the module takes {dtype}"):
        module(x, hidden)
    assert module.float()(torch.tensor([0, 1e6, 0]), hidden).tolist() == [0.5, 0, 0.5]


def test_it_moves_to_another_device_and_back():
    module = module_of("""g (float[N] x) => (y) <float[1] w = {2}> {
        zero = Constant <value_int = 0> ()  one = Constant <value_int = 1> ()
        three = Constant <value_float = 3.0> ()
        n = Size(x)  places = Range(zero, n, one)  f = Cast <to = 1> (places)
        h = Mul(f, w)  y = Sum(x, h, three)
    }""")
    state = copy.deepcopy(module.state_dict())
    assert module.to("meta")(torch.ones(2, device="meta")).is_meta
    module.to_empty(device="cpu").load_state_dict(state)
    assert module(torch.ones(2)).tolist() == [4, 6]


@pytest.mark.parametrize(("kind", "held_as"), [("int8", "int8"), ("int4", "int8")])
def test_quantized_weights_are_buffers(kind, held_as):
    model = from_text(
        """g (float[1, 2] x) => (y) <float s = {0.5}> {
        w = DequantizeLinear(q, s)  t = Transpose(w)  y = MatMul(x, t) }""",
        opset=21,
    )
    code = getattr(onnx.TensorProto, kind.upper())
    model.graph.initializer.append(helper.make_tensor("q", code, [2, 2], [2, -4, 6, 0]))
    module = frontend.to_torch(frontend.convert(model)).double()
    assert dict(module.named_buffers())["q"].dtype == getattr(torch, held_as)
    assert module(torch.tensor([[1.0, 10]]).double()).tolist() == [[-19, 3]]
    assert (
        frontend.replace_weights(model, module.state_dict()).graph.initializer[1].data_type == code
    )


def test_inputs_go_by_position_or_name_and_are_checked():
    module = module_of("""g (float[N] w, float[N] x) => (y, z) <float[2] w = {1, 2}> {
        y = Sub(x, w)  z = Neg(x) }""")
    x = torch.tensor([10.0, 20])
    assert [y.tolist() for y in module(x)] == [[9, 18], [-10, -20]]
    assert module(w=x, x=x)[0].tolist() == [0, 0]
    with pytest.raises(ir.InputError, match="must hold tensors, not ndarray"):
        module(x.numpy())
    with pytest.raises(ir.InputError, match=r"has shape \[3\]"):
        module(torch.ones(3))


def test_strings_are_refused():
    with pytest.raises(ir.TransformError, match="no tensors of strings, which 'x' needs"):
        module_of("g (string[2] x) => (y) { y = Identity(x) }")


def test_the_example_lowers_the_loss_on_onnxruntime(tmp_path, capsys):
    from examples import fine_tune

    rng = np.random.default_rng(0)
    x = rng.standard_normal((64, 2), np.float32)
    np.savez(tmp_path / "data.npz", x=x, labels=(x[:, 0] > x[:, 1]).astype(int))
    onnx.save(from_text(DENSE.replace("(y)", "(float[N, 2] y)"), opset=21), tmp_path / "m.onnx")
    paths = [str(tmp_path / name) for name in ("m.onnx", "data.npz", "tuned.onnx")]
    fine_tune.main([*paths, "--steps=100", "--rate=0.1"])
    before, after = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert after < before / 2


def test_the_released_example_runs_on_arrays():
    from examples import torch_backend

    run = torch_backend.build(frontend.convert(from_text(DENSE, opset=21)), device="cpu")
    assert run({"x": np.float32([[1, 10]])})["y"].tolist() == [[10.5, 21.5]]
