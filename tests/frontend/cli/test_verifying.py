"""What ``convert`` says of open sizes, and when it says "verified"."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import frontend
from frontend.cli.commands import convert as command
from frontend.cli.verification import onnxruntime_process
from frontend.comparison import onnxruntime_backend
from tests.support import from_text

TOGETHER = """g (float[1, 9, 2] x) => (y) <int64[2] flat = {9, 2}> {
    [baked] y = Reshape(x, flat) }"""
RANGE = """g (float[1, 1, 64] x) => (y) <int64[2] flat = {1, 2}> {
    p = MaxPool<kernel_shape = [32], strides = [32]>(x)
    [baked] y = Reshape(p, flat) }"""
TWO_SIZES = """g (float[1, 12] x) => (y) <float[12] bias = {1,2,3,4,5,6,7,8,9,10,11,12}> {
    [baked] y = Add(x, bias) }"""
PYRAMID = """g (float[1, 1, 16, 16] x) => (y) <float[4] scales = {1, 1, 8, 8}> {
    p = MaxPool<kernel_shape = [8, 8], strides = [8, 8]>(x)
    up = Resize(p, , scales)
    [join] y = Concat<axis = 1>(x, up) }"""
NARROW = [(TOGETHER, "N,L,2"), (RANGE, "1,1,L"), (TWO_SIZES, "1,L")]


def sizes_run(done, symbol):
    return {int(size) for size in re.findall(rf"\b{symbol}=(\d+)", done.out)}


@pytest.mark.parametrize(("model", "shape"), NARROW)
@pytest.mark.parametrize("flags", [[], ["--verify"]])
def test_a_size_that_cannot_vary_is_not_opened(cli, saved, model, shape, flags):
    done = cli("convert", saved(model), "out.onnx", "--shape", f"x={shape}", *flags)
    done.refuses("cannot really vary", "node 'baked'", "--set-dim")
    assert not Path("out.onnx").exists()


@pytest.mark.parametrize(("model", "shape"), NARROW)
def test_the_api_warns_of_it(model, shape):
    sizes = [int(size) if size.isdecimal() else size for size in shape.split(",")]
    with pytest.warns(UserWarning, match=r"(?s)cannot really vary.*'baked'.*set_dim") as caught:
        frontend.convert(from_text(model), shapes={"x": sizes})
    assert caught[0].filename == __file__


def test_one_size_that_is_pinned_alone_points_to_set_dim_too(cli, saved):
    cli("convert", saved(TOGETHER), "out.onnx", "--shape", "x=N,9,2").refuses("--set-dim")


def test_a_model_that_declares_more_than_it_takes_is_not_called_verified(cli, saved):
    done = cli("convert", saved(TOGETHER.replace("1, 9, 2", "N, L, 2")), "out.onnx", "--verify")
    assert (done.status, "verified" in done.out + done.err) == (0, False)
    assert "L*N == 9" in done.out
    assert "size L is declared open, but cannot really vary" in done.err


def test_an_image_is_opened_with_its_constraints_shown_and_met(cli, saved):
    model, shape = saved(PYRAMID), ("--shape", "x=N,1,H,W")
    done = cli("convert", model, "out.onnx", *shape, "--verify")
    assert re.search(r"verified 1 of 1 outputs on onnxruntime [\d.]+ and the interpreter", done.out)
    assert re.search(r"constraint +why\n.*H.*node ", done.out)
    assert all(len(sizes_run(done, symbol)) >= 2 for symbol in "NHW")
    assert all(size % 8 == 0 for symbol in "HW" for size in sizes_run(done, symbol))
    for other in ("run", "compare"):
        assert "N=1, H=8, W=8" in cli(other, model, *shape).err


@pytest.mark.parametrize(
    ("count", "flags"), [(35, []), (35, ["--dim", "W=7"]), (224 * 224, []), (9973, [])]
)
def test_default_sizes_meet_a_constraint_that_ties_them(cli, saved, count, flags):
    model = saved(f"g (float[H, W] x) => (y) <int64[1] n = {{{count}}}> {{ y = Reshape(x, n) }}")
    done = cli("run", model, *flags)
    assert (done.status, f"float[{count}]" in done.out) == (0, True)


def test_sizes_that_vary_together_are_open(cli, saved):
    model = saved("g (float[4, 4] x) => (y) { y = MatMul(x, x) }")
    done = cli("convert", model, "out.onnx", "--shape", "x=H,W", "--verify")
    assert "verified" in done.out
    assert sizes_run(done, "H") == sizes_run(done, "W")


def spoil_the_export(monkeypatch, text):
    spoilt = frontend.convert(from_text(text))
    assemble = command.assemble
    monkeypatch.setattr(command, "assemble", lambda _, *rest, **k: assemble(spoilt, *rest, **k))


@pytest.mark.parametrize("flags", [[], ["--dim", "N=3"], ["-i", "x.npy"]])
def test_a_file_that_is_right_at_one_size_only_fails(cli, saved, monkeypatch, flags):
    model = saved("g (float[N] x) => (y) { y = ReduceMean(x) }")
    spoil_the_export(
        monkeypatch, "g (float[N] x) => (y) <float n = {3}> { s = ReduceSum(x) y = Div(s, n) }"
    )
    np.save("x.npy", np.float32([1, 2, 4]))
    cli("convert", model, "out.onnx", "--verify", *flags).refuses("not the original's", "at N=1")


def test_a_file_that_only_onnxruntime_rejects_fails(cli, saved, monkeypatch):
    """The interpreter does not read an output's declared dtype."""
    assemble = command.assemble

    def mistyped(*arguments, **options):
        unweighted = assemble(*arguments, **options)
        unweighted.model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
        return unweighted

    monkeypatch.setattr(command, "assemble", mistyped)
    model = saved("g (float[N] x) => (y) { y = Relu(x) }")
    cli("convert", model, "out.onnx", "--verify").refuses("onnxruntime cannot load")
    monkeypatch.setattr(onnxruntime_backend, "is_installed", lambda: False)
    assert "1 outputs on the interpreter;" in cli("convert", model, "out.onnx", "--verify").out


