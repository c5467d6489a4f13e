"""The sharded example gives what one device does."""

import re
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import frontend
from ir.core.mapped import is_mapped

jax = pytest.importorskip("jax")
pytestmark = pytest.mark.jax


@pytest.mark.parametrize("processes", [1, 2])
def test_the_example(processes, tmp_path):
    from examples import sharded_transformer as example

    model, feeds_file = example.make_transformer(tmp_path)
    arguments = ["--model", model, "--feeds", feeds_file, "--output", tmp_path / "out.npz"]
    command = [sys.executable, example.__file__, "--processes", str(processes), *arguments]
    said = subprocess.run(command, capture_output=True, text=True, timeout=280)
    assert said.returncode == 0, said.stderr

    feeds, found = dict(np.load(feeds_file)), np.load(tmp_path / "out.npz")["logits"]
    function, weights = frontend.to_jax(frontend.convert(model), mapped=True)
    assert is_mapped(weights["embedding"])
    np.testing.assert_allclose(found, jax.jit(function)(weights, feeds)["logits"], atol=1e-6)
    (expected,) = onnxruntime.InferenceSession(model).run(None, feeds)
    np.testing.assert_allclose(found, expected, atol=1e-5)

    shares = [int(a) / int(b) for a, b in re.findall(r"read (\d+) of (\d+)", said.stdout)]
    assert shares == pytest.approx([1 / processes] * processes, abs=0.001)
