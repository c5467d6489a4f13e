"""A fixed sample of ONNX's suite, simplified. docs/simplifying.md has the whole run."""

from frontend.conformance import Outcome, SkipList, Suite, run_suite
from frontend.conformance.skip_list import built_in_path
from tests.support.simplifying import Simplified


def test_the_suite_passes_as_before():
    suite, skip_list = Suite(Simplified), SkipList.read(built_in_path())
    names = set(suite.select(kinds=["node"]))
    results = list(
        run_suite(suite, skip_list, sorted(names - skip_list.assign(names).keys())[::16])
    )
    assert len(results) > 100
    assert [(r.name, r.reason) for r in results if r.outcome is not Outcome.PASSED] == []
