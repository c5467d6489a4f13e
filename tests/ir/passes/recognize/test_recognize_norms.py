import numpy as np
import pytest

import ir
from ir.core.combiner import SUM
from ir.ops import Normalize, RmsNorm
from tests.support.recognizing import counts, graph_of, normal, raised

X, SCALE, BIAS = 2 + normal(4, 4, 4), normal(4), normal(4, seed=1)
HALF, SINGLE = np.dtype("float16"), np.dtype("float32")

MEANS = {
    "mean": lambda b, x, axes: b.mean(x, axes, True),
    "sum": lambda b, x, axes: b.div(b.reduce(SUM, x, axes, True), 4 ** len(axes)),
    "unsqueezed": lambda b, x, axes: b.unsqueeze(b.mean(x, axes), *axes),
}
DIVISIONS = {
    "div": lambda b, x, v, w: b.mul(b.div(x, b.sqrt(v)), w),
    "rsqrt": lambda b, x, v, w: b.mul(w, b.mul(b.div(1, b.sqrt(v)), x)),
    "power": lambda b, x, v, w: b.mul(x, b.mul(b.pow(v, -0.5), w)),
    "scale first": lambda b, x, v, w: b.div(b.mul(w, x), b.pow(v, 0.5)),
}


def rms(b, x, axes=(2,)):
    return b.div(x, b.sqrt(b.add(b.mean(b.mul(x, x), axes, True), 1e-3)))


def standardised(b, x, axes=(2,)):
    return rms(b, b.sub(x, b.mean(x, axes, True)), axes)


@pytest.mark.parametrize("mean", MEANS.values(), ids=MEANS)
@pytest.mark.parametrize("divide", DIVISIONS.values(), ids=DIVISIONS)
@pytest.mark.parametrize("axes", [(2,), (1, 2)])
def test_the_spellings_of_both_norms(mean, divide, axes):
    def norms(b, x, scale, bias):
        centred = b.sub(x, average := mean(b, x, axes))
        square = mean(b, b.pow(x, 2), axes)
        by_moments = b.max(b.sub(square, b.mul(average, average)), 0)
        variances = mean(b, b.mul(centred, centred), axes), by_moments
        layers = (
            b.add(bias, divide(b, centred, b.add(variance, epsilon), scale))
            for variance, epsilon in zip(variances, (0.5, 0.25), strict=True)
        )
        return (*layers, divide(b, x, b.add(0.125, square), scale))

    found = [node.op for node in raised(norms, X, SCALE, BIAS).nodes if node.inputs]
    assert found == [Normalize(axes[0], 0.5), Normalize(axes[0], 0.25), RmsNorm(axes[0], 0.125)]


def test_the_mean_folded_into_the_bias():
    def norm(b, x, scale, bias):
        centred = b.sub(x, mean := b.mean(x, [2], True))
        variance = b.mean(b.mul(centred, centred), [2], True)
        gain = b.mul(b.div(1, b.sqrt(b.add(variance, 1e-3))), scale)
        return b.add(b.mul(x, gain), b.sub(bias, b.mul(mean, gain)))

    assert counts(raised(norm, X, SCALE, BIAS)) == {"normalize": 1}


def test_a_norm_over_channels_is_transposed():
    def norm(b, x, scale, bias):
        return b.add(b.mul(standardised(b, x, [1]), scale), bias)

    found = counts(raised(norm, X, SCALE[:, None], BIAS[:, None]))
    assert (found["normalize"], found["mul"], found["add"]) == (1, 0, 0)


