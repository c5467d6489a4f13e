import numpy as np
import pytest

import frontend
from tests.support import Fed, check, every_version, node_model, onnxruntime_outputs, run
from tests.support.samples import normal, symbolic

X = normal(2, 6, 3, 2)
BATCH = symbolic(X, "n", None, "h")


def standard(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def channels(vector):
    return vector.reshape(-1, 1, 1)


@pytest.mark.parametrize("version", [11, 17])
@pytest.mark.parametrize(("axis", "axes"), [(-1, (3,)), (2, (2, 3)), (0, (0, 1, 2, 3))])
def test_layer_normalization(version, axis, axes):
    scale, bias = normal(2), normal(3, 1)
    statistics = X.mean(axes, keepdims=True), (X.var(axes, keepdims=True) + 0.1) ** -0.5
    expected = standard(X, axes, 0.1) * scale + bias, *statistics
    check("LayerNormalization", version, [BATCH, scale, bias], expected, axis=axis, epsilon=0.1)


def test_float16_statistics_do_not_overflow():
    x, one = np.float16([[1000, 3000]]), np.ones(2, np.float16)
    expected = np.float16([[-1, 1]]), np.float32([[2000]]), np.float32([[1e-3]])
    check("LayerNormalization", 17, [x, one], expected)


def test_a_large_mean_does_not_swamp_the_variance():
    x = np.float32([[1e6 - 1, 1e6 + 1]])
    check("LayerNormalization", 17, [x, np.float32([1, 1])], np.float32([[-1, 1]]), epsilon=0.0)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
@pytest.mark.parametrize("operator", ["LayerNormalization", "RMSNormalization"])
def test_empty(operator, shape):
    check(operator, 23, [normal(*shape), normal(shape[1])], normal(*shape))


@every_version("RMSNormalization")
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_rms_normalization_has_the_dtype_of_its_scale(version, dtype):
    scale = normal(3, 2, dtype=dtype)
    y = X / np.sqrt((X * X).mean((2, 3), keepdims=True) + 0.1) * scale
    check("RMSNormalization", version, [BATCH, scale], y.astype(dtype), axis=2, epsilon=0.1)


@every_version("InstanceNormalization")
def test_instance_normalization(version):
    scale, bias = normal(2, 6)
    expected = standard(X, (2, 3), 0.1) * channels(scale) + channels(bias)
    check("InstanceNormalization", version, [BATCH, scale, bias], expected, epsilon=0.1)


@every_version("GroupNormalization")
def test_group_normalization(version):
    affine = normal(2, 3 if version == 18 else 6)
    scale, bias = affine.repeat(2, 1) if version == 18 else affine
    y = standard(X.reshape(2, 3, -1), 2).reshape(X.shape) * channels(scale) + channels(bias)
    graph = check("GroupNormalization", version, [BATCH, *affine], y, num_groups=3)
    assert str(graph.outputs["y0"].type) == "float[n, 6, h, 2]"


def batch_options(version, training):
    if version < 7:
        return {"is_test": int(not training)} | ({"consumed_inputs": [0]} if version == 1 else {})
    return {"training_mode": int(training)} if version >= 14 else {}


@every_version("BatchNormalization")
def test_batch_normalization(version):
    vectors = np.abs(normal(4, 6))
    scale, bias, mean, variance = map(channels, vectors)
    y = (X - mean) / np.sqrt(variance + 0.1) * scale + bias
    options = batch_options(version, training=False)
    check("BatchNormalization", version, [BATCH, *vectors], y, epsilon=0.1, **options)


@every_version("BatchNormalization")
def test_batch_normalization_in_training(version):
    scale, bias, mean, variance = vectors = np.abs(normal(4, 6))
    current = X.mean((0, 2, 3)), X.var((0, 2, 3))
    y = standard(X, (0, 2, 3)) * channels(scale) + channels(bias)
    outputs = y, 0.75 * mean + 0.25 * current[0], 0.75 * variance + 0.25 * current[1], *current
    expected, options = outputs[: 3 if version >= 14 else 5], batch_options(version, training=True)
    check("BatchNormalization", version, [BATCH, *vectors], expected, momentum=0.75, **options)


def test_batch_normalization_of_each_feature():
    scale, bias, mean, variance = tensors = np.abs(normal(4, 6, 3, 2))
    y = (X - mean) / np.sqrt(variance + 1e-5) * scale + bias
    check("BatchNormalization", 7, [X, *tensors], y, spatial=0)
    expected = standard(X, 0) * scale + bias, 0.5 * (mean + X.mean(0))
    check("BatchNormalization", 7, [X, *tensors], expected, spatial=0, momentum=0.5)
    scale, bias, *_ = vectors = normal(4, 6)
    y = standard(X, 0) * channels(scale) + channels(bias)
    check("BatchNormalization", 6, [X, *vectors], y, spatial=0)


def test_batch_normalization_of_a_vector_in_mixed_dtypes():
    inputs = [np.float16([1, 5]), *np.float32([[3], [1]]), *np.float64([[1], [4]])]
    check("BatchNormalization", 15, inputs, np.float16([1, 7]))


@every_version("LpNormalization")
@pytest.mark.parametrize(("p", "norm"), [(1, 7), (2, 5)])
def test_lp_normalization(version, p, norm):
    x = np.float32([[3, 0, 3e30, 3e-30], [-4, 0, -4e30, -4e-30]])
    expected = np.float32([[3, 0, 3, 3], [-4, 0, -4, -4]]) / norm
    check("LpNormalization", version, [x], expected, p=p, axis=0)


@every_version("MeanVarianceNormalization")
@pytest.mark.parametrize("axes", [None, (-1, 1)])
def test_mean_variance_normalization(version, axes):
    expected = standard(X, axes or (0, 2, 3), 0)
    check("MeanVarianceNormalization", version, [BATCH], expected, axes=axes)


def test_the_epsilon_of_mean_variance_normalization_is_outside_the_root():
    x, expected = np.float32([-3, 3]), np.float32([-0.75, 0.75])
    check("MeanVarianceNormalization", 29, [x], expected, axes=[0], epsilon=1.0)


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "message"),
    [
        ("LayerNormalization", [normal(3)], {}, "the scale"),
        ("InstanceNormalization", normal(2, 1), {}, "the scale"),
        ("GroupNormalization", normal(2, 6), {"num_groups": 4}, "must divide"),
        ("GroupNormalization", normal(2, 6), {"num_groups": 0}, "positive"),
        ("BatchNormalization", normal(4, 5), {}, "the scale"),
        ("BatchNormalization", normal(4, 6), {"outputs": 3}, "cannot make output"),
        ("LpNormalization", [], {"p": 3}, "1 or 2"),
    ],
)
def test_invalid(operator, inputs, options, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run(operator, 21, [X, *inputs], **options)


@pytest.mark.parametrize(
    ("operator", "version", "widths", "options"),
    [
        ("LayerNormalization", 17, [2, 2], {}),
        ("RMSNormalization", 23, [2], {}),
        ("InstanceNormalization", 22, [6, 6], {}),
        ("GroupNormalization", 21, [6, 6], {"num_groups": 2}),
        ("BatchNormalization", 15, [6] * 4, {}),
        ("Softmax", 11, [], {"axis": 2}),
        ("Hardmax", 13, [], {"axis": -3}),
    ],
)
def test_an_input_of_unknown_rank(operator, version, widths, options):
    vectors = [np.abs(normal(width, seed=i)) for i, width in enumerate(widths)]
    expected = onnxruntime_outputs(*node_model(operator, version, [X, *vectors], **options))
    check(operator, version, [Fed(X, None), *vectors], *expected, atol=1e-5, **options)
