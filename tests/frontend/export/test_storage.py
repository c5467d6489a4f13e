"""Writing files, with the limit of 2 GB lowered."""

import os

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


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_to_the_same_weights_is_left_alone(tmp_path, small_limit, link):
    (tmp_path / "old").mkdir()
    (tmp_path / "new").mkdir()
    old, new = tmp_path / "old/m.onnx.data", tmp_path / "new/m.onnx.data"
    frontend.to_onnx(product(W), old.with_suffix(""))
    link(old, new)
    frontend.to_onnx(product(W), new.with_suffix(""))
    assert new.samefile(old)
    onnx.checker.check_model(new.with_suffix(""), full_check=True)


@pytest.mark.parametrize("name", ["m.onnxtxt", "m.txtpb", "m.json"])
def test_text_keeps_awkward_values_and_external_data(tmp_path, small_limit, name):
    floats = np.array([1 / 3, 1e-40, -0.0, np.inf, np.nan], np.float32)
    arrays = [floats, floats.astype(np.float16), np.array(['é"\\\n#'], object), W]
    frontend.to_onnx(traced(lambda b: list(map(b.constant, arrays)))[0], tmp_path / name)
    found = ir.run(frontend.convert(tmp_path / name), {}).values()
    for array, expected in zip(found, arrays, strict=True):
        np.testing.assert_array_equal(array, expected, strict=True)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.float4_e2m1fn, np.complex64])
def test_weights_that_the_text_syntax_lacks_are_refused(tmp_path, dtype):
    array = np.arange(3).astype(dtype)
    graph, _ = traced(lambda b: b.constant(array))
    (tmp_path / "m.onnxtxt").write_bytes(b"old")
    with pytest.raises(
        ir.TransformError, match=r"cannot hold the (int4|float4e2m1|complex64)\[3\]"
    ):
        frontend.to_onnx(graph, tmp_path / "m.onnxtxt")
    assert files(tmp_path) == {"m.onnxtxt": b"old"}
    for name in ("m.txtpb", "m.json"):
        frontend.to_onnx(graph, tmp_path / name)
        assert ir.run(frontend.convert(tmp_path / name), {})["y0"].tolist() == [0, 1, 2]


def test_text_that_reads_back_as_another_model_is_refused(tmp_path):
    """Text is read with its line ends made uniform, and ONNX's printer does not escape them."""
    graph, _ = traced(lambda b: b.constant(np.array(["a\r\nb"], object)))
    with pytest.raises(ir.TransformError, match="could not be read back"):
        frontend.to_onnx(graph, tmp_path / "m.onnxtxt")
    assert not files(tmp_path)
