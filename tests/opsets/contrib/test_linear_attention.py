import numpy as np
import pytest

import frontend
import ir
from tests.support.contrib import agree, opinion, run_contrib
from tests.support.samples import normal, symbolic

RULES = pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])


def open_sizes(*arrays, names=("n", "t")):
    return [x if x is None else symbolic(x, *names) for x in arrays]


def gates(rule, decay, beta):
    return -np.abs(decay) if "gated" in rule else None, np.abs(
        beta
    ) / 3 if "delta" in rule else None


def projections(queries, keys, values, length=4):
    return (
        normal(2, length, queries * 3),
        normal(2, length, keys * 3, seed=1) / 2,
        normal(2, length, values * 5),
    )


@RULES
@pytest.mark.parametrize("heads", [(2, 2, 2), (4, 2, 2), (2, 2, 4), (4, 1, 2)])
def test_linear_attention(rule, heads):
    queries, _, values = heads
    wide = queries == 4
    decay, beta = gates(
        rule, normal(2, 4, values * 3 if wide else values), normal(2, 4, 1 if wide else values)
    )
    past = None if wide else symbolic(normal(2, values, 3, 5), "n")
    inputs = [*open_sizes(*projections(*heads)), past, *open_sizes(decay, beta)]
    options = {"q_num_heads": queries, "kv_num_heads": values, "scale": 0.3 * wide}
    agree("LinearAttention", inputs, outputs=2, update_rule=rule, **options)


@pytest.mark.parametrize("length", [2, 5])
def test_a_window_holds_the_state_after_each_prefix(length):
    """onnxruntime has this form only on GPUs."""
    tokens = [*projections(2, 2, 2, length), *gates("gated_delta", *normal(2, 2, length, 2))]
    past, options = normal(3, 2, 2, 3, 5), {"q_num_heads": 2, "kv_num_heads": 2, "outputs": 2}
    prefixes = [[x[:, :n] for x in tokens] for n in range(1, length + 1)]
    runs = [opinion("LinearAttention", [*p[:3], past[-1], *p[3:]], **options) for p in prefixes]
    states = [np.zeros_like(past[0])] * 3 + [state for _, state in runs]
    inputs = [*open_sizes(*tokens[:3]), past, *open_sizes(*tokens[3:])]
    expected = [runs[-1][0], np.stack(states[-3:])]
    agree("LinearAttention", inputs, expected=expected, state_window=3, **options)


Q, K, V = normal(6, 2, 3), normal(6, 2, 3, seed=1) / 2, normal(6, 4, 5)
DECAY, BETA, STATE = normal(6, 4), normal(6, 4, seed=1), normal(3, 4, 5, 3)


@RULES
@pytest.mark.parametrize("layout", ["uniform", "batched", "ragged", "packed"])
def test_gated_delta_net(rule, layout):
    tokens, names = [Q, K, V, *gates(rule, DECAY, BETA)], ["t"]
    if layout == "packed":
        tokens[:3] = np.concatenate([x.reshape(6, -1) for x in (Q, K, V)], 1), None, None
    if layout in ("batched", "packed"):
        tokens = [x if x is None else x.reshape(3, 2, *x.shape[1:]) for x in tokens]
        names = ["n", "t"]
    tokens = open_sizes(*tokens, names=names)
    offsets = symbolic(np.int32([0, 5, 5, 6]), "m") if layout == "ragged" else None
    state = None if layout == "batched" else symbolic(STATE, "n")
    inputs = [*tokens[:3], offsets, *tokens[3:], state, None, None, np.int32([9, 1, 2])]
    agree("GatedDeltaNet", inputs, outputs=3, update_rule=rule, state_update_capacity=3)


@pytest.mark.parametrize("gate", ["softplus", "kda"])
@pytest.mark.parametrize(
    ("decay", "bias"), [((), (4,)), ((3,), (4,)), ((3,), (4, 3)), ((3,), (12,))]
)
def test_fused_activations(gate, decay, bias):
    inputs = [
        Q,
        K / 1000,
        V,
        None,
        normal(6, 4, *decay),
        BETA,
        STATE,
        normal(4),
        normal(*bias, seed=1),
    ]
    options = {"beta_activation": "sigmoid", "qk_l2_norm": 1, "gate_lower_bound": -2.0}
    inputs += [np.int32([1, 2, 0]), np.int32([gate == "kda"])]
    options |= {"state_update_capacity": 2, "scale": 0.4}
    agree("GatedDeltaNet", inputs, outputs=3, gate_activation=gate, **options)


def test_the_state_of_narrow_floats_is_float32():
    tokens = [np.float16(x) for x in (Q, K, V, *gates("gated_delta", DECAY, BETA))]
    agree("GatedDeltaNet", [*tokens[:3], None, *tokens[3:], STATE], outputs=3, atol=1e-3)


@pytest.mark.parametrize("offsets", [[0, 4, 2, 6], [0, 1, 2, 5], [1, 2, 3, 6]])
def test_offsets_must_cover_the_tokens(offsets):
    with pytest.raises(ir.EvaluationError, match="cu_seqlens must rise"):
        run_contrib("GatedDeltaNet", [Q, K, V, np.int32(offsets)], update_rule="linear")


def test_something_must_tell_the_batch():
    with pytest.raises(frontend.InvalidModelError, match="size of the batch"):
        run_contrib("GatedDeltaNet", [Q, K, V], update_rule="linear")
