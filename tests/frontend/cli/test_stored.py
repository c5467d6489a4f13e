"""The commands on stored graphs."""

import json
from pathlib import Path

import numpy as np
import pytest

import ir

ONNX, STORED = "classifier.onnxtxt", "c.safetensors"
IMAGES = np.arange(8, dtype=np.float32).reshape(2, 2, 2) / 8


@pytest.fixture
def stored(cli):
    assert "a stored graph" in cli("convert", ONNX, STORED, "--verify").out
    np.save("x.npy", IMAGES)


def test_every_command_takes_one(cli, stored):
    assert cli("show", STORED).out == cli("show", ONNX).out
    assert cli("check", STORED).out.replace(STORED, ONNX) == cli("check", ONNX).out
    assert "no departure" in cli("compare", STORED).out
    assert "verified 1 of 1" in cli("convert", STORED, "back.onnx", "--verify").out
    Path("no_suffix").write_bytes(Path(STORED).read_bytes())
    for model in (ONNX, "no_suffix"):
        assert cli("run", model, "-i", "x.npy", "-o", f"{model}.npy").status == 0
    assert np.array_equal(np.load("no_suffix.npy"), np.load(f"{ONNX}.npy"))


def test_options_narrow_one(cli, stored):
    assert "float[5, 3] = softmax" in cli("show", STORED, "--shape", "image=5,2,2").out
    assert "float[B, 3] = softmax" in cli("show", STORED, "--shape", "image=B,2,2").out
    assert "classifier():" in cli("show", STORED, "--constant", "image=x.npy").out
    cli("show", STORED, "--shape", "image=N,H,2").refuses("is stored as float[N, 2, 2]")
    cli("show", STORED, "--shape", "picture=1").refuses("no input 'picture'")


def test_a_symbol_is_pinned_in_every_input(cli, saved):
    model = saved("g (double[N] x, double[N] d) => (y) <double[2] d = {1, 2}> { y = Add (x, d) }")
    cli("convert", model, STORED, "--unsupported-dtypes=keep")
    assert "(x: double[2]):" in cli("show", STORED, "--freeze-defaults").out
    assert "x: float[N]" in cli("show", STORED, "--unsupported-dtypes=float32").out
    cli("show", STORED, "--shape=x=2", "--shape=d=3").refuses("each in one way")


def test_convert_legalizes(cli):
    ops = ["reshape", "matmul", "add", "sub", "div", "exp", "reduce"]
    Path("t.toml").write_text(f"ops = {json.dumps(ops)}")
    assert cli("convert", ONNX, STORED, "--target=t.toml", "--verify").status == 0
    assert {node.op.name for node in ir.load(STORED).nodes} <= {*ops, "input", "constant", "sizes"}
    cli("convert", ONNX, "t.toml", "--target=t.toml").refuses("is the target")
    Path("t.toml").write_text('ops = ["add"]')
    cli("convert", ONNX, "none.safetensors", "--target=t.toml").refuses("lacks", "matmul")
    assert not Path("none.safetensors").exists()


def test_mistakes(cli, stored):
    cli("convert", STORED, STORED).refuses("is the input model")
    cli("convert", ONNX, "o.safetensors", "--opset=17").refuses("--opset is for ONNX")
    Path("cut.safetensors").write_bytes(Path(STORED).read_bytes()[:-4])
    for command in ("run", "show", "check", "compare"):
        cli(command, "cut.safetensors").refuses("truncated")
