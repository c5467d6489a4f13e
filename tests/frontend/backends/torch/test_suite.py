"""A fixed sample of ONNX's suite, against the backend's skip list."""

import pytest

from frontend.backends import skip_list_of
from frontend.conformance import Report, SkipList, Suite, run_suite

pytest.importorskip("torch")
pytestmark = pytest.mark.torch

EVERY = 5


def test_a_sample_of_the_suite():
    from frontend.backends.torch.backend import Backend

    suite, listed = Suite(Backend), SkipList.read(skip_list_of("torch"))
    names = sorted(suite.select(kinds=("node", "simple")))[::EVERY]
    report = Report(list(run_suite(suite, listed, names)), listed.stale(suite.names), True, 0)
    assert report.ok, [(r.name, r.reason) for r in report.results if r.outcome == "failed"]
