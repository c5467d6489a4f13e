import numpy as np
import pytest
from scipy import special

import frontend
from tests.support import Fed, check, check_model, node_model, onnxruntime_outputs, run

ML = "ai.onnx.ml"
X = np.float32([[0.2, 0, 0.7], [0.5, 0.999, 0.001]])
IDENTITY = {"domain": ML, "coefficients": np.eye(3).ravel()}
EXPONENTIALS = np.exp(X) * (X != 0)


def check_against_onnxruntime(operator, x, outputs=1, **attributes):
    model, feeds = node_model(operator, 1, [x], outputs=outputs, **{"domain": ML, **attributes})
    check_model(model, feeds, onnxruntime_outputs(model, feeds), rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("NONE", X),
        ("LOGISTIC", special.expit(X)),
        ("SOFTMAX", special.softmax(X, 1)),
        ("SOFTMAX_ZERO", EXPONENTIALS / EXPONENTIALS.sum(1, keepdims=True)),
    ],
)
def test_post_transforms(name, expected):
    check("LinearRegressor", 1, [X], expected, targets=3, post_transform=name, **IDENTITY)
    labels = {"classlabels_strings": ["a", "b", "c"], "post_transform": name}
    check(
        "LinearClassifier", 1, [X], (np.array(["c", "b"], object), expected), **labels, **IDENTITY
    )


def test_probit_is_onnxruntimes_approximation():
    attributes = {"targets": 3, "post_transform": "PROBIT", **IDENTITY}
    check("LinearRegressor", 1, [X], special.ndtri(X), rtol=2e-3, **attributes)
    check_against_onnxruntime("LinearRegressor", X, **attributes)


def test_a_single_score_is_transformed_too():
    attributes = {"domain": ML, "coefficients": [1.0], "post_transform": "LOGISTIC"}
    check("LinearRegressor", 1, [X[:, :1]], special.expit(X[:, :1]), **attributes)
    check("SVMRegressor", 1, [X[:, :1]], special.expit(X[:, :1]), rho=[0.0], **attributes)


@pytest.mark.parametrize(
    "x", [np.int64([1, 2]), np.float64([[1, 2]]), Fed(np.float32([1, 2]), None)]
)
def test_input_forms(x):
    attributes = {"domain": ML, "coefficients": [3.0, 0.25], "intercepts": [1.0]}
    check("LinearRegressor", 1, [x], np.float32([[4.5]]), **attributes)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
def test_two_classes_with_one_score(transform):
    common = {"classlabels_ints": [5, 7], "post_transform": transform, "outputs": 2}
    line = {"coefficients": [1.0, 1.0, -1.0], "intercepts": [0.1]}
    check_against_onnxruntime("LinearClassifier", X, **line, **common)
    machine = {"support_vectors": X.ravel(), "vectors_per_class": [1, 1], "rho": [0.1]}
    kernel = {"kernel_params": [0.0] * 3, "coefficients": [1.0, -1.0]}
    check_against_onnxruntime("SVMClassifier", X, **machine, **kernel, **common)


def test_machines_without_support_vectors():
    common = {"rho": [-0.5], "kernel_params": [0.0] * 3}
    check_against_onnxruntime(
        "SVMRegressor", X, coefficients=[1.0, 1.0, 0.0], one_class=1, **common
    )
    expected = np.int64([6, 5]), X - 0.5
    check("SVMClassifier", 1, [X], expected, classlabels_ints=[4, 5, 6], **common, **IDENTITY)


def test_probabilities_of_an_empty_batch():
    machine = {"support_vectors": X.ravel(), "vectors_per_class": [1, 1], "rho": [0.1]}
    platt = {"prob_a": [-1.0], "prob_b": [0.0], "coefficients": [1.0, -1.0], "kernel_type": "RBF"}
    x, expected = Fed(X[:0], ("N", 3)), (np.int64([]), X[:0, :2])
    check("SVMClassifier", 1, [x], expected, domain=ML, classlabels_ints=[0, 1], **machine, **platt)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"targets": 2}, "9 items, for 2 rows"),
        ({"targets": 1}, "must have 9 features"),
        ({"targets": 3, "intercepts": [1.0]}, "'intercepts' has 1 items"),
        ({"targets": 3, "post_transform": "TANH"}, "'TANH'"),
    ],
)
def test_invalid_models(changes, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run("LinearRegressor", 1, [X], **IDENTITY, **changes)
