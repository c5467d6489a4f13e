import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import frontend
import ir
from frontend.export import storage
from tests.support import assert_close, from_text, onnxruntime_outputs
from tests.support.exporting import operators

CENTRING = """g (float[1, 2, 2] x) => (y, mean) <int64[2] flat = {1, 4}> {
    mean = ReduceMean<keepdims = 0>(x)
    centred = Sub(x, mean)
    y = Reshape(centred, flat)
}"""


def types(path):
    graph = frontend.convert(path, unsupported_dtypes="keep")
    return [str(value.type) for value in (*graph.inputs.values(), *graph.outputs.values())]


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("size", ["N", "3", "1"])
def test_rebatching(cli, saved, size):
    done = cli("convert", saved(CENTRING), "out.onnx", "--set-dim", f"0={size}", "--verify")
    assert (done.status, "verified 2 of 2 outputs" in done.out) == (0, True)
    assert types("out.onnx") == [f"float[{size}, 2, 2]", f"float[{size}, 4]", f"float[{size}]"]
    x = np.arange(12, dtype=np.float32).reshape(3, 2, 2)[: 1 if size == "1" else 3]
    assert_close(onnxruntime_outputs("out.onnx", {"x": x})[1], x.mean((1, 2)))


def test_chosen_inputs_with_their_own_axes_and_a_sequence_output(cli, saved):
    model = saved("""g (float[1, 2] x, float[2, 1] h, float[1] k) => (y, s) {
        p = MatMul(x, h) y = Mul(p, k) s = SequenceConstruct(x, x) }""")
    flags = "--set-dim", "0=N", "--inputs", "x", "--inputs", "h=1", "--verify"
    assert cli("convert", model, "out.onnx", *flags).status == 0
    assert types("out.onnx")[:3] == ["float[N, 2]", "float[2, N]", "float[1]"]


def test_shape_decompose_opset_and_dtypes(cli, saved):
    model = saved("g (double[a, 3] x) => (y) { y = Softmax(x) }")
    cli("convert", model, "out.onnx").refuses("--unsupported-dtypes")
    flags = "--shape", "x=2,3", "--decompose", "--opset", 17, "--unsupported-dtypes", "float32"
    assert cli("convert", model, "out.onnx", *flags, "--verify").status == 0
    written = onnx.load("out.onnx")
    assert (written.opset_import[0].version, "Softmax" in operators(written)) == (17, False)
    assert types("out.onnx") == ["float[2, 3]"] * 2


def test_a_failed_verification_writes_nothing(cli, saved, monkeypatch):
    """The faulty pass only frees the dim, so that the samples share one mean."""
    model = saved("g (float[1, 4] x) => (y) { m = ReduceMean(x) y = Sub(x, m) }")
    monkeypatch.setattr(ir, "set_dim", lambda *_: frontend.convert(model, shapes={"x": ["N", 4]}))
    Path("old.onnx").write_bytes(b"old")
    before = files()
    for out in ("old.onnx", "new.onnx"):
        cli("convert", model, out, "--set-dim", "0=N", "--verify").refuses("nothing was", "'y'")
    assert files() == before


def test_verifying_on_given_samples(cli, saved):
    model = saved("g (int64[1] x) => (y) { y = Div(x, x) }")
    flags = "--set-dim", "0=N", "--verify"
    cli("convert", model, "out.onnx", *flags).refuses("the original fails", "--input")
    np.save("x.npy", np.array([4, 5, 6]))
    assert cli("convert", model, "out.onnx", *flags, "-i", "x.npy").status == 0


def test_a_random_output_is_said_not_to_be_verified(cli, saved):
    model = saved("g (float[8] x) => (y, noise) { y = Relu(x) noise = RandomNormalLike(x) }")
    done = cli("convert", model, "out.onnx", "--verify")
    assert (done.status, "verified 1 of 2" in done.out, "'noise'" in done.err) == (0, True, True)


@pytest.fixture
def with_data(cli):
    """in.onnx, whose weights are in out.onnx.data."""
    model = from_text("g (float[1, 40] x) => (y) { h = MatMul(x, w) y = MatMul(h, v) }")
    for name, fill in (("v", 1), ("w", 2)):
        weights = np.full((40, 40), fill, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, "in.onnx", save_as_external_data=True, location="out.onnx.data")


@pytest.mark.parametrize("target", ["in.onnx", "out.onnx.data"])
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_the_input_is_never_the_output(cli, with_data, target, link):
    if link:
        link(target, "link.onnx")
    before = files()
    cli("convert", "in.onnx", "link.onnx" if link else target).refuses("the input model")
    assert files() == before


def test_new_external_data_leaves_the_inputs_alone(cli, with_data, monkeypatch):
    monkeypatch.setattr(storage, "LARGEST_FILE", 4000)
    before = files()
    done = cli("convert", "in.onnx", "out.onnx", "--set-dim", "0=N", "--verify")
    assert "wrote out.onnx and out.onnx.1.data" in done.out
    assert before.items() < files().items()
    (y,) = onnxruntime_outputs("out.onnx", {"x": np.ones((2, 40), np.float32)})
    assert_close(y, np.full((2, 40), 3200, np.float32))


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["out.onnx", "--set-dim", "N"], "as in 0=N"),
        (["out.onnx", "--set-dim", "0=-1"], "as in 0=N"),
        (["out.onnx", "--set-dim", "1=N"], "mixes the rows"),
        (["out.onnx", "--opset", "9"], "--opset"),
        (["out.onnx", "--keep", "relu"], "needs --decompose"),
        (["out.onnx", "--dim", "N=2"], "need --verify"),
        (["missing/out.onnx"], "no folder missing"),
        (["."], "is a folder"),
    ],
)
def test_refusals(cli, saved, arguments, phrase):
    model = saved(CENTRING)
    before = files()
    cli("convert", model, *arguments).refuses(phrase)
    assert files() == before
