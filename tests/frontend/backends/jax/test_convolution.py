"""The forms that a convolution takes on a CPU, against the interpreter and against XLA's own."""

import numpy as np
import pytest

import frontend
import ir

jax = pytest.importorskip("jax")
pytestmark = pytest.mark.jax

UNEVEN = {"strides": (2, 1), "dilations": (1, 2), "before": (1, 0), "after": (0, 3)}
UNFOLDED = {
    "pointwise": ((2, 3, 5, 4), (2, 3, 1, 1), {}),
    "pointwise with strides": ((1, 3, 5, 4), (2, 3, 1, 1), UNEVEN),
    "few windows": ((2, 3, 5, 4), (24, 3, 2, 3), UNEVEN),
    "one axis": ((1, 2, 7), (4, 2, 3), {"strides": 3, "before": 2}),
    "three axes": ((1, 2, 3, 2, 3), (4, 2, 2, 2, 2), {}),
    "depthwise": ((2, 3, 5, 4), (3, 1, 2, 3), UNEVEN | {"groups": 3}),
}
WHOLE = {
    "many windows": ((1, 2, 5, 4), (2, 2, 2, 2), {}),
    "groups": ((1, 4, 2, 2), (8, 2, 1, 1), {"groups": 2}),
    "two filters to a channel": ((1, 2, 3, 3), (4, 1, 2, 2), {"groups": 2}),
}
CASES = UNFOLDED | WHOLE


def convolution(name):
    x, w, geometry = CASES[name]
    rng, b = np.random.default_rng(0), ir.Builder()
    shapes = {"x": x, "w": w, "bias": w[:1]}
    feeds = {key: np.float32(rng.integers(-9, 9, shape)) for key, shape in shapes.items()}
    operands = (b.input(key, ir.TensorType.of(array)) for key, array in feeds.items())
    return b.finish({"y": b.conv(*operands, **geometry)}), feeds


@pytest.mark.parametrize("name", CASES)
def test_each_form_gives_the_definition(name):
    graph, feeds = convolution(name)
    function, expected = frontend.to_jax(graph)[0], ir.run(graph, feeds)["y"]
    for run in (function, jax.jit(function)):
        np.testing.assert_array_equal(run({}, feeds)["y"], expected)


@pytest.mark.parametrize("name", ["few windows", "depthwise"])
def test_a_gradient_is_the_response_to_a_step(name):
    """The result is linear in each operand, and whole numbers are exact."""
    graph, feeds = convolution(name)
    function, _ = frontend.to_jax(graph)
    gradients = jax.jit(jax.grad(lambda given: function({}, given)["y"].sum()))(feeds)
    for key, array in feeds.items():
        step = np.float32(np.arange(array.size) % 5).reshape(array.shape)
        moved = ir.run(graph, feeds | {key: array + step})["y"] - ir.run(graph, feeds)["y"]
        assert (np.asarray(gradients[key]) * step).sum() == moved.sum()


@pytest.mark.parametrize("name", CASES)
def test_an_accelerator_gets_the_convolution(name):
    graph, feeds = convolution(name)
    traced = jax.jit(frontend.to_jax(graph)[0]).trace({}, feeds)
    cpu, tpu = (traced.lower(lowering_platforms=(kind,)).as_text() for kind in ("cpu", "tpu"))
    assert "stablehlo.convolution" in tpu
    assert ("stablehlo.convolution" in cpu) == (name in WHOLE)


def test_stablehlo_keeps_the_convolution(tmp_path):
    frontend.to_stablehlo(convolution("pointwise")[0], tmp_path / "model.mlir")
    assert "stablehlo.convolution" in (tmp_path / "model.mlir").read_text()
