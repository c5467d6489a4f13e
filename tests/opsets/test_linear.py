from fractions import Fraction

import numpy as np
import pytest

import frontend
import ir
from tests.support import Fed, check, every_version, run
from tests.support.samples import normal, symbolic

SHAPES = [
    ((3,), (3,)),
    ((3,), (2, 3, 4)),
    ((2, 4, 3), (3,)),
    ((2, 4, 3), (3, 5)),
    ((2, 1, 4, 3), (5, 3, 2)),
    ((2, 4, 0), (0, 5)),
    ((0, 4, 3), (3, 5)),
]


@every_version("MatMul")
@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_matmul_has_numpys_rules(version, left, right):
    x, y = normal(*left), normal(*right, seed=1)
    check("MatMul", version, [x, y], np.asarray(x @ y))


@pytest.mark.parametrize("left", [(3,), (2, 4, 3), (0, 3)])
@pytest.mark.parametrize("right", [(3,), (3, 5)])
def test_matmul_of_an_unknown_rank(left, right):
    x, y = normal(*left), normal(*right, seed=1)
    check("MatMul", 13, [Fed(x, None), y], np.asarray(x @ y))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize("bits", [4, 12, 20, 27, 31])
def test_integer_products_are_exact_and_wrap(dtype, bits):
    least = 0 if np.dtype(dtype).kind == "u" else -(2**bits)
    x, y = np.random.default_rng(bits).integers(least, 2**bits, (2, 7, 7), dtype)
    exact = x.astype(object) @ y.astype(object)
    check("MatMul", 13, [x, y], (exact % 2**64).astype(np.uint64).astype(dtype))


def test_float16_is_summed_in_float32():
    check("MatMul", 13, [np.ones(5000, np.float16)] * 2, np.float16(5000))


@pytest.mark.parametrize(("left", "right"), [((2, 3), (4, 5)), ((), (3,)), ((2, 2, 3), (3, 3, 2))])
def test_factors_that_cannot_fit(left, right):
    with pytest.raises(frontend.InvalidModelError, match="'tested'"):
        run("MatMul", 13, [normal(*left), normal(*right)])


@every_version("Gemm")
@pytest.mark.parametrize("c_shape", [(), (4,), (2, 1), (2, 4)])
def test_gemm(version, c_shape):
    x, y, c = normal(3, 2), normal(4, 3), normal(*c_shape)
    options = {"broadcast": 1} if version < 7 else {}
    options |= {"alpha": 0.5, "beta": -2.0, "transA": 1, "transB": 1}
    check("Gemm", version, [symbolic(x, "k", "m"), y, c], 0.5 * x.T @ y.T - 2 * c, **options)


@pytest.mark.parametrize(("version", "c_shape"), [(6, (4,)), (13, (3,)), (13, (1, 2, 4))])
def test_a_c_that_cannot_broadcast(version, c_shape):
    with pytest.raises(frontend.InvalidModelError, match="input C"):
        run("Gemm", version, [normal(2, 3), normal(3, 4), normal(*c_shape)])


def test_c_never_grows_the_product():
    with pytest.raises(ir.InputError, match="input C"):
        run("Gemm", 13, [symbolic(normal(1, 3), "m"), normal(3, 4), symbolic(normal(2, 4), "c")])


def test_a_zero_beta_hides_c():
    x, y = normal(2, 3), normal(3, 4)
    check("Gemm", 13, [x, y, np.float32([np.nan])], x @ y, beta=0.0)


def test_only_gemm_29_takes_any_rank():
    x, y = normal(2, 3, 5), normal(3, 4)
    check("Gemm", 29, [x, y], x.swapaxes(1, 2) @ y, transA=1)
    check("Gemm", 29, [x[0, :, 0], y], x[0, :, 0] @ y, transA=1)
    with pytest.raises(frontend.InvalidModelError, match="rank 2"):
        run("Gemm", 13, [x, y], transA=1)


@pytest.mark.parametrize(("alpha", "beta"), [(2.0, -3.0), (0.5, 0.5), (-0.25, 1.0), (0.35, -0.7)])
def test_integer_gemm_is_exact(alpha, beta):
    x, y = np.int64([[2**58 + 1], [-7], [3], [1]]), np.int64([[1, -1, 3]])
    c = np.int64([1, -2, 5])
    weights = [Fraction(float(np.float32(w))) for w in (alpha, beta)]
    exact = weights[0] * (x @ y).astype(object) + weights[1] * c.astype(object)
    check("Gemm", 13, [x, y, c], exact.astype(np.int64), alpha=alpha, beta=beta)


@every_version("GroupedMatMul")
@pytest.mark.parametrize("tokens", [0, 5])
def test_grouped_matmul(version, tokens):
    x, weights, bias = normal(tokens, 3), normal(4, 3, 2), normal(4, 2)
    groups = np.arange(2 * tokens, dtype=np.int32).reshape(tokens, 2) % 3
    y = np.einsum("mk,mskn->msn", x, weights[groups])
    check("GroupedMatMul", version, [symbolic(x, "m"), weights, symbolic(groups, "m")], y)
    inputs = [x, weights.swapaxes(1, 2), groups, bias]
    check("GroupedMatMul", version, inputs, y + bias[groups], transB=1)


@pytest.mark.parametrize("group", [-1, 4])
def test_a_group_out_of_range(group):
    with pytest.raises(ir.EvaluationError, match="'tested'"):
        run("GroupedMatMul", 29, [normal(1, 3), normal(4, 3, 2), np.int64([[group]])])


def test_gemm_settles_an_unknown_rank():
    x, y = normal(3, 2), normal(3, 4)
    graph = check("Gemm", 13, [Fed(x, None), y], x.T @ y, transA=1)
    assert graph.outputs["y0"].rank == 2
