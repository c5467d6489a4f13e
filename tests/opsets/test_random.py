import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import frontend
import ir
from tests.support import Fed, check, every_version, from_text, node_model, run

f32 = np.float32
COUNT = 20_000


@every_version("RandomUniform")
def test_random_uniform(version):
    check("RandomUniform", version, [], np.full((2, 3), 4, f32), shape=[2, 3], low=4.0, high=4.0)
    (draws,) = run("RandomUniform", version, [], shape=[COUNT], low=-1.0, high=3.0, seed=1.0)
    np.testing.assert_allclose(np.histogram(draws, 4, (-1, 3))[0] / COUNT, 0.25, atol=0.015)


@every_version("RandomNormal")
def test_random_normal(version):
    options = {"shape": [2], "mean": 4.0, "scale": 0.0, "dtype": TensorProto.DOUBLE}
    check("RandomNormal", version, [], np.full(2, 4.0), **options)
    (draws,) = run("RandomNormal", version, [], shape=[COUNT], mean=5.0, scale=2.0, seed=1.0)
    below = [np.mean(draws < limit) for limit in (1, 3, 5, 7, 9)]
    np.testing.assert_allclose(below, [0.0228, 0.1587, 0.5, 0.8413, 0.9772], atol=0.01)


@every_version("RandomUniformLike")
@pytest.mark.parametrize(
    ("operator", "options"),
    [
        ("RandomUniformLike", {"low": 4.0, "high": 4.0}),
        ("RandomNormalLike", {"mean": 4.0, "scale": 0.0}),
    ],
)
@pytest.mark.parametrize(("shape", "declared"), [((), ()), ((0, 2), ("N", 2)), ((2, 3), None)])
def test_like(version, operator, options, shape, declared):
    x, expected = np.zeros(shape, np.float16), np.full(shape, 4, np.float16)
    graph = check(operator, version, [Fed(x, declared)], expected, **options)
    assert graph.outputs["y0"].type == graph.inputs["x0"].type
    check(operator, version, [x > 0], f32(expected), dtype=TensorProto.FLOAT, **options)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_rounding_never_reaches_the_upper_limit(dtype):
    (draws,) = run("RandomUniformLike", 22, [np.zeros(COUNT, dtype)], seed=1.0)
    assert 0.99 < draws.max() < 1


def test_a_seed_fixes_the_stream_in_any_process():
    expected = f32(np.random.RandomState(7).uniform(size=5))
    check("RandomUniform", 22, [], expected, shape=[5], seed=7.0)


def test_draws_are_neither_folded_nor_merged():
    graph = frontend.convert(
        from_text("""g () => (float[9] a, float[9] b) {
            a = RandomUniform <shape = [9]> ()
            b = RandomUniform <shape = [9]> ()
        }""")
    )
    draws = [x.tobytes() for _ in range(2) for x in ir.run(ir.decompose(graph), {}).values()]
    assert len(set(draws)) == 4


@every_version("Bernoulli")
def test_bernoulli(version):
    certain = np.float16([[0, 1] * 50])
    check("Bernoulli", version, [certain], certain)
    check("Bernoulli", version, [Fed(certain, None)], certain > 0, dtype=TensorProto.BOOL)
    (draws,) = run("Bernoulli", version, [np.tile([0.1, 0.7], (COUNT, 1))], seed=-3.0)
    np.testing.assert_allclose(draws.mean(axis=0), [0.1, 0.7], atol=0.015)


@every_version("Multinomial")
def test_multinomial(version):
    certain = Fed(np.where(np.eye(3), f32(1000), -np.inf), ("N", "C"))
    check("Multinomial", version, [certain], np.int32([[0, 0], [1, 1], [2, 2]]), sample_size=2)
    check("Multinomial", version, [np.zeros((0, 3))], np.zeros((0, 1), np.int64), dtype=7)
    (draws,) = run("Multinomial", version, [np.log(f32([[1, 6, 3]]))], sample_size=COUNT, seed=1.0)
    np.testing.assert_allclose(np.bincount(draws[0]) / COUNT, [0.1, 0.6, 0.3], atol=0.015)


@every_version("Dropout")
def test_dropout_changes_nothing_in_inference(version):
    x, options = f32([[1, -2, np.inf]]), {"is_test": 1} if version < 7 else {}
    mask = np.ones(x.shape, f32 if version < 10 else bool)
    check("Dropout", version, [Fed(x, ("N", 3))], (x, mask), **options)


@every_version("Dropout", before=7)
def test_old_dropout_trains_unless_told_not_to(version):
    y, mask = run("Dropout", version, [np.ones(COUNT, f32)], outputs=2, ratio=0.75)
    np.testing.assert_array_equal(y, 4 * mask)
    assert abs(mask.mean() - 0.25) < 0.03


@every_version("Dropout", since=12)
@pytest.mark.parametrize("constant", [(), (1, 2)])
def test_dropout_in_training(version, constant):
    x = np.arange(20, dtype=np.float16)
    mask = np.random.RandomState(3).uniform(size=20) >= 0.75
    inputs = [x, f32(0.75), np.True_]
    check("Dropout", version, inputs, (4 * x * mask, mask), seed=3, constant=constant)
    check("Dropout", version, [x, f32(7), np.False_], (x, x == x), constant=constant)


def test_a_ratio_of_one_is_an_error():
    with pytest.raises(ir.EvaluationError, match="below 1"):
        run("Dropout", 22, [f32([1]), f32(1), np.True_])


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "message"),
    [
        ("RandomUniform", [], {"shape": [-1]}, "negative"),
        ("RandomNormal", [], {"shape": [2, -1]}, "negative"),
        ("RandomNormal", [], {"shape": [1], "seed": np.nan}, "seed"),
        ("RandomUniformLike", [np.int32([1])], {}, "must be floats"),
        ("Multinomial", [np.zeros((1, 0), f32)], {}, "a class"),
        ("Multinomial", [np.zeros((1, 2), f32)], {"dtype": TensorProto.FLOAT}, "int32 or int64"),
    ],
)
def test_invalid(operator, inputs, options, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        frontend.convert(node_model(operator, 22, inputs, **options)[0])
