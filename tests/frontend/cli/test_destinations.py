"""No command destroys a file that it reads, or moves one that is mapped."""

import gc
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import external_data_helper, numpy_helper

from frontend.cli import verifying
from frontend.export import storage
from ir.core import mapped
from tests.support import from_text

READS = "model.pb", "--constant", "k=k.npy"
FEEDS = "-i", "x=x.pb"
COMMANDS = {
    "show": ("show", *READS, "-o"),
    "run": ("run", *READS, *FEEDS, "-o"),
    "convert": ("convert", *READS, *FEEDS, "--verify"),
}
ROLES = {
    "model.pb": "is the input model",
    "weights.npy": "holds the input model's weights",
    "k.npy": "holds a --constant",
    "x.pb": "holds an input",
    "x_data.npy": "holds an input",
}


@pytest.fixture
def inputs(cli):
    model = from_text("g (float[1, 40] x, float k) => (y) { p = MatMul(x, w) y = Mul(p, k) }")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((40, 40), np.float32), "w"))
    onnx.save(model, "model.pb", save_as_external_data=True, location="weights.npy")
    np.save("k.npy", np.float32(2))
    x = numpy_helper.from_array(np.ones((1, 40), np.float32))
    Path("x_data.npy").write_bytes(x.raw_data)
    external_data_helper.set_external_data(x, "x_data.npy")
    x.ClearField("raw_data")
    Path("x.pb").write_bytes(x.SerializeToString())


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_file_that_is_read_is_not_written(cli, inputs, command, link):
    for name, role in list(ROLES.items())[: 3 if command == "show" else None]:
        target = f"link_{name}" if link else name
        if link:
            link(name, target)
        before = files()
        cli(*COMMANDS[command], target).refuses(f"{target} {role}")
        assert files() == before


@pytest.mark.parametrize("command", COMMANDS)
def test_another_file_is_replaced(cli, inputs, command):
    Path("old.pb").write_bytes(b"old")
    assert cli(*COMMANDS[command], "old.pb").status == 0
    assert Path("old.pb").read_bytes() != b"old"


@pytest.fixture
def windows(monkeypatch):
    """Moving or deleting a mapped file fails, and no collection comes by chance."""

    def guard(owner, name):
        original = getattr(owner, name)

        def guarded(path, *arguments, **options):
            maps = [file.path for file in mapped._OPEN.values()]
            assert not [file for file in maps if file.is_relative_to(Path(path).resolve())]
            return original(path, *arguments, **options)

        monkeypatch.setattr(owner, name, guarded)

    guard(Path, "replace")
    guard(shutil, "rmtree")
    monkeypatch.setattr(storage, "LARGEST_FILE", 4000)
    gc.disable()
    yield
    gc.enable()


def test_verified_weights_are_unmapped_before_they_move(cli, inputs, windows):
    done = cli(*COMMANDS["convert"], "out.onnx")
    assert "wrote out.onnx and out.onnx.data" in done.out, done.err


def test_rejected_weights_are_unmapped_before_they_are_deleted(cli, inputs, windows, monkeypatch):
    monkeypatch.setattr(verifying, "_run_as", lambda *_: {"y": np.zeros((1, 40), np.float32)})
    before = files()
    cli(*COMMANDS["convert"], "out.onnx").refuses("is not the original's")
    assert files() == before
