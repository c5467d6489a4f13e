"""A fixed sample of ONNX's suite, recognized. docs/recognizing.md has the whole run."""

from frontend.conformance import Outcome, SkipList, Suite, run_suite
from frontend.conformance.skip_list import built_in_path
from tests.support.recognizing import Recognized


def test_the_function_bodies_pass_as_before():
    suite = Suite(Recognized)
    sample = sorted(name for name in suite.select(kinds=["node"]) if "expanded" in name)[::6]
    results = list(run_suite(suite, SkipList.read(built_in_path()), sample))
    assert [(r.name, r.reason) for r in results if r.outcome is Outcome.FAILED] == []
    assert sum(result.outcome is Outcome.PASSED for result in results) > 0.9 * len(sample)
