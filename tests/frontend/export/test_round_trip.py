"""ONNX's backend suite and our own cases, after convert, to_onnx and convert again."""

from functools import partial
from pathlib import Path

import pytest

import frontend
import ir
from frontend.conformance import SkipList, as_pytest
from tests.support import assert_close, onnxruntime_outputs
from tests.support.cases import CASES, load_case
from tests.support.exporting import written


def _read_back(graph, device):
    return partial(ir.run, frontend.convert(written(graph), unsupported_dtypes="keep"))


test_suite = as_pytest(
    frontend.as_backend(_read_back),
    SkipList.read(Path(__file__).parents[2] / "skip_list.toml"),
    kinds=["node", "simple"],
)


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path):
    source, runs = load_case(path)
    model = written(frontend.convert(source, unsupported_dtypes="keep"))
    again = frontend.convert(model, unsupported_dtypes="keep")
    for feeds, expected in runs:
        assert_close(ir.run(again, feeds), expected, rtol=1e-4)
        assert_close(onnxruntime_outputs(model, feeds), list(expected.values()), rtol=1e-4)