def test_what_onnxruntime_cannot_run_is_not_called_verified(cli, saved):
    model = saved("g (bfloat16[N] x) => (y) { y = Neg(x) }")
    done = cli("convert", model, "out.onnx", "--unsupported-dtypes", "keep", "--verify")
    assert (done.status, "verified" in done.out, "bfloat16" in done.err) == (0, False, True)


def test_given_inputs_that_suit_one_size_only(cli, saved):
    model = saved("g (float[N] x, int64 i) => (y) { y = Gather(x, i) }")
    np.savez("feeds.npz", x=np.float32([1, 2, 3]), i=np.int64(2))
    done = cli("convert", model, "out.onnx", "--verify", "-i", "feeds.npz")
    assert (done.status, "verified" in done.out, "at N=1" in done.err) == (0, False, True)


@pytest.mark.parametrize("size", ["N", "1", "3", "4"])
def test_verifying_from_batch_2(cli, saved, size):
    model = saved("""g (float[2, 3, 2] x) => (y, turned, fixed) <int64[2] flat = {6, 2}> {
        y = Reshape(x, flat)
        turned = Transpose<perm = [2, 0, 1]>(x)
        fixed = Constant<value_floats = [1.0, 2.0, 3.0]>() }""")
    done = cli("convert", model, "out.onnx", "--set-dim", f"0={size}", "--verify")
    assert "verified 3 of 3 outputs" in done.out, done.err


def test_maps_and_text_formats_reach_onnxruntime(cli, saved):
    model = saved(
        """g (map(string, float) x) => (y) {
        y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["alpha", "beta"]>(x) }""",
        **{"ai.onnx.ml": 3},
    )
    assert (
        "verified 1 of 1 outputs on onnxruntime" in cli("convert", model, "o.json", "--verify").out
    )


def positions_into(rows):
    table = ", ".join(map(str, range(rows)))
    return f"""g (float[8] x) => (y) <float[{rows}] table = {{{table}}}, int64 one = {{1}}> {{
        length = Size(x)
        end = Add(length, one)
        positions = Range(one, end, one)
        [lookup] p = Gather(table, positions)
        y = Add(x, p) }}"""


def test_the_length_of_a_table_of_positions_is_a_constraint(cli, saved):
    flags = "out.onnx", "--shape", "x=L", "--verify"
    done = cli("convert", saved(positions_into(100)), *flags)
    assert re.search(r"(?s)verified.*<= (99|100) +node 'lookup'", done.out), done.out + done.err
    cli("convert", saved(positions_into(9)), *flags).refuses("cannot really vary", "'lookup'")


def test_a_crash_of_onnxruntime_is_a_message(cli, saved, monkeypatch, tmp_path):
    script = tmp_path / "crashing.py"
    script.write_text(
        "import os, pickle\nos.write(1, pickle.dumps({'version': '1'}))\nos._exit(139)\n"
    )
    monkeypatch.setattr(onnxruntime_process, "__file__", str(script))
    done = cli("convert", saved("g (float[N] x) => (y) { y = Relu(x) }"), "out.onnx", "--verify")
    done.refuses("nothing was written", "crashes, with status 139")
    assert not Path("out.onnx").exists()
