import numpy as np
import pytest

import frontend
from tests.support import Fed, check, every_version, run

BATCH, DEPTH, WIDTH = 2, 3, 2


def operands(rule, heads, tokens=3, decays=1, dtype=np.float32):
    rng, (query, key, value) = np.random.default_rng(0), heads
    widths = [
        query * DEPTH,
        key * DEPTH,
        value * WIDTH,
        value * decays,
        value if decays == 1 else 1,
    ]
    q, k, v, decay, beta = (rng.uniform(-1, 1, (BATCH, tokens, n)).astype(dtype) for n in widths)
    past = rng.uniform(-1, 1, (BATCH, value, DEPTH, WIDTH)).astype(np.float32)
    return [q, k, v, past, decay if "gated" in rule else None, beta if "delta" in rule else None]


def by_the_spec(inputs, heads, scale=DEPTH**-0.5):
    q, k, v, past, decay, beta = inputs
    (query, key, value), tokens, outputs = heads, q.shape[1], max(heads)
    state, states = past.astype(float), np.zeros((BATCH, tokens, *past.shape[1:]), np.float32)
    output = np.zeros((BATCH, tokens, outputs, WIDTH))
    for n, t in np.ndindex(BATCH, tokens):
        for h, s in enumerate(state[n]):
            k_h, u = k[n, t].reshape(key, -1)[h * key // value], v[n, t].reshape(value, -1)[h]
            if decay is not None:
                s *= np.exp(decay[n, t].reshape(value, -1, 1)[h].astype(float))
            if beta is not None:
                u = beta[n, t, h % beta.shape[2]] * (u - s.T @ k_h)
            s += np.outer(k_h, u.astype(float))
        states[n, t] = state[n]
        for h in range(outputs):
            q_h = q[n, t].reshape(query, -1)[h * query // outputs]
            output[n, t, h] = q_h @ state[n, h * value // outputs] * scale
    output = output.reshape(BATCH, tokens, outputs * WIDTH).astype(q.dtype)
    return output, state.astype(np.float32), states


@every_version("LinearAttention")
@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
def test_update_rules_with_grouped_queries(version, rule):
    inputs = operands(rule, (4, 2, 2))
    expected = by_the_spec(inputs, (4, 2, 2))[:2]
    check(
        "LinearAttention",
        version,
        inputs,
        expected,
        q_num_heads=4,
        kv_num_heads=2,
        update_rule=rule,
    )


@pytest.mark.parametrize(("tokens", "dtype"), [(0, np.float32), (3, np.float16)])
def test_more_value_heads_and_the_state_history(tokens, dtype):
    inputs = operands("gated_delta", (2, 2, 6), tokens, DEPTH, dtype)
    expected = by_the_spec(inputs, (2, 2, 6), 0.5)
    inputs = [x if x.ndim == 4 else Fed(x, ("B", "T", x.shape[2])) for x in inputs]
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 6}
    check("LinearAttention", 29, inputs, expected, scale=0.5, **heads)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"update_rule": "linear"}, "does not take input 'decay'"),
        ({"update_rule": "gated_delta"}, "needs input 'beta'"),
        ({"kv_num_heads": 0}, "not a positive multiple"),
        ({"v_num_heads": 4}, "'v_num_heads' is 4"),
    ],
)
def test_bad_attributes_are_refused(attributes, message):
    attributes = {"q_num_heads": 4, "kv_num_heads": 2, "update_rule": "gated", **attributes}
    with pytest.raises(frontend.InvalidModelError, match=message):
        run("LinearAttention", 29, operands("gated", (4, 2, 2)), outputs=2, **attributes)
