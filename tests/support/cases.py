"""Small valid models that importers are known to get wrong, with their right outputs."""

import json
from pathlib import Path

import numpy as np
from onnx import parser

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.onnxtxt"))


def load_case(path):
    """The model, and the feeds and outputs of each of its runs."""
    runs = json.loads(path.with_suffix(".json").read_text("utf-8"))["runs"]
    model = parser.parse_model(path.read_text("utf-8"))
    return model, [(_arrays(run["inputs"]), _arrays(run["outputs"])) for run in runs]


def _arrays(stored):
    return {
        name: np.array(tensor["data"], tensor["dtype"]).reshape(tensor["shape"])
        for name, tensor in stored.items()
    }
