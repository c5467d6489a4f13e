"""``--backend jax`` and ``--backend torch``, and ``convert`` to StableHLO."""

import sys

import numpy as np
import pytest

MODEL = "classifier.onnxtxt"


@pytest.mark.parametrize("extra", ["jax", "torch"])
@pytest.mark.parametrize("command", [["run", MODEL], ["compare", MODEL], ["conformance"]], ids=str)
def test_a_missing_extra_gives_the_line_that_installs_it(cli, monkeypatch, command, extra):
    monkeypatch.setitem(sys.modules, extra, None)
    cli(*command, "--backend", extra).refuses(f"pip install 'onnx-frontend[{extra}]'")


def test_stablehlo_needs_jax_and_takes_no_opset(cli, monkeypatch):
    cli("convert", MODEL, "out.mlir", "--opset", 21).refuses("--opset")
    monkeypatch.setitem(sys.modules, "jax", None)
    cli("convert", MODEL, "out.mlir").refuses("pip install 'onnx-frontend[jax]'")


@pytest.mark.parametrize(
    "backend",
    [pytest.param("jax", marks=pytest.mark.jax), "frontend:backend", "onnxruntime.backend"],
)
def test_run_on_a_backend(cli, backend):
    pytest.importorskip(backend.partition(":")[0])
    np.save("image.npy", np.zeros((1, 2, 2), np.float32))
    ran = cli("run", MODEL, "--input", "image=image.npy", "--backend", backend, "-o", "out.npy")
    assert ran.status == 0, ran.err
    terms = np.exp([0.25, 0, -0.25])  # half of the bias
    np.testing.assert_allclose(np.load("out.npy"), [terms / terms.sum()], rtol=1e-6)


@pytest.mark.jax
def test_compare_and_convert_with_jax(cli, tmp_path):
    pytest.importorskip("jax")
    assert "no departure" in cli("compare", MODEL, "--backend", "jax", "--dim", "N=2").out
    assert cli("convert", MODEL, "out.mlir").status == 0
    assert "@main(%arg0: tensor<?x2x2xf32>" in (tmp_path / "out.mlir").read_text()
