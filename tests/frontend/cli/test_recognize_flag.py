import json
from pathlib import Path

import ir

MODEL = Path(__file__).parents[3] / "examples" / "spelled_norm.onnxtxt"


def test_show_and_check_raise_only_when_asked(cli):
    assert "rms_norm(" not in cli("show", MODEL).out
    assert "rms_norm(" in cli("show", MODEL, "--recognize").out
    report = json.loads(cli("check", MODEL, "--recognize", "--json").out)
    assert {"rms_norm", "swish"} <= {use["op"] for use in report["ops"]}


def test_convert_raises_to_what_the_target_has(cli):
    Path("target.toml").write_text('ops = ["rms_norm", "sigmoid", "mul"]')
    flags = "--recognize", "--target", "target.toml", "--verify"
    assert cli("convert", MODEL, "out.safetensors", *flags).status == 0
    names = [node.op.name for node in ir.load("out.safetensors").nodes if node.inputs]
    assert names == ["rms_norm", "sigmoid", "mul"]
