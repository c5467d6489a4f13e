import pickle
import zipfile

import numpy as np
import onnx
import pytest
from onnx import serialization

import frontend
import ir
from tests.support import from_text

MODEL = from_text("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }")
TEXT_SUFFIXES = [".onnxtxt", ".txtpb", ".textproto", ".prototxt", ".json"]


def result(model):
    return ir.run(frontend.convert(model), {"x": np.float32([10, 20])})["y"].tolist()


def serialized(suffix):
    format = serialization.registry.get_format_from_file_extension(suffix)
    return serialization.registry.get(format).serialize_proto(MODEL)


def test_a_proto_and_bytes():
    before = MODEL.SerializeToString()
    assert result(MODEL) == result(before) == result(bytearray(before)) == [11, 22]
    assert MODEL.SerializeToString() == before


@pytest.mark.parametrize("suffix", [".onnx", *TEXT_SUFFIXES])
def test_upper_case_suffixes_and_odd_paths(tmp_path, suffix):
    path = tmp_path / f"mon modèle{suffix.upper()}"
    path.write_bytes(serialized(suffix))
    assert result(path) == result(str(path)) == [11, 22]


@pytest.mark.parametrize("suffix", TEXT_SUFFIXES)
def test_text_as_windows_saves_it(tmp_path, suffix):
    path = tmp_path / f"model{suffix}"
    path.write_text(serialized(suffix).decode(), "utf-8-sig", newline="\r\n")
    assert result(path) == [11, 22]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (MODEL.SerializeToString()[:-20], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS"),
        (b"\n<!DOCTYPE html><html></html>", "HTML page"),
        (pickle.dumps({"weight": 1}, 2), "PyTorch checkpoint"),
        (onnx.ModelProto(ir_version=9).SerializeToString(), "no graph"),
    ],
)
def test_what_is_not_a_model(tmp_path, content, cause):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(frontend.InvalidModelError, match=rf"model\.onnx.*{cause}"):
        frontend.convert(tmp_path / "model.onnx")
    with pytest.raises(frontend.InvalidModelError, match=cause):
        frontend.convert(content)


def test_a_zipped_checkpoint(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.onnx", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    with pytest.raises(frontend.InvalidModelError, match="PyTorch checkpoint"):
        frontend.convert(tmp_path / "model.onnx")


@pytest.mark.parametrize("suffix", TEXT_SUFFIXES)
def test_broken_text(tmp_path, suffix):
    path, text = tmp_path / f"model{suffix}", serialized(suffix)
    for content in (b"", text[: len(text) // 2], b"[1]", text.decode().encode("utf-16")):
        path.write_bytes(content)
        with pytest.raises(frontend.InvalidModelError, match=f"model{suffix}"):
            frontend.convert(path)


def test_paths_that_are_no_file(tmp_path):
    for name in ("absent.onnx", "absent.json"):
        with pytest.raises(FileNotFoundError):
            frontend.convert(tmp_path / name)
    with pytest.raises(frontend.InvalidModelError, match="is a folder"):
        frontend.convert(tmp_path)
