import unittest

import numpy as np
import pytest
from onnx import helper
from onnx.backend.test.runner import BackendIsNotSupposedToImplementIt

import frontend
import ir
from frontend.conformance import (
    ConformanceError,
    Group,
    Mode,
    Outcome,
    SkipList,
    Suite,
    as_pytest,
    run_suite,
)
from frontend.conformance.editing import Editor
from frontend.conformance.running import Failure, Result
from frontend.conformance.skip_list import PACKAGE

NAMES = ["test_abs", "test_add", "test_add_bcast", "test_neg"]
LIST = """\
# Mine.
format = 1

# Additions.
[[group]]
mode = "xfail"
reason = "no adder"  # yet
tests = [
    "test_add*",  # all of them
]
"""


def outcome_with(change, name):
    """The outcome of a test on a backend that passes its right outputs through ``change``."""

    class Changed(frontend.backend):
        @classmethod
        def prepare(cls, model, device="CPU"):
            prepared = super().prepare(model, device)
            run = prepared.run
            prepared.run = lambda inputs: change(run(inputs))
            return prepared

    (result,) = run_suite(Suite(Changed), SkipList(), [name])
    return result.outcome


def raising(error):
    def change(_):
        raise error

    return change


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        (lambda outputs: outputs, Outcome.PASSED),
        (lambda outputs: [outputs[0][:-1]], Outcome.FAILED),
        (lambda outputs: [[x + 1 for x in outputs[0]]], Outcome.FAILED),
        (lambda outputs: [[np.atleast_1d(x) for x in outputs[0]]], Outcome.FAILED),
        (lambda outputs: None, Outcome.FAILED),
        (raising(unittest.SkipTest()), Outcome.FAILED),
        (raising(BackendIsNotSupposedToImplementIt()), Outcome.FAILED),
        (raising(ModuleNotFoundError(name="PIL")), Outcome.SKIPPED),
    ],
)
def test_only_the_right_sequence_passes(change, outcome):
    assert outcome_with(change, "test_loop16_seq_none") is outcome


def test_the_pytest_helper_is_strict_on_its_own_release():
    groups = (
        Group(Mode.XFAIL, "why", ("test_abs", "test_gone")),
        Group(Mode.SKIP, "slow", ("*neg",)),
    )
    test = as_pytest(frontend.backend, SkipList(groups), match=["test_abs", "test_neg"])
    assert test.pytestmark[0].args[1] == ["test_abs", "test_neg", "test_gone"]
    for name, message in (("test_abs", "passes, but"), ("test_gone", "matches no test")):
        with pytest.raises(pytest.fail.Exception, match=message):
            test(name)
    with pytest.raises(pytest.skip.Exception, match="slow"):
        test("test_neg")
    lenient = as_pytest(frontend.backend, SkipList(groups, onnx="1.2"), match="test_abs")
    assert lenient.pytestmark[0].args[1] == ["test_abs"]
    lenient("test_abs")


def test_a_misspelt_kind_is_refused():
    with pytest.raises(ConformanceError, match="nodes"):
        as_pytest(frontend.backend, kinds=["nodes"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "reads format = 1"),
        ("format = 1", "onnx = 1.20", "in quotes"),
        ('"no adder"', '" "', "needs a reason"),
        ('"xfail"', '"off"', "needs mode .* not 'off'"),
        ("tests =", "test =", "unknown key 'test'"),
        ('"test_add*"', "3", "list of names"),
        ("[[group]]", "[group]", "must start with"),
    ],
)
def test_a_faulty_list(old, new, message):
    with pytest.raises(ConformanceError, match=message):
        SkipList.parse(LIST.replace(old, new))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "off.toml").write_text(LIST)
    return tmp_path / "off.toml"


def edited(path, method, *arguments):
    """The reason for each test that is off after an edit."""
    editor = Editor(path, NAMES)
    getattr(editor, method)(*arguments)
    editor.save()
    return {name: group.reason for name, group in SkipList.read(path).assign(NAMES).items()}


def test_edits_keep_comments_and_undo_each_other(path):
    assert edited(path, "enable", "test_add_cpu") == {"test_add_bcast": "no adder"}
    assert len(edited(path, "disable", "test_add", "no adder", Mode.XFAIL)) == 2
    assert edited(path, "disable", "test_neg", 'a "quote"', Mode.SKIP)["test_neg"] == 'a "quote"'
    edited(path, "enable", "test_neg")
    assert path.read_text() == LIST
    assert [file.name for file in path.parent.iterdir()] == ["off.toml"]


def test_a_test_moves_out_of_a_wider_glob(path):
    found = edited(path, "disable", "test_add", "crashes", Mode.SKIP)
    assert found == {"test_add": "crashes", "test_add_bcast": "no adder"}


def test_a_list_from_windows_keeps_its_line_ends(path):
    path.write_bytes(LIST.replace("\n", "\r\n").encode("utf-8-sig"))
    assert len(edited(path, "disable", "test_neg", "slow", Mode.SKIP)) == 3
    assert b"\n" not in path.read_bytes().replace(b"\r\n", b"")


def test_update_keeps_the_reasons_that_a_person_wrote(path):
    failure = Failure("wrong result", "", "", frozenset())
    results = [Result(name, Outcome.FAILED, "", failure) for name in ("test_abs", "test_add")]
    found = edited(path, "update", [*results, Result("test_add_bcast", Outcome.FAILED)])
    assert found == {"test_abs": "wrong result", "test_add": "no adder"}


def test_the_installed_list_is_read_only():
    with pytest.raises(ConformanceError, match="read-only"):
        Editor(PACKAGE / "conformance" / "skip_list.toml", NAMES)


def test_the_backend_runs_a_lone_node():
    node, x = helper.make_node("Sub", ["a", "b"], ["c"]), np.float32([3, 5])
    assert frontend.backend.run_node(node, [x, x[::-1]])["c"].tolist() == [-2, 2]
    with pytest.raises(ir.InputError, match="is given 1"):
        frontend.backend.run_node(node, [x])