@pytest.mark.parametrize("by_instance_norm", [False, True])
def test_group_norm(by_instance_norm):
    def norm(b, x, scale, bias):
        groups = b.reshape(x, [2, 3, 2 * 4 * 5])
        neutral = (b.constant(np.full((3, 1), n, SINGLE)) for n in (1, 0))
        y = (
            b.emit(Normalize(2, 1e-3), groups, *neutral)
            if by_instance_norm
            else standardised(b, groups)
        )
        return b.add(b.mul(b.reshape(y, x.shape), scale), bias)

    graph = raised(norm, normal(2, 6, 4, 5), normal(6, 1, 1), normal(1, 6, 1, 1))
    assert counts(graph).keys() == {"normalize", "reshape"}


def test_two_norms_that_share_their_statistics():
    graph = raised(lambda b, x, *w: tuple(b.mul(standardised(b, x), v) for v in w), X, SCALE, BIAS)
    assert counts(graph) == {"normalize": 2}


def test_a_residual_is_no_bias_and_a_larger_scale_stays_outside():
    assert counts(raised(lambda b, x: b.add(standardised(b, x), x), X))["add"] == 1
    graph = raised(lambda b, x, w: b.mul(rms(b, x), w), X, normal(2, 1, 1, 4))
    assert counts(graph) == {"rms_norm": 1, "mul": 1}


@pytest.mark.parametrize(
    "function",
    [
        lambda b, x: b.div(x, b.sqrt(b.add(b.mean(b.mul(x, x), [2]), 1e-3))),
        lambda b, x: b.div(x, b.add(b.sqrt(b.mean(b.mul(x, x), [2], True)), 1e-1)),
        lambda b, x: b.div(x, b.sqrt(b.mean(b.pow(x, 4), [2], True))),
        lambda b, x: b.div(x, b.sqrt(b.div(b.reduce(SUM, b.mul(x, x), [2], True), 3))),
        lambda b, x: b.div(x, b.reshape(b.sqrt(b.mean(b.mul(x, x), [2])), [4, 1, 4])),
        lambda b, x: rms(b, b.sub(x, b.mean(x, [1], True))),
        lambda b, x: rms(b, b.sub(x, b.mean(x, [2]))),
        lambda b, x: rms(b, b.cast(b.cast(b.sub(x, b.mean(x, [2], True)), HALF), SINGLE)),
        lambda b, x: (standardised(b, x), b.mean(x, [2], True)),
    ],
)
def test_a_near_miss_keeps_its_values(function):
    raised(function, X)


def test_casts_go_and_a_narrow_weight_stays_narrow():
    weight = normal(2048, dtype=HALF)

    def norm(b, x):
        return b.mul(b.constant(weight), b.cast(rms(b, b.widen(x), [1]), HALF))

    graph = raised(norm, normal(2, 2048, dtype=HALF), tolerance=2e-3)
    assert counts(graph) == {"rms_norm": 1}
    assert np.shares_memory(graph.outputs["y0"].producer.inputs[1].constant, weight)


def test_a_wide_input_is_not_narrowed_for_a_narrow_result():
    def norm(b, x, scale):
        return b.mul(b.cast(standardised(b, x), HALF), scale)

    assert counts(raised(norm, X + 1000, SCALE.astype(HALF), tolerance=2e-3))["normalize"] == 1


def test_a_target_with_rms_norm_alone_gets_the_centred_input():
    graph = raised(standardised, X, target=ir.Target({"rms_norm"}))
    assert counts(graph) == {"mean": 1, "sub": 1, "rms_norm": 1}
    assert counts(raised(standardised, X, target=ir.Target(()))) == counts(
        graph_of(standardised, X)
    )


@pytest.mark.parametrize("op", [Normalize(1, 0.5), RmsNorm(1, 0.5)])
def test_a_decomposition_with_open_sizes_is_undone(op):
    b = ir.Builder()
    x = b.input("x", ir.TensorType(HALF, ("N", "L", 4)))
    affine = [b.constant(v, HALF) for v in (SCALE, BIAS)][: 1 + isinstance(op, Normalize)]
    graph = ir.recognize(ir.decompose(b.finish({"y": b.emit(op, x, *affine)})))
    assert counts(graph) == {op.name: 1}
