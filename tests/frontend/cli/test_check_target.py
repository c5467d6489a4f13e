import json
from pathlib import Path

import attrs
import pytest

import ir
from frontend.target_file import read_target

EXAMPLE = (Path(__file__).parents[3] / "examples/target.toml").read_text("utf-8")
CONV = "g (float[1, 1, 9, 9] x, float[1, 1, 2, 2] w) => (y) {{ [c] y = Conv<{}>(x, w) }}"


def checked(cli, model, text, *flags):
    Path("target.toml").write_bytes(text.encode())
    return cli("check", model, "--target", "target.toml", *flags)


@pytest.mark.parametrize("text", [EXAMPLE, "\ufeff" + EXAMPLE.replace("\n", "\r\n")])
def test_a_model_that_fits(cli, text):
    done = checked(cli, "classifier.onnxtxt", text)
    assert done.status == 0
    assert "It runs on target.toml." in done.out


def test_what_is_missing_is_named_with_its_nodes(cli, saved):
    model = saved("g (float[1, 2, 3] x) => (y) { [wave] y = Sin(x) }")
    done = checked(cli, model, 'ops = ["reshape"]\nmax_rank = 2')
    assert done.status == 1
    assert "op sin: node 'wave'" in done.out
    assert "rank 3: input 'x'" in done.out


@pytest.mark.parametrize(("dilations", "fits"), [("[1, 1]", True), ("[1, 2]", False)])
def test_an_op_under_a_test(cli, saved, dilations, fits):
    model = saved(CONV.format(f"dilations = {dilations}"))
    done = checked(cli, model, '[only.conv]\ndilations = 1\ndtype = ["float", "int8"]', "--json")
    report = json.loads(done.out)["target"]
    assert (report["ops"].get("conv") == 1, not report["missing"]) == (fits, fits)


@attrs.frozen
class Dimmed(ir.Op):
    steps: int

    def infer(self, b, x):
        return x.type


@pytest.mark.parametrize(("steps", "fits"), [(1, True), (2, False)])
def test_a_custom_op_under_a_test(tmp_path, steps, fits):
    (tmp_path / "target.toml").write_text("[only.dimmed]\nsteps = 1")
    b = ir.Builder()
    y = b.emit(Dimmed(steps=steps), b.input("x", ir.TensorType("float32", (2,))))
    assert read_target(tmp_path / "target.toml").accepts(y.producer) == fits


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ops = [add]", "line 1"),
        ('op = ["add"]', "'op' is none of the keys"),
        ('ops = "add"', "ops must be a list"),
        ('ops = ["Add"]', "there is no op 'Add'"),
        ("max_rank = 4.5", "max_rank must be a whole number"),
        ("[only.nope]\nrank = 1", "there is no op 'nope'"),
        ("[only.conv]\ndilation = 1", "conv has no 'dilation'"),
        ('[retype]\nint64 = "int33"', "int33"),
    ],
)
def test_a_faulty_file_is_refused(cli, text, cause):
    checked(cli, "classifier.onnxtxt", text).refuses("target.toml", cause)


def test_the_parts_and_what_crosses_between_them(cli, saved):
    model = saved("""g (float[N, 2] x) => (y) <float[2, 2] w = {1, 2, 3, 4}> {
        a = MatMul(x, w) b = Concat<axis = 0>(a, a) c = Sin(b) y = MatMul(c, w) }""")
    text = 'ops = ["matmul", "concat"]'
    report = json.loads(checked(cli, model, text, "--json", "--dim", "N=5").out)["target"]
    assert [(part["flops"], part["bytes_in"]) for part in report["parts"]] == [
        (40, 0),
        (20, 80),
        (80, 80),
    ]
    assert (report["share_of_flops"], report["bytes_crossing"]) == (120 / 140, 160)
    assert "FLOPs on the target: ?" in checked(cli, model, text).out
