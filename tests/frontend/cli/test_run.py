from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.support import assert_close

SUBTRACT = "g (float[N, 2] a, float[N, 2] b) => (y) { y = Sub (a, b) }"
A, B = np.float32([[5, 7]]), np.float32([[1, 2]])


@pytest.fixture
def files(cli):
    np.save("a.npy", A)
    np.save("b.npy", B)
    np.savez("both.npz", b=B, a=A)
    onnx.save_tensor(numpy_helper.from_array(B, "b"), "named.pb")
    Path("k=v.NPY").write_bytes(Path("b.npy").read_bytes())


def test_the_example_gives_the_softmax_worked_by_hand(cli):
    np.save("image.npy", np.float32([[[1, 0], [0, 1]]]))
    done = cli("run", "classifier.onnxtxt", "-i", "image.npy", "-o", "p.npy")
    assert done.status == 0
    assert "probabilities  float[1, 3]" in done.out
    powers = np.exp(np.float32([[3.5, 0, -0.5]]) / 2)
    assert_close(np.load("p.npy"), powers / powers.sum())


@pytest.mark.parametrize(
    "given",
    ["a.npy b.npy", "b=b.npy a=a.npy", "both.npz", "named.pb a.npy", "b=k=v.NPY a=both.npz"],
)
def test_ways_to_give_inputs(cli, saved, files, given):
    flags = [f"--input={argument}" for argument in given.split()]
    assert cli("run", saved(SUBTRACT), *flags, "-o", "y.pb").status == 0
    np.testing.assert_array_equal(numpy_helper.to_array(onnx.load_tensor("y.pb")), [[4, 5]])


def test_random_inputs_follow_the_seed_and_the_sizes(cli, saved, files):
    def result(*flags):
        assert cli("run", saved(SUBTRACT), *flags, "-o", "y.npy").status == 0
        return np.load("y.npy").tolist()

    assert result("--dim", "N=3") == result("--dim", "N=3") != result("--dim=N=3", "--seed=1")
    assert np.shape(result("--dim", "N=3")) == (3, 2)
    np.save("tall.npy", np.zeros((4, 2), np.float32))
    assert np.shape(result("-i", "tall.npy", "--fill-random")) == (4, 2)


def test_a_random_size_meets_the_constraints(cli, saved):
    model = saved("""g (float[1, 1, L] x) => (y, z) <int64[2] parts = {2, 3}> {
        y, z = Split <axis = 2> (x, parts) }""")
    assert "float[1, 1, 3]" in cli("run", model).out


def test_converts_options_are_flags(cli, saved):
    model = saved("""g (double[1, 2] x, int64[1] axes, double k) => (y) <double k = {2}> {
        sum = ReduceSum <keepdims = 0> (x, axes)  y = Mul (sum, k) }""")
    cli("run", model).refuses("is double", "--unsupported-dtypes float32")
    np.save("x.npy", np.float64([[1, 2], [3, 4]]))
    flags = "--shape", "x=N,2", "--constant", "axes=[1]", "--unsupported-dtypes", "float32"
    done = cli("run", model, *flags, "-i", "x.npy")
    assert "float[2]  [6.0, 14.0]" in done.out
    assert done.err.count("warning: ") == 1
    assert "(x: float[N, 2]):" in cli("show", model, *flags, "--freeze-defaults").out


def test_containers_strings_and_narrow_floats_are_saved_without_pickle(cli, saved):
    model = saved("""g (seq(float[2]) items, string[1] s, bfloat16[1] h) => (file, text, half) {
        file = Identity (items)  text = Identity (s)  half = Identity (h) }""")
    Path("items.pb").write_bytes(numpy_helper.from_list([A[0], B[0]]).SerializeToString())
    np.savez("rest.npz", s=["é"], h=np.array([1.5], ml_dtypes.bfloat16))
    flags = "-i", "items=items.pb", "-i", "rest.npz", "--unsupported-dtypes", "keep"
    assert cli("run", model, *flags, "-o", "out.npz").status == 0
    found = {name: array.tolist() for name, array in np.load("out.npz").items()}
    assert found == {"file/0": [5, 7], "file/1": [1, 2], "text": ["é"], "half": [1.5]}
    cli("run", model, *flags, "-o", "out.npy").refuses("use .npz")


