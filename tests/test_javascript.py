"""The example that runs a stored graph on Node. CI requires Node."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

import frontend
import ir
from frontend.target_file import read_target
from tests.support import from_text, onnxruntime_outputs

EXAMPLE = Path(__file__).parents[1] / "examples" / "stored_graph.mjs"
WEIGHTS = {"w1": (4, 1, 5, 5), "b1": (4,), "w2": (6, 2, 3, 3), "w3": (10, 96), "b3": (10,)}

pytestmark = pytest.mark.skipif(
    not shutil.which("node") and not os.environ.get("CI"), reason="needs Node"
)


@pytest.fixture(scope="module")
def classifier():
    model = from_text("""g (float[N, 1, 28, 28] image) => (float[N, 10] digits) {
        c1 = Conv <pads = [2, 2, 2, 2]> (image, w1, b1)
        r1 = Relu (c1)
        p1 = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r1)
        c2 = Conv <group = 2, dilations = [2, 1], pads = [1, 0, 2, 1]> (p1, w2)
        r2 = Relu (c2)
        p2 = MaxPool <kernel_shape = [3, 3], strides = [3, 3], pads = [1, 0, 0, 1]> (r2)
        flat = Flatten (p2)
        scores = Gemm <transB = 1> (flat, w3, b3)
        digits = Softmax (scores)
    }""")
    random = np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        weight = np.float32(random.normal(0, 0.2, shape))
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    return model


def on_node(model, image, folder):
    target = read_target(EXAMPLE.with_suffix(".toml"))
    ir.save(ir.legalize(frontend.convert(model), target), folder / "graph.safetensors")
    feeds = {"image": {"shape": image.shape, "data": image.ravel().tolist()}}
    (folder / "feeds.json").write_text(json.dumps(feeds))
    command = "node", EXAMPLE, folder / "graph.safetensors", folder / "feeds.json"
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("batch", [1, 3])
def test_it_classifies_as_onnxruntime_does(classifier, batch, tmp_path):
    image = np.random.default_rng(batch).random((batch, 1, 28, 28), np.float32)
    done = on_node(classifier, image, tmp_path)
    assert done.returncode == 0, done.stderr
    digits = json.loads(done.stdout)["digits"]
    (expected,) = onnxruntime_outputs(classifier, {"image": image})
    np.testing.assert_allclose(np.reshape(digits["data"], digits["shape"]), expected, rtol=1e-4)


def test_it_checks_its_feeds(classifier, tmp_path):
    done = on_node(classifier, np.zeros((1, 1, 28, 27)), tmp_path)
    assert "cannot have the shape [1,1,28,27]" in done.stderr
