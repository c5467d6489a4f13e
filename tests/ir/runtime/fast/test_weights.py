from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from attrs import frozen

import frontend
import ir
from ir.ops.quantization import Dequantize
from ir.runtime import hoisting
from tests.support import from_text
from tests.support.plans import Case, sample


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def dequantized_product(case, rng):
    b = case.b
    w = b.constant(rng.integers(-128, 128, (64, 80)), np.int8)
    w = b.emit(Dequantize(), w, b.constant(0.01, np.float32), b.constant(3, np.int8))
    return b.matmul(case.fed(sample(rng, [70, 64], specials=[])), w), w


def test_what_depends_on_weights_alone_is_computed_once(rng):
    case = Case()
    product, w = dequantized_product(case, rng)
    assert case.check(product, case.b.add(w, case.fed(np.ones(80, np.float32)[None])), w) == [
        "linear",
        "add",
    ]


def test_a_plan_keeps_no_more_than_its_allowance(rng, monkeypatch):
    monkeypatch.setattr(hoisting, "KEPT_BYTES", 64 * 80 * 4)
    case = Case()
    products = [dequantized_product(case, rng)[0] for _ in range(2)]
    assert case.check(*products) == ["linear", "dequantize", "matmul"]


def test_the_allowance_counts_only_what_stays_in_memory(rng, monkeypatch):
    monkeypatch.setattr(hoisting, "KEPT_BYTES", 64 * 80 * 9)
    case = Case()
    b, x = case.b, case.fed(sample(rng, [70, 80], specials=[]))

    def product():
        w = b.constant(rng.integers(-8, 8, (64, 80)), np.int8)
        scale, zero = b.constant(np.ones((64, 80), np.float32)), b.full([64, 80], 3, w.dtype)
        w = b.neg(b.emit(Dequantize(1, 1), w, scale, zero))
        return b.matmul(x, b.transpose(w, [1, 0]))

    # The first weight fits. The second fits as it is dequantized, but not twice over.
    assert case.check(product(), product()) == ["linear", "neg", "transpose", "matmul"]


def test_a_large_tensor_that_is_made_from_a_small_one_is_not_kept():
    case = Case()
    assert case.check(case.b.neg(case.b.iota(5000))) == ["iota", "neg"]


def test_random_numbers_are_drawn_on_every_run():
    graph = frontend.convert(from_text("g () => (y) { y = RandomUniform<shape = [2]>() }"))
    assert ir.run(graph)["y"].tolist() != ir.run(graph)["y"].tolist()


@pytest.mark.parametrize(("dtype", "offset"), [(np.float16, 0), (np.float32, 1), (np.float32, 0)])
def test_a_weight_reaches_blas_wide_and_aligned(dtype, offset, rng, monkeypatch):
    stored = b"." * offset + rng.integers(-9, 9, 64 * 80).astype(dtype).tobytes()
    w = np.frombuffer(stored, dtype, offset=offset).reshape(64, 80)
    case, seen = Case(), []
    product = case.b.matmul(case.fed(np.ones((3, 64), dtype)), case.b.constant(w))
    monkeypatch.setattr(np, "matmul", lambda x, y, *out: seen.append(y) or np.dot(x, y, *out))
    case.check(product)
    plain, first, second, _ = seen
    assert first is second
    assert first.flags.aligned
    assert np.shares_memory(first, plain) == (dtype == np.float32 and not offset)


@frozen
class Forward(ir.Op):
    def infer(self, b, x):
        return x.type

    def evaluate(self, x):
        return x


def test_an_array_that_a_custom_op_has_seen_is_not_overwritten(rng):
    case = Case()
    product, _ = dequantized_product(case, rng)
    case.check(case.b.emit(Forward(), product), case.b.neg(product))


def test_threads_share_a_plan_from_its_first_run(rng):
    case = Case()
    b = case.b
    graph = b.finish({"y": b.erf(b.mul(dequantized_product(case, rng)[0], 0.1))})
    feeds = [{"x0": sample(rng, [rows, 64])} for rows in range(60, 100)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: ir.run(graph, feed)["y"], feeds))
    for feed, result in zip(feeds, results, strict=True):
        np.testing.assert_allclose(result, ir.run(graph, feed, optimize=False)["y"], 1e-6)
