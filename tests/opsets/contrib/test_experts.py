import ml_dtypes
import numpy as np
import pytest

import frontend
import ir
from tests.support import node_model
from tests.support.contrib import DOMAIN, agree, integers, opinion, run_contrib
from tests.support.exporting import check_export
from tests.support.samples import normal, symbolic

EXPERTS, HIDDEN, INNER = 5, 64, 32
X, LOGITS = normal(1, 2, HIDDEN), np.float32([[1, 1, 1, 1, 0], [0.5, 2, 1.99, -1, 1.97]])
TOKENS = [symbolic(X, "n", "s"), symbolic(LOGITS, "tokens")]
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "k": 2}
CLAMPED = {"swiglu_limit": 0.8, "activation_alpha": 1.7, "activation_beta": 1.0}
SHAPES = [(EXPERTS, 2 * INNER, HIDDEN), (EXPERTS, HIDDEN, INNER)]
FUSED, DOWN = (normal(*shape) / 8 for shape in SHAPES)
BIASES = [normal(*shape[:2], seed=i) for i, shape in enumerate(SHAPES)]
GATE, UP = FUSED[:, ::2], FUSED[:, 1::2]


def floats(first, second):
    return [*TOKENS, np.float32(first), BIASES[0], np.float32(second), BIASES[1]]


@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "identity"])
@pytest.mark.parametrize("normalizes", [0, 1])
def test_activations(activation, normalizes):
    options = {"activation_type": activation, "normalize_routing_weights": normalizes, "k": 3}
    agree("MoE", [*TOKENS, GATE, None, DOWN], **options)


@pytest.mark.parametrize("options", [{}, CLAMPED])
def test_swiglu_in_each_layout(options):
    """onnxruntime's CPU has only the interleaved one."""
    expected = opinion("MoE", floats(FUSED, DOWN), **SWIGLU, **options)
    agree("MoE", floats(FUSED, DOWN), expected=expected, **SWIGLU, **options)
    gate, up = BIASES[0][:, ::2], BIASES[0][:, 1::2]
    joined = [np.concatenate([GATE, UP], 1), np.concatenate([gate, up], 1), DOWN, BIASES[1]]
    for fusion, weights in ((2, joined), (0, [GATE, gate, DOWN, BIASES[1], UP, up])):
        layout = SWIGLU | {"swiglu_fusion": fusion}
        agree("MoE", [*TOKENS, *weights], expected=expected, **layout, **options)


def test_weights_declared_the_older_way_round():
    agree("MoE", [*TOKENS, GATE.reshape(-1, HIDDEN, INNER), None, DOWN.reshape(-1, INNER, HIDDEN)])


def test_weights_of_open_sizes():
    weights = [symbolic(x, "e", f"rows{i}", f"columns{i}") for i, x in enumerate((FUSED, DOWN))]
    agree("MoE", [*TOKENS, weights[0], None, weights[1]], **SWIGLU)


def test_no_tokens():
    tokens = [symbolic(X[0, :0], "tokens"), symbolic(LOGITS[:0], "tokens")]
    agree(
        "QMoE",
        [*tokens, *quantized(packed(4), scales(4, 16))[2:]],
        block_size=16,
        expected=[X[0, :0]],
        **SWIGLU,
    )


def by_hand(activate, routes):
    """``routes`` has each token's experts and their shares."""
    rows = [
        sum(share * DOWN[e] @ activate(GATE[e] @ x, UP[e] @ x) for e, share in chosen.items())
        for x, chosen in zip(X[0], routes, strict=True)
    ]
    return [np.float32([rows])]


def silu(x):
    return x / (1 + np.exp(-x))


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(
    ("options", "activate"),
    [
        ({"activation_type": "silu"}, lambda g, u: silu(g) * u),
        ({"activation_type": "relu2"}, lambda g, u: np.maximum(g, 0) ** 2 * u),
        ({"activation_type": "geglu", "swiglu_fusion": 1}, lambda g, u: gelu(g) * u),
        (
            {"activation_type": "swiglu", "swiglu_limit": 0.5, "swiglu_limit_after_activation": 1},
            lambda g, u: np.minimum(silu(g), 0.5) * u.clip(-0.5, 0.5),
        ),
    ],
)
def test_activations_that_only_gpus_have(options, activate):
    weights = [FUSED, None, DOWN] if "swiglu_fusion" in options else [GATE, None, DOWN, None, UP]
    expected = by_hand(activate, [{3: 1}, {1: 1}])
    agree("MoE", [*TOKENS, *weights], expected=expected, normalize_routing_weights=1, **options)


