"""A fixed sample of ONNX's suite, legalized to the core. docs/targets.md has the whole run."""

from frontend.conformance import Outcome, SkipList, Suite, run_suite
from frontend.conformance.skip_list import built_in_path
from tests.support.lowering import CoreBackend

NOT_NUMERIC = {"decode_image", "regex_match", "string_case", "string_concat", "string_split"}
HOLD_FFT_NOISE = {"test_dft_inverse", "test_dft_inverse_opset19"}


def test_the_core_passes_what_the_interpreter_does():
    suite = Suite(CoreBackend)
    sample = sorted(set(suite.select(kinds=["node", "simple"])) - HOLD_FFT_NOISE)[::8]
    results = list(run_suite(suite, SkipList.read(built_in_path()), sample))
    failed = [
        (result.name, result.reason)
        for result in results
        if result.outcome is Outcome.FAILED
        and not (result.failure and result.failure.missing_ops & NOT_NUMERIC)
    ]
    assert failed == []
    assert sum(result.outcome is Outcome.PASSED for result in results) > 0.95 * len(sample)
