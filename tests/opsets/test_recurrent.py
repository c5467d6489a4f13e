import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx import defs

import frontend
import ir
from opsets.engine.schema import versions_of
from tests.support import Fed, check, node_model, onnxruntime_outputs, run

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
PARAMETERS = {
    **dict.fromkeys(["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"], 0),
    **dict.fromkeys(["LeakyRelu", "ThresholdedRelu", "Elu"], 1),
    **dict.fromkeys(["Affine", "ScaledTanh", "HardSigmoid"], 2),
}
EVERY_VERSION = [(operator, version) for operator in GATES for version in versions_of(operator)]


def operands(operator, ways=1, steps=3, lengths=(3, 1), size=2):
    """Every input of the operator."""
    rng, batch, rows = np.random.default_rng(0), len(lengths), GATES[operator] * size
    shapes = [(steps, batch, 3), (ways, rows, 3), (ways, rows, size), (ways, 2 * rows)]
    shapes += [(ways, batch, size)]
    shapes += [(ways, batch, size), (ways, 3 * size)] if operator == "LSTM" else []
    arrays = [rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes]
    return [*arrays[:4], np.int32(lengths), *arrays[4:]]


def oracle(operator, inputs, **attributes):
    count = 3 if operator == "LSTM" else 2
    model, feeds = node_model(operator, 14, inputs, outputs=count, **attributes)
    return tuple(onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize(("operator", "version"), EVERY_VERSION)
def test_every_version(operator, version):
    inputs, attributes = operands(operator), {"hidden_size": 2}
    expected = oracle(operator, inputs, **attributes)
    if "output_sequence" in defs.get_schema(operator, version).attributes:
        attributes["output_sequence"] = 1
    check(operator, version, inputs, expected, atol=1e-5, **attributes)


@st.composite
def layers(draw, operator):
    direction = draw(st.sampled_from(["forward", "reverse", "bidirectional"]))
    ways, steps, size = (
        1 + (direction == "bidirectional"),
        draw(st.integers(1, 4)),
        draw(st.integers(1, 3)),
    )
    lengths = draw(st.lists(st.integers(0, steps), min_size=1, max_size=3))
    inputs = operands(operator, ways, steps, lengths, size)
    inputs[3:] = [x if draw(st.booleans()) else None for x in inputs[3:]]
    attributes = {"direction": direction, "hidden_size": size}
    if draw(st.booleans()):
        attributes["clip"] = 0.65  # never an alpha, at which ThresholdedRelu would tie
    if flag := {"GRU": "linear_before_reset", "LSTM": "input_forget"}.get(operator):
        attributes[flag] = draw(st.integers(0, 1))
    if draw(st.booleans()):
        names = [draw(st.sampled_from(list(PARAMETERS))) for _ in range(ways * FUNCTIONS[operator])]
        # onnxruntime's RNN, unlike the spec, gives each direction an alpha and a beta.
        if operator == "RNN":
            names = names[:1] * ways
        attributes["activations"] = names
        for place, name in enumerate(["activation_alpha", "activation_beta"]):
            count = ways if operator == "RNN" else sum(PARAMETERS[n] > place for n in names)
            if count:
                attributes[name] = [0.3 + 0.1 * (i + place) for i in range(count)]
    return inputs, attributes


@pytest.mark.parametrize("operator", GATES)
@settings(max_examples=30)
@given(data=st.data())
def test_agrees_with_onnxruntime(operator, data):
    inputs, attributes = data.draw(layers(operator))
    expected = oracle(operator, inputs, **attributes)
    assume(all(np.isfinite(y).all() for y in expected))  # its Softplus overflows
    inputs[0] = Fed(inputs[0], ("T", "B", 3))
    check(operator, 22, inputs, expected, rtol=1e-4, atol=1e-5, **attributes)


@pytest.mark.parametrize("operator", GATES)
def test_batch_first_layout(operator):
    inputs = operands(operator, ways=2, lengths=(3, 1, 2, 2))
    y, *final = oracle(operator, inputs, hidden_size=2, direction="bidirectional")
    inputs = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(inputs)]
    expected = (y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in final))
    check(operator, 22, inputs, expected, atol=1e-5, direction="bidirectional", layout=1)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_rnn_by_the_formula(dtype):
    """The first alpha goes to the first function that takes one, and a missing beta is 0.5."""
    x, w, r = (a.astype(dtype) for a in operands("RNN", ways=2)[:3])
    y = np.zeros((3, 2, 2, 2))
    for way, f in enumerate([np.tanh, lambda v: np.clip(0.25 * v + 0.5, 0, 1)]):
        h = np.zeros((2, 2))
        for t in [[0, 1, 2], [2, 1, 0]][way]:
            h = y[t, way] = f(x[t].astype(float) @ w[way].T + h @ r[way].T)
    attributes = {"activations": ["Tanh", "HardSigmoid"], "activation_alpha": [0.25]}
    check("RNN", 22, [x, w, r], y.astype(dtype), direction="bidirectional", **attributes)


def test_softplus_does_not_overflow():
    x, one = np.float32([[[200]]]), np.ones((1, 1, 1), np.float32)
    check("RNN", 22, [x, one, one], x[None], activations=["Softplus"])


def test_operands_of_unknown_rank():
    """PyTorch's squeeze is an If whose branches differ in rank, and often comes before a layer."""
    inputs = operands("LSTM")
    expected = oracle("LSTM", inputs, hidden_size=2)
    check("LSTM", 22, [Fed(x, None) for x in inputs], expected, atol=1e-5, hidden_size=2)


def test_thresholded_relu_passes_its_threshold():
    """Here the spec says ``x >= alpha``. onnxruntime's GRU takes ``>`` from the operator."""
    x, w, r = (
        np.float32([[[0.25], [0.5], [9]]]),
        np.ones((1, 3, 1), np.float32),
        np.zeros((1, 3, 1), np.float32),
    )
    w[0, 0] = 0  # so that the update gate, a Relu, stays shut
    attributes = {"activations": ["Relu", "ThresholdedRelu"], "activation_alpha": [0.5]}
    check("GRU", 22, [x, w, r], np.float32([[[[0], [0.5], [0.5]]]]), clip=0.5, **attributes)


@pytest.mark.parametrize(("steps", "lengths"), [(0, (0, 0)), (2, ())])
def test_empty_input_leaves_the_initial_state(steps, lengths):
    x, w, r, bias, _, h, c, _ = operands("LSTM", steps=steps, lengths=lengths)
    y = np.zeros((steps, 1, len(lengths), 2), np.float32)
    check("LSTM", 22, [x, w, r, bias, None, h, c], (y, h, c))


@pytest.mark.parametrize("length", [-1, 4])
def test_a_length_out_of_range_fails(length):
    model, feeds = node_model("GRU", 22, operands("GRU", lengths=[length]))
    graph = frontend.convert(model)
    for form in (graph, ir.decompose(graph)):
        with pytest.raises(ir.EvaluationError, match="each sequence length"):
            ir.run(form, feeds)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"hidden_size": 3}, "'hidden_size' is 3"),
        ({"direction": "bidirectional"}, "the recurrence weight has shape"),
        ({"activations": ["Tanh"]}, "has 1 entries, and needs 2"),
        ({"activations": ["Tanh", "Gelu"]}, "'Gelu' is not one of"),
        ({"clip": -1.0}, "must not be negative"),
    ],
)
def test_bad_attributes_are_refused(attributes, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run("GRU", 22, operands("GRU"), **attributes)
