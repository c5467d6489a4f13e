import numpy as np
import pytest
from scipy import special

import ir
from tests.support import check, every_version, run
from tests.support.samples import normal, symbolic

SCORES = normal(2, 4, 3)
LOGS = special.log_softmax(SCORES, 1)
LABELS = np.int32([[0, 3, -100], [2, -100, 1]])


def loss(weights, reduction):
    losses, total = np.zeros(LABELS.shape, np.float32), np.float32(0)
    for (sample, place), label in np.ndenumerate(LABELS):
        if label != -100:
            weight = 1 if weights is None else weights[label]
            losses[sample, place] = -LOGS[sample, label, place] * weight
            total += weight
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / total}[reduction]


every_reduction = pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
every_weighting = pytest.mark.parametrize("weights", [None, np.float32([1, 2, 3, 4])])


@every_version("NegativeLogLikelihoodLoss")
@every_reduction
@every_weighting
def test_negative_log_likelihood(version, reduction, weights):
    inputs = [symbolic(LOGS, "n"), symbolic(LABELS, "n"), weights]
    options = {"reduction": reduction, "ignore_index": -100}
    check("NegativeLogLikelihoodLoss", version, inputs, loss(weights, reduction), **options)


@every_version("SoftmaxCrossEntropyLoss")
@every_reduction
@every_weighting
def test_softmax_cross_entropy(version, reduction, weights):
    expected = loss(weights, reduction), LOGS
    options = {"reduction": reduction, "ignore_index": -100}
    check("SoftmaxCrossEntropyLoss", version, [SCORES, LABELS, weights], expected, **options)


def test_an_ignored_sample_may_be_infinite():
    inputs = [np.float32([[-np.inf, -np.inf], [-1, -2]]), np.int64([0, 1])]
    check("NegativeLogLikelihoodLoss", 22, inputs, np.float32(2), ignore_index=0)


@pytest.mark.parametrize("label", [-1, 2])
def test_a_label_out_of_range(label):
    with pytest.raises(ir.EvaluationError, match="'tested'"):
        run("NegativeLogLikelihoodLoss", 22, [normal(1, 2), np.int64([label])])
