"""Narrow floats raise no false alarm, and hide no fault."""

from functools import partial

import numpy as np
import pytest
from onnx import numpy_helper

import frontend
import ir
from tests.support import from_text

LAYERS = 12


def deep_model():
    """Rounding grows from layer to layer, and ends in a float32 output."""
    layers = " ".join(
        f"[product{i}] p{i} = MatMul(h{i}, w) [wave{i}] h{i + 1} = Sin(p{i})" for i in range(LAYERS)
    )
    model = from_text(f"""g (float[8, 16] x) => (y) {{
        h0 = Cast<to = 10>(x) {layers} [last] e = Exp(h{LAYERS}) y = Cast<to = 1>(e) }}""")
    weights = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float16) / 2
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return model


FEEDS = {"x": np.random.default_rng(1).normal(size=(8, 16)).astype(np.float32)}


@pytest.mark.parametrize("isolate", [False, True])
def test_rounding_that_grows_is_no_departure(isolate):
    assert frontend.compare(deep_model(), FEEDS, isolate=isolate).first is None


def test_a_tolerance_that_is_given_is_held_to():
    assert frontend.compare(deep_model(), FEEDS, tolerance=4e-3).first is not None


@pytest.mark.parametrize(
    ("body", "x"),
    [
        ("s = Mul(x, x) r = Sqrt(s) y = Neg(r)", [300, 2]),  # only the reference overflows
        ("l = Log(x) e = Exp(l) y = Cast<to = 7>(e)", range(1, 200)),  # on either side of a step
        ("e = Exp(x) l = Log(e) y = Sub(l, x)", [0.1, 0.7, 1.3]),  # nothing but rounding is left
    ],
)
def test_keeping_float32_between_nodes_is_no_departure(body, x):
    model = from_text(f"g (float16[N] x) => (y) {{ {body} }}")
    feeds = {"x": np.array(x, np.float16)}
    assert frontend.compare(model, feeds, tolerance=4e-3).first is not None
    assert frontend.compare(model, feeds).first is None


def with_faulty_exp(fault):
    def build(graph, _):
        def rule(b, node, operands):
            return fault(b, b.exp(*operands), graph) if node.op.name == "exp" else None

        return partial(ir.run, ir.rewrite(graph, rule))

    return frontend.as_backend(build)


@pytest.mark.parametrize("isolate", [False, True])
def test_a_fault_smaller_than_the_noise_around_it_is_found(isolate):
    backend = with_faulty_exp(lambda b, y, _: b.mul(y, 1.01))
    result = frontend.compare(deep_model(), FEEDS, backend, isolate=isolate)
    assert (result.first.node.name, result.departs_alone) == ("last", True)


def test_a_fault_that_shows_only_in_the_whole_model_is_found():
    model = from_text("g (float16[N] x) => (y) { s = Sin(x) [last] y = Exp(s) }")
    backend = with_faulty_exp(lambda b, y, graph: b.mul(y, 1.02) if len(graph.outputs) > 1 else y)
    result = frontend.compare(model, {"x": np.float16([0.3, 1.1, 2])}, backend)
    assert (result.first.node.name, result.departs_alone) == ("last", False)


def test_a_step_that_is_computed_from_constants_is_no_departure():
    """As T5's buckets of positions are."""
    model = from_text(f"""g (int64[1] x) => (y) {{
        numbers = Constant<value_floats = {list(map(float, range(1, 100)))}>()
        narrow = Cast<to = 10>(numbers)
        logs = Log(narrow)
        again = Exp(logs)
        steps = Cast<to = 7>(again)
        y = Add(x, steps) }}""")
    feeds = {"x": np.zeros(1, np.int64)}
    assert frontend.compare(model, feeds, tolerance=4e-3).first is not None
    assert frontend.compare(model, feeds).first is None
