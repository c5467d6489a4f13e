"""Small valid models that importers are known to get wrong."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnx import parser

from tests.support import check_model

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.onnxtxt"))


def arrays(stored):
    return {
        name: np.array(tensor["data"], tensor["dtype"]).reshape(tensor["shape"])
        for name, tensor in stored.items()
    }


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path):
    model = parser.parse_model(path.read_text("utf-8"))
    for run in json.loads(path.with_suffix(".json").read_text("utf-8"))["runs"]:
        expected = arrays(run["outputs"])
        check_model(model, arrays(run["inputs"]), [expected[o.name] for o in model.graph.output])