def test_the_sparse_mixer_shares_among_near_rivals():
    first, second = (1 / np.exp(gaps).sum() for gaps in ([0, -0.01, -0.03], [0, -0.02]))
    expected = by_hand(lambda g, u: g.clip(0), [{3: 1 / 4, 2: 1 / 3}, {1: first, 2: second}])
    agree("MoE", [*TOKENS, GATE, None, DOWN], expected=expected, k=2, use_sparse_mixer=1)


def quantized(weights, scales, more=None):
    layers = [x for layer in zip(weights, scales, BIASES, strict=True) for x in layer]
    given = dict(enumerate([*TOKENS, *layers])) | (more or {})
    return [given.get(position) for position in range(max(given) + 1)]


def packed(bits):
    return [integers(*shape[:2], shape[2] * bits // 8, seed=i) for i, shape in enumerate(SHAPES)]


def scales(bits, block):
    grids = [(*shape[:2], shape[2] // block) if block else shape[:2] for shape in SHAPES]
    return [np.abs(normal(*grid)) / 2 ** (bits + 2) for grid in grids]


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("block", [None, 16])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_integers(bits, block, has_zeros):
    units = scales(bits, block)
    zeros = [integers(*x.shape[:-1], -(-x.shape[-1] * bits // 8)) for x in units]
    inputs = quantized(packed(bits), units, dict(enumerate(zeros, 11)) if has_zeros else None)
    agree("QMoE", inputs, expert_weight_bits=bits, block_size=block, **SWIGLU, **CLAMPED)


@pytest.mark.parametrize("normalizes", [0, 1])
def test_separate_routing_weights(normalizes):
    weights = np.float32([[1, 2, 3, -1, 5], [1, 0.5, 2, 4, 5]])
    inputs = quantized(packed(4), scales(4, None), {14: weights})
    agree("QMoE", inputs, normalize_routing_weights=normalizes, **SWIGLU)


def test_a_separate_third_projection():
    (fused, down), (units, down_units) = packed(4), scales(4, 16)
    zeros = [integers(*x.shape[:2], x.shape[2] // 2) for x in (units, down_units)]
    options = {"block_size": 16, **SWIGLU}
    inputs = quantized([fused, down], [units, down_units], dict(enumerate(zeros, 11)))
    expected = opinion("QMoE", inputs, **options)
    gate, up = ([x[:, i::2] for x in (fused, units, BIASES[0], zeros[0])] for i in (0, 1))
    inputs = [*TOKENS, *gate[:3], *inputs[5:8], *up[:3], gate[3], zeros[1], up[3]]
    agree("QMoE", inputs, expected=expected, **options | {"swiglu_fusion": 0})


def codes(x, bits):
    fields = np.unpackbits(x, -1, bitorder="little").reshape(*x.shape[:-1], -1, bits)
    return fields @ 2 ** np.arange(bits)


@pytest.mark.parametrize("widths", [(3, 3), (8, 2)])
def test_three_bits_and_mixed_widths(widths):
    weights = [packed(bits)[i] for i, bits in enumerate(widths)]
    units = [scales(bits, 32)[i] for i, bits in enumerate(widths)]
    real = [
        (codes(w, n) - 2 ** (n - 1)) * s.repeat(32, 2)
        for w, s, n in zip(weights, units, widths, strict=True)
    ]
    options = SWIGLU | {"k": 4, "normalize_routing_weights": 1}
    expected = opinion("MoE", floats(*real), **options)
    options |= {f"fc{i}_expert_weight_bits": widths[i == 2] for i in (1, 2, 3)}
    agree("QMoE", quantized(weights, units), expected=expected, block_size=32, **options)


@pytest.mark.parametrize(
    ("kind", "block", "dtype"),
    [("fp4", 32, ml_dtypes.float8_e8m0fnu), ("nvfp4", 16, ml_dtypes.float8_e4m3fn)],
)
@pytest.mark.parametrize("more", [{}, {14: normal(2, EXPERTS)}])
def test_fp4(kind, block, dtype, more):
    weights, units = packed(4), [(x * 64 + 0.5).astype(dtype) for x in scales(4, block)]
    gains = np.float32(0.5 ** (5 + integers(2, EXPERTS) % 3))  # onnxruntime rounds to bfloat16
    more = more | dict(enumerate(gains, 15))
    options = SWIGLU | {"quant_type": kind, "block_size": block, "constant": (3, 6)}
    options |= {"normalize_routing_weights": int(14 in more)}
    expected = opinion("QMoE", quantized(weights, units, more), weights_prepacked=1, **options)
    agree(
        "QMoE", quantized(weights, units, more), expected=expected, weights_prepacked=1, **options
    )
    columns = [codes(x, 4).swapaxes(1, 2) for x in weights]
    weights = [np.uint8(x[..., ::2] + 16 * x[..., 1::2]) for x in columns]
    agree("QMoE", quantized(weights, units, more), expected=expected, **options)
    if kind == "fp4":
        inputs = quantized(weights, units, more | {17: np.float32([2]), 18: np.float32([2])})
        agree("QMoE", inputs, expected=expected, **options | {"quant_type": "wfp4afp8"})


@pytest.mark.parametrize("block", [None, 48])
def test_fp8(block):
    weights = [(x * 8).astype(ml_dtypes.float8_e4m3fn) for x in (FUSED, DOWN)]
    if block:
        units = [normal(EXPERTS, 2, 2) / 8, normal(EXPERTS, 2, 1) / 8]
        spread = [
            x.repeat(48, 1).repeat(48, 2)[:, :n, :k]
            for x, (_, n, k) in zip(units, SHAPES, strict=True)
        ]
        inputs = quantized(weights, units)
    else:
        spread = normal(2, EXPERTS, 1, 1) / 8
        inputs = quantized(weights, [None, None], dict(enumerate(spread[..., 0, 0], 15)))
    real = [np.float32(x) * unit for x, unit in zip(weights, spread, strict=True)]
    options = SWIGLU | {"k": 4}
    expected = opinion("MoE", floats(*real), **options)
    agree("QMoE", inputs, expected=expected, quant_type="fp8", block_size=block, **options)


@pytest.mark.parametrize("normalizes", [0, 1])
def test_three_bits_route_as_their_own_kernel_does(normalizes):
    """It takes only narrow floats, and rounds after each projection."""
    inputs = [X, LOGITS, *quantized(packed(3), scales(3, 32))[2:]]
    inputs = [x if x.dtype == np.uint8 else np.float16(x) for x in inputs]
    options = {"expert_weight_bits": 3, "block_size": 32, "weights_prepacked": 0, **SWIGLU}
    agree("QMoE", inputs, atol=5e-3, normalize_routing_weights=normalizes, **options)


def test_only_the_experts_in_use_are_decoded():
    inputs = [X[:, :1], LOGITS[:1], *quantized(packed(4), scales(4, 16))[2:]]
    options = {"domain": DOMAIN, "constant": range(2, 8), "block_size": 16}
    model, feeds = node_model("QMoE", 1, inputs, **options, **SWIGLU)
    graph, sizes = frontend.convert(model), []
    ir.run(graph, feeds, observe=lambda _, x: sizes.append(x.nbytes))
    assert max(sizes) == FUSED[:2].nbytes
    check_export(graph, feeds, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": 6}, frontend.InvalidModelError, "cannot exceed the 5 experts"),
        ({"swiglu_fusion": 0}, frontend.InvalidModelError, "exactly one of swiglu_fusion"),
        ({"expert_weight_bits": 8}, frontend.InvalidModelError, "a scale has shape"),
        ({"weights_prepacked": 1}, frontend.UnsupportedError, "a GPU's layout"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        run_contrib("QMoE", quantized(packed(4), scales(4, None)), **SWIGLU | options)
