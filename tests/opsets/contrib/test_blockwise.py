import ml_dtypes
import numpy as np
import pytest

import frontend
from tests.support.contrib import agree, integers, opinion, run_contrib
from tests.support.samples import normal, symbolic

X = symbolic(normal(2, 3, 40), "n")
SIZES = {"K": 40, "N": 5, "block_size": 16}
INDICES = symbolic(np.int64([[2, -1], [0, 99]]), "n")


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero", [False, True])
def test_matmul_n_bits(bits, has_zero):
    zero = integers(5, -(-3 * bits // 8)) if has_zero else None
    inputs = [X, integers(5, 3, 2 * bits), normal(5, 3) / 2**bits, zero, None, normal(5)]
    agree("MatMulNBits", inputs, bits=bits, constant=[1, 2, 3], **SIZES)


@pytest.mark.parametrize("groups", [None, np.int32(np.arange(40) * 7 % 3)])
def test_float_zero_points_and_shuffled_groups(groups):
    """Given groups, onnxruntime ignores packed zero points. So it is asked with them unpacked."""
    inputs, packed = [X, integers(5, 3, 8), normal(15) / 16], integers(5, 2)
    agree("MatMulNBits", [*inputs, normal(5, 3) + 8, groups], **SIZES)
    unpacked = np.float32([packed[:, 0] % 16, packed[:, 0] // 16, packed[:, 1] % 16]).T.copy()
    expected = opinion("MatMulNBits", [*inputs, unpacked, groups], **SIZES)
    agree("MatMulNBits", [*inputs, packed.ravel(), groups], expected=expected, **SIZES)


def test_float16_activations():
    inputs = [np.float16(X.array), integers(5, 3, 8), np.float16(normal(5, 3) / 16)]
    agree("MatMulNBits", inputs, atol=2e-3, **SIZES)


def test_an_omitted_projection():
    agree("MatMulNBits", [X, integers(0, 3, 8), normal(0, 3), None, None, normal(5)], **SIZES)


@pytest.mark.parametrize("code", [0, 1])
def test_bitsandbytes(code):
    inputs = [symbolic(normal(2, 3, 21), "n"), integers(53), normal(7)]
    agree("MatMulBnb4", inputs, quant_type=code, K=21, N=5, block_size=16, constant=[1, 2])


def test_weights_that_are_refused():
    with pytest.raises(frontend.InvalidModelError, match="'tested'"):
        run_contrib("MatMulNBits", [X, integers(5, 2, 8), normal(5, 3)], **SIZES)
    with pytest.raises(frontend.UnsupportedError, match="weight_prepacked"):
        run_contrib(
            "MatMulNBits", [X, integers(5, 3, 8), normal(5, 3)], weight_prepacked=1, **SIZES
        )


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero", [False, True])
def test_gather_from_packed_bytes(bits, has_zero):
    zero = integers(4, -(-3 * bits // 8)) if has_zero else None
    inputs = [integers(4, 6 * bits), INDICES, normal(4, 3), zero]
    agree("GatherBlockQuantized", inputs, bits=bits, block_size=16, constant=[0, 2, 3])


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather_from_nibbles(dtype, axis):
    data, zero = (integers(3, size, 4).astype(dtype) for size in (20, 2))
    options = {"gather_axis": axis, "block_size": 16, "constant": [0, 2, 3]}
    agree("GatherBlockQuantized", [data, INDICES, normal(3, 2, 4), zero], **options)
    agree("GatherBlockQuantized", [data, INDICES, normal(3, 2, 4)], **options)


def test_gather_from_float8_with_one_scale():
    inputs = [normal(4, 6).astype(ml_dtypes.float8_e4m3fn), INDICES, normal(1, 1)]
    agree("GatherBlockQuantized", inputs, block_size=0, constant=[0, 2])


@pytest.mark.parametrize("shape", [(3, 2, 8), (3, 0, 8), (0, 0, 0)])
def test_fed_weights_may_be_empty(shape):
    packed, scales = (
        symbolic(integers(*shape), "n", "k", "b"),
        symbolic(normal(*shape[:2]), "n", "k"),
    )
    inputs = [normal(2, 32), packed, scales, None, None, normal(3)]
    agree("MatMulNBits", inputs, N=3, K=32, block_size=16)


def test_bitsandbytes_weights_that_are_not_transposed():
    packed, scales, x = integers(24), normal(3), normal(2, 3)
    options = {"N": 3, "K": 16, "block_size": 16, "quant_type": 1}
    (weights,) = opinion("MatMulBnb4", [np.eye(16, dtype=np.float32), packed, scales], **options)
    agree("MatMulBnb4", [x, packed, scales], expected=[x @ weights.T], transB=0, **options)
