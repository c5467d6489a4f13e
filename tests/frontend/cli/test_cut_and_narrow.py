import numpy as np
import pytest

import frontend
import ir

CHAIN = """g (float[1, 2] x) => (y) <float k = {2}> {
    a = Exp(x) same = Identity(a) b = Mul(same, k) [last] y = Add(b, x) }"""
X = np.array([[0.5, -1]], np.float32)


def ports(path):
    graph = frontend.convert(path)
    return {name: str(x.type) for name, x in (*graph.inputs.items(), *graph.outputs.items())}


@pytest.mark.parametrize("suffix", [".onnx", ".safetensors"])
def test_a_cut_between_two_values(cli, saved, suffix):
    cli("convert", saved(CHAIN), whole := f"whole{suffix}")
    done = cli("convert", whole, "part.onnx", "--inputs", "a", "--outputs", "b", "--verify")
    assert "the cut gives the values that the whole model has" in done.out
    assert "verified 1 of 1" in done.out
    np.testing.assert_array_equal(ir.run(frontend.convert("part.onnx"), {"a": X})["b"], X * 2)


def test_either_side_alone_and_a_name_that_conversion_would_drop(cli, saved):
    assert cli("convert", model := saved(CHAIN), "head.onnx", "--outputs", "same").status == 0
    assert cli("convert", model, "tail.onnx", "--inputs", "same", "--inputs", "x").status == 0
    head = ir.run(frontend.convert("head.onnx"), {"x": X})
    found = ir.run(frontend.convert("tail.onnx"), {"x": X, **head})
    np.testing.assert_allclose(found["y"], np.exp(X) * 2 + X, rtol=1e-6)


def test_what_is_cut_off_need_not_convert(cli, saved):
    model = saved("g (float[2] x) => (y) { a = Neg(x) y = vendor.Decode(a) }", vendor=1)
    assert cli("convert", model, "head.onnx", "--outputs", "a", "--verify").status == 0
    assert ports("head.onnx") == {"x": "float[2]", "a": "float[2]"}


@pytest.mark.parametrize("inputs", [(), ("--inputs", "x"), ("--inputs", "a=0")])
def test_the_part_is_re_batched(cli, saved, inputs):
    flags = *inputs, "--outputs", "b", "--set-dim", "0=N", "--verify"
    done = cli("convert", saved(CHAIN), out := "part.safetensors", *flags)
    assert "verified 1 of 1" in done.out
    name = "a" if "a=0" in inputs else "x"
    assert ports(out) == {name: "float[N, 2]", "b": "float[N, 2]"}


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (("--outputs", "sane"), "the closest are ['same']"),
        (("--outputs", "last"), "that node makes ['y']"),
        (("--inputs", "b"), "also depend on input 'x'"),
        (("--inputs", "k", "--inputs", "x"), "'k' cannot be an input"),
    ],
)
def test_cuts_that_are_refused(cli, saved, tmp_path, flags, phrase):
    cli("convert", saved(CHAIN), "part.onnx", *flags).refuses(phrase)
    assert not (tmp_path / "part.onnx").exists()


def test_verify_finds_a_wrong_cut(cli, saved, monkeypatch):
    def spoil(b, node, operands):
        return b.add(*operands) if node.op.name == "mul" else None

    extract = ir.extract
    monkeypatch.setattr(ir, "extract", lambda *given: ir.rewrite(extract(*given), spoil))
    cli("convert", saved(CHAIN), "part.onnx", "--outputs", "b", "--verify").refuses("changes 'b'")


def test_float16_measures_on_the_given_inputs_and_says_what_it_kept(cli, saved):
    model = saved("g (float[N, 2] x) => (y) { s = Mul(x, x) r = Sqrt(s) t = Log(r) y = Tanh(t) }")
    np.save("x.npy", large := X * 1000)
    done = cli("convert", model, "half.onnx", "--float16", "-i", "x.npy", "--verify")
    assert "2 it overflows, or nearly s, r" in " ".join(done.out.split())
    assert "verified 1 of 1" in done.out
    assert ports("half.onnx") == {"x": "float[N, 2]", "y": "float[N, 2]"}
    narrow = frontend.convert("half.onnx")
    assert [n.outputs[0].dtype for n in narrow.nodes if n.op.name == "log"] == [np.float16]
    np.testing.assert_allclose(ir.run(narrow, {"x": large})["y"], np.tanh(np.log(abs(large))), 1e-3)

    done = cli("convert", model, "half.onnx", "--float16")
    assert "0 ops kept" in done.out
    assert "random inputs" in done.err
