"""ONNX's backend test suite, on any backend, with a strict list of the tests that are off."""

from frontend.conformance.for_pytest import as_pytest
from frontend.conformance.report import Report
from frontend.conformance.running import Outcome, Result, run_suite
from frontend.conformance.skip_list import ConformanceError, Group, Mode, SkipList
from frontend.conformance.suite import Suite

__all__ = [
    "ConformanceError",
    "Group",
    "Mode",
    "Outcome",
    "Report",
    "Result",
    "SkipList",
    "Suite",
    "as_pytest",
    "run_suite",
]
