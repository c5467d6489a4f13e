"""A fixed sample of ONNX's suite, recognized. docs/recognizing.md has the whole run."""

from frontend.conformance import Outcome, SkipList, Suite, run_suite
from frontend.conformance.skip_list import built_in_path
from tests.support.recognizing import Recognized


def test_the_function_bodies_pass_as_before():
    suite = Suite(Recognized)
    skip_list = SkipList.read(built_in_path())
    bodies = {name for name in suite.select(kinds=["node"]) if "expanded" in name}
    results = list(
        run_suite(suite, skip_list, sorted(bodies - skip_list.assign(bodies).keys())[::6])
    )
    assert len(results) > 50
    assert [(r.name, r.reason) for r in results if r.outcome is not Outcome.PASSED] == []
