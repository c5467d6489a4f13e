"""Where PyTorch's own functions differ from the IR's ops, against the interpreter or ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

import frontend
import ir
from tests.support import from_text

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch

RNG = np.random.default_rng(0)
ODD = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, 1, -5, 30, -100, 100])


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def on_torch(function, *arrays):
    from frontend.backends.torch.backend import Runner

    b = ir.Builder()
    feeds = {f"x{i}": np.asarray(x) for i, x in enumerate(arrays)}
    y = function(b, *(b.input(n, ir.TensorType(x.dtype, x.shape)) for n, x in feeds.items()))
    graph = b.finish({f"y{i}": x for i, x in enumerate(y if isinstance(y, tuple) else [y])})
    return [*Runner(graph)(feeds).values()], graph, feeds


CASES = {
    **{
        name: (lambda b, x, name=name: getattr(b, name)(x), ODD)
        for name in ("relu", "elu", "leaky_relu", "sigmoid", "softplus", "gelu")
    },
    "crossed limits": (lambda b, x: b.clip(x, 2.0, 1.0), ODD),
    "top_k with ties": (lambda b, x: b.top_k(x, 7), ODD),
    "bottom_k": (lambda b, x: b.top_k(x, 11, largest=False), ODD),
    "likely log_softmax": (ir.Builder.log_softmax, np.float32([[0, -20], [0, -np.inf], [1, 1]])),
    "conv of no window": (ir.Builder.conv, normal(1, 2, 2), normal(3, 2, 3)),
    "conv of no batch": (ir.Builder.conv, normal(0, 2, 4), normal(3, 2, 3)),
    "conv of padding": (lambda b, x, w: b.conv(x, w, before=3), normal(1, 2, 0), normal(3, 2, 3)),
    "conv in four axes": (ir.Builder.conv, normal(1, 1, 2, 2, 3, 2), normal(2, 1, 2, 1, 2, 1)),
    "conv_transpose, cut and lengthened": (
        lambda b, x, w, bias: b.conv_transpose(x, w, bias, strides=2, before=1, after=-2, groups=2),
        *(normal(1, 2, 3), normal(2, 2, 3), normal(4)),
    ),
    "widely padded pool": (lambda b, x: b.max_pool(x, 2, before=3, after=3), normal(1, 1, 2, 2)),
    "pool of int64": (
        lambda b, x: b.max_pool(x, 2, before=2, dilations=2),
        np.int64([[[-(2**62) - 1, -7, -9]]]),
    ),
    "mean of a window": (lambda b, x: b.avg_pool(x, 3, before=1, after=1), normal(1, 2, 4, 4)),
    "last write wins": (
        lambda b, x, i, u: b.scatter(x, [i], u),
        *(normal(3, 2), np.int64([1, -2, 0, 1]), normal(4, 2)),
    ),
    "scalar index": (lambda b, x, i: b.take(x, i, 1), normal(2, 3, 2), np.int32(-1)),
    "blind query": (
        ir.Builder.attention,
        *(normal(1, 4, 2, 8), normal(1, 2, 3, 8), normal(1, 2, 3, 8)),
        np.float32([[-np.inf] * 3, [0, -np.inf, 1]]),
    ),
    "attention to no key": (
        ir.Builder.attention,
        *(normal(1, 1, 2, 8), normal(1, 1, 0, 8), normal(1, 1, 0, 8)),
    ),
    "batch norm of no channel": (ir.Builder.batch_norm, normal(2, 0, 3), *[normal(0)] * 4),
    "norm of nothing": (ir.Builder.normalize, normal(2, 0)),
    **{
        f"product of {x} and {w} plus {bias}": (
            lambda b, x, w, bias: b.add(bias, b.matmul(x, w)),
            *(np.abs(normal(*shape)) for shape in (x, w, bias)),
        )
        for x, w, bias in [
            ((2, 3, 4), (4, 5), (5,)),
            ((0, 4), (4, 5), (5,)),
            ((2, 0), (0, 5), (5,)),
            ((3, 4), (2, 4, 5), (5,)),
            ((3, 4), (4, 1), (5,)),
            ((3, 4), (4, 3), (3, 1)),
        ]
    },
    "power of uint32": (ir.Builder.pow, np.uint32([3, 2**32 - 1]), np.uint32([21, 3])),
    "power of int32": (ir.Builder.pow, np.int32([2, -1, 1, 0]), np.int32([-1, -3, -2, 0])),
    "least over -1": (ir.Builder.div, np.int32([-(2**31), 7]), np.int32([-1, -2])),
    "quotient of uint64": (ir.Builder.div, np.uint64([2**64 - 1, 5]), np.uint64([3, 2**63])),
    "sum of int4": (ir.Builder.add, *[np.array([7, -8], ml_dtypes.int4)] * 2),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_kernel_means_what_its_op_does(case):
    found, graph, feeds = on_torch(*case)
    for y, expected in zip(found, ir.run(graph, feeds).values(), strict=True):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(y, expected, rtol=2e-5, atol=1e-30, strict=True)
        else:
            np.testing.assert_array_equal(y, expected, strict=True)


@pytest.mark.parametrize("name", ["float4_e2m1fn", "float8_e4m3fn", "float8_e5m2", "bfloat16"])
def test_a_cast_rounds_as_ml_dtypes_does(name):
    x, dtype = np.float32([*np.arange(-7, 7, 0.125), 464, 465, 1e9]), getattr(ml_dtypes, name)
    (y,), *_ = on_torch(lambda b, x: b.cast(x, dtype), x)
    np.testing.assert_array_equal(y.astype(np.float32), x.astype(dtype).astype(np.float32))


def test_a_double_is_rounded_once():
    (y,), *_ = on_torch(lambda b, x: b.cast(x, np.float16), np.float64([1 + 2**-11 + 2**-40]))
    assert y[0] == 1 + 2**-10


@pytest.mark.parametrize(
    "body",
    [
        "y = LogSoftmax(x)",
        "y = Gelu(x)",
        "i = Constant <value = int64[2, 1] {0, 0}> ()  u = Exp(x)  y = ScatterND(x, i, u)",
        "p = Constant <value_ints = [0, 1, 1, 0]> ()  fill = ReduceSum <keepdims = 0> (x)"
        "  y = Pad(x, p, fill)",
    ],
)
def test_gradients_match_finite_differences(body):
    model = from_text(f"g (float[2, 2] x) => (y) {{ {body} }}", opset=21)
    x = torch.tensor([[3.0, -1], [0.5, 0.5]], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(frontend.to_torch(frontend.convert(model)).double(), x)


def test_a_spelled_out_layer_becomes_pytorchs_own():
    text = """g (float[1, 2] x) => (y)
        <float[2, 2] w = {1, 2, 3, 4}, float[2] c = {2, 1},
         float root = {1.4142135}, float one = {1}, float half = {0.5}> {
            p = MatMul(x, w)  z = Add(p, c)
            s = Div(z, root)  e = Erf(s)  gate = Add(e, one)  m = Mul(z, gate)  y = Mul(m, half)
        }"""
    module, x = frontend.to_torch(frontend.convert(from_text(text, 21))), torch.tensor([[1.0, -1]])
    np.testing.assert_allclose(module(x).detach(), [[0, -0.158655]], atol=1e-6)
    called = {str(node.target) for node in torch.export.export(module, (x,)).graph.nodes}
    assert {"aten.linear.default", "aten.gelu.default"} <= called
    assert set(module.state_dict()) == {"w", "c"}
