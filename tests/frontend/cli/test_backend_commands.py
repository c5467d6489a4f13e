"""conformance, skip-list and compare, on a backend in the current folder."""

import json
from pathlib import Path

import pytest

from frontend.conformance import SkipList

BACKEND = """
import frontend, ir

class Partial(frontend.backend):
    @classmethod
    def prepare(cls, model, device="CPU"):
        print("chatter")
        for node in model.graph.node:
            node.op_type = {"Div": "Mul"}.get(node.op_type, node.op_type)
        prepared = super().prepare(model, device)
        if missing := {node.op.name for node in prepared.graph.nodes} & {"sqrt", "abs"}:
            raise ir.MissingOpsError(missing)
        return prepared
"""
TESTS = "--match=test_sqrt*", "--match=test_abs", "--match=test_div", "--match=test_neg"


@pytest.fixture
def mine(cli):
    Path("mine.py").write_text(BACKEND)
    return "--backend=mine:Partial"


def test_conformance_of_the_interpreter_uses_its_own_list(cli):
    done = cli("conformance", "--match=test_bernoulli", "--match=test_gradient*", TESTS[1])
    assert (done.status, done.out) == (0, "1 passed, 1 skipped, 2 xfailed, 0 failed\n")


def test_conformance_ranks_what_a_backend_lacks(cli, mine):
    done = cli("conformance", mine, *TESTS, "--json")
    report = json.loads(done.out)
    assert done.status == 1
    assert report["counts"] == {"passed": 1, "skipped": 0, "xfailed": 0, "failed": 4}
    assert [(op["op"], op["unlocks"]) for op in report["missing_ops"]] == [("sqrt", 2), ("abs", 1)]


def test_update_writes_a_list_that_is_then_strict(cli, mine):
    assert cli("conformance", mine, *TESTS, "--skip-list=off.toml", "--update").status == 0
    assert {group.reason: group.tests for group in SkipList.read("off.toml").groups} == {
        "missing ops: sqrt": ("test_sqrt", "test_sqrt_example"),
        "missing ops: abs": ("test_abs",),
        "wrong result": ("test_div",),
    }
    assert cli("conformance", mine, *TESTS, "--skip-list=off.toml").status == 0
    mended = cli("conformance", *TESTS, "--skip-list=off.toml")
    assert mended.status == 1
    assert "FAILED test_abs: passes, but is listed as xfail" in mended.out
    assert cli("conformance", *TESTS, "--skip-list=off.toml", "--update").status == 0
    assert SkipList.read("off.toml").groups == ()


def test_a_stale_entry_fails_even_a_partial_run(cli):
    Path("off.toml").write_text('[[group]]\nmode="skip"\nreason="r"\ntests=["test_gone*"]')
    done = cli("conformance", "--match=test_abs", "--skip-list=off.toml")
    assert done.status == 1
    assert "STALE test_gone*" in done.out


def test_turning_tests_off_and_on(cli):
    own = "--skip-list=off.toml"
    assert "2 tests" in cli("skip-list", "disable", "test_sqrt*", "--reason=slow", own).out
    assert "1 test" in cli("skip-list", "enable", "test_sqrt", own).out
    assert "skip: slow\n  test_sqrt*\n  except test_sqrt\n" in cli("skip-list", "show", own).out
    assert "1 passed, 1 skipped" in cli("conformance", TESTS[0], own).out


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        ("conformance --match test_abz", "did you mean 'test_abs'"),
        ("conformance --skip-list absent.toml", "absent.toml: No such file"),
        ("conformance --backend mine:Partial --update", "--skip-list"),
        ("conformance --skip-list nowhere/off.toml --update", "no folder nowhere"),
        ("conformance --backend mine.py", "not a path"),
        ("conformance --backend absent:B", "No module named 'absent'"),
        ("conformance --backend mine:ir", "is not an ONNX backend"),
        ("conformance --device CUDA", "'CUDA'"),
        ("skip-list show --skip-list classifier.onnxtxt", "not valid TOML"),
        ("skip-list enable test_abs --skip-list absent.toml", "No such file"),
        ("skip-list disable test_abs --reason= --skip-list off.toml", "reason"),
        ("compare classifier.onnxtxt --tolerance -1", "0 or more"),
        ("compare classifier.onnxtxt --save-case .", "new or empty folder"),
    ],
)
def test_a_mistake_gets_a_message(cli, mine, command, phrase):
    cli(*command.split()).refuses(phrase)


def test_compare_with_onnxruntime(cli):
    done = cli("compare", "classifier.onnxtxt", "--dim", "N=3")
    assert done.status == 0
    assert "no departure in 6 nodes" in done.out


def test_compare_saves_a_case_that_fails_again(cli, mine):
    done = cli("compare", "classifier.onnxtxt", mine, "--save-case", "case")
    assert done.status == 1
    assert done.out.startswith(
        "the node that makes 'logits' (Div-14): output 'logits' departs by 3"
    )
    assert "its own" in done.out
    again = "case/model.onnx", "-i", "case/test_data_set_0/input_0.pb", "--json"
    (departure,) = json.loads(cli("compare", *again, mine).out)["departures"]
    assert (departure["operator"], departure["error"]) == ("Div", pytest.approx(3))


def test_compare_points_to_isolate_if_the_backend_fails(cli, mine, saved):
    model = saved("g (float[2] x) => (z) { y = Neg (x)  z = Abs (y) }")
    cli("compare", model, mine).refuses("lacks these ops: abs", "--isolate")
    done = cli("compare", model, mine, "--isolate")
    assert "(Abs-13): output 'z' departs: the backend fails" in done.out