def test_a_summary_counts_what_is_not_finite(cli, saved):
    np.save("x.npy", np.float32([np.nan, np.inf, *range(1, 8)]))
    done = cli("run", saved("g (float[9] x) => (y) { y = Identity (x) }"), "-i", "x.npy")
    assert "min 1, max 7, mean 4, 1 NaN, 1 infinite" in done.out


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("-i a.npy", "--fill-random"),
        ("-i absent.npy", "absent.npy: No such file"),
        ("-i a.csv", "must be a .npy, .npz or .pb"),
        ("-i c=a.npy", "there is no input 'c'"),
        ("-i a=a.npy -i both.npz", "given twice"),
        ("-i a.npy -i a.npy -i b.npy", "no input is left for b.npy"),
        ("-i junk.npy -i b.npy", "junk.npy cannot be read"),
        ("-i junk.npz", "junk.npz cannot be read"),
        ("-i junk.pb -i b.npy", "junk.pb cannot be read"),
        ("-i objects.npy -i b.npy", "Python objects"),
        ("-i double.npy -i b.npy", "input 'a' is double, but the model takes float"),
        ("-i both.npz --dim N=2", "disagrees with input"),
        ("--dim M=2", "the symbols are ['N']"),
        ("--dim N=-1", "as in N=2"),
        ("--dim N=1000000000000000", "memory"),
        ("--dim N=99999999999999999999", "too large"),
        ("--shape a=1x2", "as in x=N,3,8"),
        ("--shape a=1,3", "broadcast"),
        ("--constant a=one", "neither JSON"),
        ("-o nowhere/y.npy", "no folder nowhere"),
    ],
)
def test_a_mistake_gets_a_message(cli, saved, files, flags, phrase):
    for suffix in ("npy", "npz", "pb"):
        Path(f"junk.{suffix}").write_text("junk")
    np.save("objects.npy", np.array([{}]))
    np.save("double.npy", A.astype(float))
    cli("run", saved(SUBTRACT), *flags.split()).refuses(phrase)


def test_an_input_without_a_shape_cannot_be_random(cli, saved):
    cli("run", saved("g (float[] x) => (y) { y = Neg (x) }")).refuses("--shape", "--input")


@pytest.mark.parametrize("command", ["run", "show", "check", "compare"])
def test_a_model_that_cannot_be_read(cli, command):
    cli(command, "absent.onnx").refuses("absent.onnx: No such file")
    Path("empty.onnx").touch()
    done = cli(command, "empty.onnx")
    assert done.status == 1
    assert "it is empty" in done.out + done.err


def test_the_profile_lists_ops_and_nodes(cli, saved):
    lines = [f"[step{i}] v{i + 1} = MatMul(v{i}, v0)" for i in range(30)]
    path = saved(f"g (float[2, 2] v0) => (v30) {{ {' '.join(lines)} }}")
    np.save("x.npy", np.eye(2, dtype=np.float32))
    rows = [
        line.split()[1:] for line in cli("run", path, "-i", "x.npy", "--profile").out.split("\n")
    ]
    assert ["100.0%", "30", "matmul"] in rows
    assert sum(row[-1:] == ["(MatMul)"] for row in rows) == 20
    assert ["10", "10", "others"] in [row[1:] for row in rows]


def test_the_profile_names_both_ends_of_a_fused_step(cli, saved):
    path = saved("g (float[N] x) => (y) { [a] n = Neg(x) [b] e = Exp(n) [c] y = Add(e, x) }")
    np.save("x.npy", np.ones(3, np.float32))
    out = cli("run", path, "-i", "x.npy", "--profile").out
    assert "neg+exp+add" in out
    assert "a (Neg) to c (Add)" in out


def test_the_profile_says_when_blas_could_be_faster(cli, saved, monkeypatch):
    pools = [{"internal_api": "openblas", "architecture": "Haswell"}]
    monkeypatch.setattr("ir.runtime.fast.blas.threadpool_info", lambda: pools)
    monkeypatch.setattr(np, "show_config", lambda _: {"SIMD Extensions": {"found": ["X86_V4"]}})
    np.save("x.npy", np.ones(3, np.float32))
    path = saved("g (float[N] x) => (y) { y = Neg(x) }")
    assert "OPENBLAS_CORETYPE=SkylakeX" in cli("run", path, "-i", "x.npy", "--profile").err
