"""conformance with --jobs and --export."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import ir

BACKEND = """
import os, signal, sys, time
import frontend

class Moody(frontend.backend):
    @classmethod
    def prepare(cls, model, device="CPU"):
        match model.graph.node[0].op_type:
            case "Abs":
                os.kill(os.getpid(), signal.SIGKILL)
            case "Cos":
                time.sleep(600)
            case "Exp":
                sys.exit(3)
            case "Sin":
                os.kill(os.getppid(), signal.SIGTERM)
                time.sleep(600)
        return super().prepare(model, device)
"""


@pytest.fixture
def moody(cli):
    Path("moody.py").write_text(BACKEND)
    return "--backend=moody:Moody"


def matching(*names):
    return [f"--match=test_{name}" for name in names]


def test_a_crash_or_a_hang_costs_one_test(cli, moody):
    tests = matching("abs", "cos", "exp", "neg", "tanh")
    done = cli("conformance", moody, *tests, "--jobs=2", "--timeout=3", "--json")
    assert done.status == 1
    assert [test["error"] for test in json.loads(done.out)["tests"]] == [
        "the backend crashed: Killed",
        "the backend timed out after 3 s",
        "the backend crashed: it exited with status 3",
        None,
        None,
    ]


def test_an_interrupted_run_reports(cli, moody):
    done = cli("conformance", moody, *matching("neg", "sin", "tanh"), "--update", "--skip-list=off")
    assert done.status == 130
    assert "1 passed, 0 skipped, 0 xfailed, 0 failed\ninterrupted: 2 tests did not" in done.out
    assert not Path("off").exists()


def test_a_backend_that_crashes_on_import_ends_the_run(cli):
    Path("fatal.py").write_text("import os; os._exit(7)")
    cli("conformance", "--backend=fatal:B").refuses("being loaded", "status 7")


def test_export(cli):
    Path("t.toml").write_text('ops = ["max", "neg"]\nretype = {int64 = "int32"}')
    tests = matching("relu", "sin", "max_int64", "bernoulli", "identity_sequence", "identity_opt")
    done = cli("conformance", "--export=out", "--target=t.toml", "--jobs=2", *tests)
    assert (done.status, done.out.splitlines()[-1]) == (0, "wrote 4 tests to out, and left out 2")
    index = json.loads(Path("out/index.json").read_text())
    assert sorted(path.name for path in Path("out").iterdir()) == ["index.json", *index["tests"]]
    assert index["left_out"]["test_sin"].startswith("missing ops")

    x, y = (load_file(f"out/test_relu/{role}_0.safetensors") for role in ("inputs", "outputs"))
    assert np.array_equal(y["y"], np.maximum(x["x"], 0))
    assert ir.load("out/test_relu/graph.safetensors").nodes[-1].op.name == "max"
    assert load_file("out/test_max_int64/outputs_0.safetensors")["result"].dtype == np.int32
    for folder in (Path("out", name) for name in index["tests"]):
        (run,) = json.loads((folder / "test.json").read_text())["runs"]
        feeds, expected = (ir.run(ir.load(folder / run[role])) for role in ("inputs", "outputs"))
        np.testing.assert_equal(ir.run(ir.load(folder / "graph.safetensors"), feeds), expected)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--export .", "new or empty folder"),
        ("--export no/where", "no folder no"),
        ("--export out --update", "neither"),
        ("--export out --target absent.toml", "absent.toml"),
        ("--target t.toml", "needs --export"),
        ("--timeout 0", "more than 0"),
    ],
)
def test_a_mistake_gets_a_message(cli, flags, phrase):
    cli("conformance", *flags.split()).refuses(phrase)
    assert not Path("out").exists()
