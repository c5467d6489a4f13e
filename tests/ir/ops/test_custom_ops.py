"""A user's own op, through everything that takes a graph."""

import pickle

import attrs
import numpy as np
import pytest

import frontend
import ir
import opsets
from tests.support import from_text, onnxruntime_outputs

X = np.float32([[1, 2]])
BATCH = np.float32([[1, 2], [3, -4]])


@attrs.frozen
class Widen(ir.Composite):
    times: int

    def infer(self, b, x):
        return ir.TensorType(np.float32, (x.shape[0], self.times * x.shape[1]))

    def decompose(self, b, x):
        return b.concat([x] * self.times, 1)


class Cube(ir.Op):
    def infer(self, b, x):
        return x.type

    def evaluate(self, x):
        return x**3


def graph_of(op):
    own = opsets.Translators()
    own.translates("Own", 1, domain="acme")(lambda b, node: b.emit(op, node.input(0)))
    model = from_text("g (float[1, 2] x) => (y) { [own] y = acme.Own(x) }", acme=1)
    return frontend.convert(model, translators=own)


def result(graph, x=X):
    return ir.run(graph, {"x": x})["y"].tolist()


@pytest.mark.parametrize(("op", "expected"), [(Widen(2), [[1, 2, 1, 2]]), (Cube(), [[1, 8]])])
def test_it_runs_decomposes_and_pickles(op, expected):
    graph = graph_of(op)
    for form in (graph, ir.decompose(graph), pickle.loads(pickle.dumps(graph))):
        assert result(form) == expected


def test_it_prints():
    assert "y: float[1, 4] = widen(x, times=2)" in str(graph_of(Widen(2)))


def test_a_size_that_the_data_decides():
    class Positives(ir.Op):
        def infer(self, b, x):
            return ir.TensorType(x.dtype, [None])

        def evaluate(self, x):
            return x[x > 0]

    graph = graph_of(Positives())
    (size,) = graph.outputs["y"].shape
    assert len(size.symbols) == 1
    assert result(graph, np.float32([[-1, 5]])) == [5]


def test_the_name_of_a_built_in_op_is_refused():
    with pytest.raises(TypeError, match="'gelu' is the name of a built-in op"):
        type("Gelu", (ir.Op,), {"__module__": "acme"})


@pytest.mark.parametrize(
    ("decompose", "cause"),
    [
        (lambda op, b, x: x, r"makes float\[1, 4\], but the decomposition .* gives float\[1, 2\]"),
        (lambda op, b, x: None, "gives a NoneType"),
        (lambda op, b, x: b.emit(op, x), "never ends"),
    ],
)
def test_a_wrong_decomposition_is_reported_with_its_node(decompose, cause):
    op = type("Faulty", (Widen,), {"decompose": decompose})(2)
    with pytest.raises(ir.TransformError, match=f"node 'own'.*{cause}"):
        ir.decompose(graph_of(op))


def test_a_composite_is_batched_through_its_decomposition():
    batched = ir.set_dim(graph_of(Widen(2)), 0, "N")
    assert result(batched, BATCH) == [[1, 2, 1, 2], [3, -4, 3, -4]]


def test_a_composite_is_exported_as_its_decomposition():
    model = frontend.to_onnx(graph_of(Widen(2)))
    assert onnxruntime_outputs(model, {"x": X})[0].tolist() == [[1, 2, 1, 2]]


def test_a_primitive_is_batched_by_a_loop_but_cannot_be_exported():
    graph = graph_of(Cube())
    assert result(ir.set_dim(graph, 0, "N"), BATCH) == [[1, 8], [27, -64]]
    with pytest.raises(ir.TransformError, match=r"node 'own'.*cube"):
        frontend.to_onnx(graph)


@pytest.mark.parametrize("rule", ["evaluate_symbolic", "follow"])
def test_an_op_may_compute_on_formulas(rule):
    rules = {"infer": lambda self, b, x: x.type, rule: lambda self, x: 2 * x}
    b = ir.Builder()
    x = b.input("x", ir.TensorType(np.float32, ["N"]))
    doubled = b.emit(type("Twice", (ir.Op,), rules)(), b.shape_of(x))
    assert b.sizes(doubled) == (2 * x.shape[0],)
