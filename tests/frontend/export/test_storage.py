"""Writing files, with the limit of 2 GB lowered."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import frontend
import ir
from frontend.export import storage
from tests.support import assert_close, onnxruntime_outputs
from tests.support.exporting import traced

X = np.arange(50, dtype=np.float32).reshape(1, 50)
W = np.arange(50 * 31, dtype=np.float32).reshape(31, 50).T % 7


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(storage, "LARGEST_FILE", 4000)


def product(weights):
    return traced(lambda b, x: b.add(b.matmul(x, b.constant(weights)), 1), X)[0]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["m.onnx", "m.onnxtxt", "m.json", "m"])
def test_a_small_model_is_one_file_in_the_format_of_its_suffix(tmp_path, name):
    frontend.to_onnx(product(W), tmp_path / name)
    assert list(files(tmp_path)) == [name]
    assert_close(ir.run(frontend.convert(tmp_path / name), {"x0": X})["y0"], X @ W + 1)


def test_large_weights_go_beside_the_model(tmp_path, small_limit):
    path = tmp_path / "m.onnx"
    frontend.to_onnx(product(W), path)
    first = files(tmp_path)
    assert sorted(first) == ["m.onnx", "m.onnx.data"]
    assert len(first["m.onnx"]) < 1000
    onnx.checker.check_model(path, full_check=True)
    assert_close(onnxruntime_outputs(path, {"x0": X}), [X @ W + 1])
    frontend.to_onnx(product(W), path)
    assert files(tmp_path) == first


def test_a_data_file_is_never_overwritten(tmp_path, small_limit):
    path = tmp_path / "m.onnx"
    frontend.to_onnx(product(W), path)
    renamed = path.rename(tmp_path / "old.onnx")
    frontend.to_onnx(product(-W), path)
    for model, weights in ((renamed, W), (path, -W)):
        assert_close(ir.run(frontend.convert(model), {"x0": X})["y0"], X @ weights + 1)


def test_packed_weights_and_strings(tmp_path, small_limit):
    arrays = [(np.arange(9001) % 7).astype(ml_dtypes.int4), np.array(["é"] * 300, object), W]
    graph, _ = traced(lambda b: list(map(b.constant, arrays)))
    frontend.to_onnx(graph, tmp_path / "m.onnx")
    assert_close(list(ir.run(frontend.convert(tmp_path / "m.onnx"), {}).values()), arrays)
