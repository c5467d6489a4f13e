import hashlib
import itertools
import os
import pickle
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import frontend
import ir
from tests.support import from_text

WEIGHT = np.arange(100_000, dtype=np.float32)


def save(path, location, dims=WEIGHT.shape, code=TensorProto.FLOAT, **entries):
    """A model that returns an external tensor."""
    model = from_text("g () => (y) { y = Identity(w) }")
    tensor = model.graph.initializer.add(name="w", dims=dims, data_type=code)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def weight_of(path):
    return ir.run(frontend.convert(path))["y"]


@pytest.fixture
def model(tmp_path):
    """Its weight is misaligned, in a sub-folder."""
    (tmp_path / "my data").mkdir()
    (tmp_path / "my data/w.bin").write_bytes(b"abc" + WEIGHT.tobytes() + b"de")
    return save(tmp_path / "model.onnx", "my data/w.bin", offset=3, length=WEIGHT.nbytes)


def test_a_sub_folder_and_an_offset(model, monkeypatch):
    np.testing.assert_array_equal(weight_of(model), WEIGHT)
    monkeypatch.chdir(model.parent)
    np.testing.assert_array_equal(weight_of(save(model, r".\my data\w.bin", offset=3)), WEIGHT)
    np.testing.assert_array_equal(weight_of("model.onnx"), WEIGHT)


def test_packed_elements(tmp_path):
    nibbles = np.array([1, -2, 3], ml_dtypes.int4)
    (tmp_path / "w").write_bytes(numpy_helper.from_array(nibbles).raw_data)
    path = save(tmp_path / "model.onnx", "w", [3], TensorProto.INT4)
    assert weight_of(path).tolist() == [1, -2, 3]


def test_weights_are_not_read(model):
    frontend.convert(model)
    tracemalloc.start()
    frontend.convert(model)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < WEIGHT.nbytes / 4


def test_a_pickle_refers_to_the_data_file(model):
    sent = pickle.dumps(frontend.convert(model))
    assert len(sent) < 2000
    np.testing.assert_array_equal(ir.run(pickle.loads(sent))["y"], WEIGHT)
    data = model.parent / "my data/w.bin"
    os.utime(data, ns=(0, 0))
    with pytest.raises(ir.Error, match=r"w\.bin' has changed"):
        pickle.loads(sent)
    data.unlink()
    with pytest.raises(ir.Error, match=r"w\.bin' is lost"):
        pickle.loads(sent)


@pytest.mark.parametrize(
    ("location", "entries", "cause"),
    [
        ("absent.bin", {}, "'absent.bin' cannot be read"),
        ("my data", {}, "not a regular file"),
        ("", {}, "location"),
        ("my data/w.bin", {"offset": 6}, "too short"),
        ("my data/w.bin", {"offset": -1}, "not a byte count"),
        ("my data/w.bin", {"length": 8}, "needs 400000 bytes"),
        ("my data/w.bin", {"dims": [2**40]}, "too short"),
    ],
)
def test_data_that_is_not_there(model, location, entries, cause):
    with pytest.raises(frontend.InvalidModelError, match=f"tensor 'w'.*{cause}"):
        frontend.convert(save(model, location, **entries))


def test_a_proto_has_no_folder(model):
    with pytest.raises(frontend.InvalidModelError, match=r"(?s)no folder.*from its path"):
        frontend.convert(onnx.load(model, load_external_data=False))


def test_data_outside_the_folder_is_refused(tmp_path):
    outside, folder = tmp_path / "w.bin", tmp_path / "model"
    outside.write_bytes(WEIGHT.tobytes())
    folder.mkdir()
    (folder / "link").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    for location in ("../w.bin", r"..\w.bin", outside, "link", "up/w.bin"):
        with pytest.raises(frontend.InvalidModelError, match="outside the model's folder"):
            frontend.convert(save(folder / "model.onnx", location))


def test_the_hugging_face_cache(tmp_path):
    save(tmp_path / "blobs/aaa", "model.onnx_data")
    (tmp_path / "blobs/bbb").write_bytes(WEIGHT.tobytes())
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/aaa")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/bbb")
    np.testing.assert_array_equal(weight_of(snapshot / "model.onnx"), WEIGHT)


def cached(cache, name, content, layout):
    """Store a file as huggingface_hub does: a copy, a link to a blob, or one to a shared blob."""
    repository, digest = cache / "models--org--name", hashlib.sha256(content).hexdigest()
    path = repository / "snapshots/1234/onnx" / name
    chain = [path, repository / "blobs" / digest, cache / "blobs" / digest[:2] / digest]
    chain = chain[: LAYOUTS.index(layout) + 1]
    for file in chain:
        file.parent.mkdir(parents=True, exist_ok=True)
    for link, target in itertools.pairwise(chain):
        link.symlink_to(os.path.relpath(target, link.parent))
    chain[-1].write_bytes(content)
    return path


LAYOUTS = ["copy", "blob", "shared"]


@pytest.mark.parametrize("of_data", LAYOUTS)
@pytest.mark.parametrize("of_model", LAYOUTS)
def test_every_layout_of_the_cache(tmp_path, of_model, of_data):
    content = save(tmp_path / "source.onnx", "w").read_bytes()
    model = cached(tmp_path / "hub", "model.onnx", content, of_model)
    data = cached(tmp_path / "hub", "w", WEIGHT.tobytes(), of_data)
    (tmp_path / "moved").symlink_to(tmp_path / "hub")
    for path in (model, tmp_path / "moved" / model.relative_to(tmp_path / "hub")):
        np.testing.assert_array_equal(weight_of(path), WEIGHT)
    if of_data != "copy":
        (tmp_path / "mine").mkdir()
        for file in (model, data):
            (tmp_path / "mine" / file.name).symlink_to(file)
        np.testing.assert_array_equal(weight_of(tmp_path / "mine/model.onnx"), WEIGHT)


@pytest.mark.parametrize(
    "target",
    [
        "token",
        "hub/token",
        "hub/blobs/abcd",
        "hub/blobs/zz/abcd",
        "hub/blobs/ab/abcd.refs",
        "hub/models--org--other/blobs/abcd",
        "other/blobs/ab/abcd",
    ],
)
def test_a_link_from_the_cache_to_anywhere_else_is_refused(tmp_path, target):
    content = save(tmp_path / "source.onnx", "w").read_bytes()
    model = cached(tmp_path / "hub", "model.onnx", content, "shared")
    (tmp_path / target).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / target).write_bytes(WEIGHT.tobytes())
    model.with_name("w").symlink_to(tmp_path / target)
    with pytest.raises(frontend.InvalidModelError, match="outside the model's folder"):
        frontend.convert(model)
