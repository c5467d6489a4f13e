import numpy as np
import pytest

import frontend
from tests.support.contrib import agree, run_contrib
from tests.support.samples import normal, symbolic

dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float16])


@dtypes
def test_linear_attention_gate(dtype):
    x, rate = (symbolic(x, "n", "t") for x in normal(2, 2, 3, 4, dtype=dtype) * dtype(30))
    agree("LinearAttentionGate", [x, *normal(2, 4), rate], outputs=2)
    agree("LinearAttentionGate", [x, *normal(2, 4)])


@dtypes
@pytest.mark.parametrize("options", [{}, {"activation": "sigmoid", "epsilon": 0.3}])
def test_gated_rms_norm(dtype, options):
    x, gate = (symbolic(x, "n", "t", "width") for x in normal(2, 2, 3, 12, dtype=dtype))
    agree("GatedRMSNorm", [x, normal(4, dtype=dtype), gate], **options)


@dtypes
def test_gated_add(dtype):
    inputs = [*normal(2, 2, 3, 4, dtype=dtype), normal(2, 3, 1, dtype=dtype)]
    agree("GatedAdd", [symbolic(x, "n") for x in inputs], atol=1e-6, rtol=1e-6)


def test_a_projected_gate():
    """onnxruntime has this form only on GPUs."""
    (x, y), gate, weight = normal(2, 3, 4), normal(3, 5), normal(5, 1)
    agree("GatedAdd", [x, y, gate, weight], expected=[x + y / (1 + np.exp(-gate @ weight))])


def test_groups_must_fill_the_row():
    with pytest.raises(frontend.InvalidModelError, match="divide into groups"):
        run_contrib("GatedRMSNorm", [normal(2, 6), normal(4), normal(2, 6)])
