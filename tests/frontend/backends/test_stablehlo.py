"""StableHLO, compiled and run by IREE. onnxruntime gives the expected values."""

import numpy as np
import onnxruntime
import pytest

import frontend
import ir
from tests.support import from_text

pytest.importorskip("jax")
pytest.importorskip("iree.compiler")
pytestmark = pytest.mark.jax


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.mlir"


def compiled(path):
    from benchmarks import iree_backends

    return iree_backends.compiled(path)


def test_one_export_of_a_transformer_runs_at_two_sizes(path):
    from examples.sharded_transformer import make_transformer

    model, _ = make_transformer(path.parent)
    assert frontend.to_stablehlo(frontend.convert(model), path) == {}
    run, reference = compiled(path), onnxruntime.InferenceSession(model)
    for shape in [(1, 3), (2, 7)]:
        tokens = np.random.default_rng(0).integers(512, size=shape)
        np.testing.assert_allclose(run(tokens), reference.run(None, {"tokens": tokens}), atol=1e-5)
    assert np.isnan(run(np.int64([[0, 512]]))).all()


def test_order_names_and_external_weights(path):
    model = from_text("""g (float[N] z, float[1] unused, float[N] a) => (second, first)
        <float[1] w = {2}> { first = Sub(z, a)  second = Mul(z, w) }""")
    odd = 'x" }> %0 \\ \n é'
    model.graph.input[1].name = odd
    for value in model.graph.input[::2]:
        value.type.tensor_type.shape.dim[0].dim_param = "2 * max(n)"
    weights = frontend.to_stablehlo(frontend.convert(model), path, external_weights=True)
    assert {name: x.tolist() for name, x in weights.items()} == {"w": [2]}
    assert 'onnx.name = "second"' in path.read_text()
    assert "loc(" not in path.read_text()
    z, a, w = np.float32([5, 7]), np.float32([1, 2]), np.float32([10])
    assert [x.tolist() for x in compiled(path)(z, w, a, w)] == [[50, 70], [4, 5]]


def test_constraints_are_passed_on(path):
    text = """g (float[N] x, float[M] y) => (z) <int64[2] rows = {-1, 4}> {
        both = Add(x, y)  z = Reshape(both, rows) }"""
    frontend.to_stablehlo(frontend.convert(from_text(text)), path)
    assert "4*floordiv(N, 4) == N" in path.read_text()
    x = np.arange(8, dtype=np.float32)
    np.testing.assert_array_equal(compiled(path)(x, x)[0], 2 * x.reshape(2, 4))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g (float[3] x) => (y) { [find] y = NonZero(x) }", r"'find'.*depends on the data"),
        ("g (float[3] x) => (y) { y = SequenceConstruct(x) }", "only tensors"),
        ("g (float[] x) => (y) { y = Neg(x) }", "rank of input 'x'"),
        ("g (string[1] x) => (y) { y = Identity(x) }", "strings"),
    ],
)
def test_a_refusal_leaves_the_file_as_it_was(path, text, message):
    path.write_text("before")
    with pytest.raises(ir.TransformError, match=message):
        frontend.to_stablehlo(frontend.convert(from_text(text)), path)
    assert path.read_text() == "before"
