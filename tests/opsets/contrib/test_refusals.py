"""What a schema would check, for every operator that has none."""

import subprocess
import sys

import numpy as np
import pytest

import frontend
from opsets.engine.registry import registered
from tests.support import node_model
from tests.support.contrib import DOMAIN, run_contrib
from tests.support.samples import normal

OPERATORS = [operator for domain, operator, _ in registered() if domain == DOMAIN]
X = normal(2, 3, 4)


@pytest.mark.parametrize("operator", OPERATORS)
def test_inputs_of_the_wrong_number_or_type(operator):
    for inputs in ([], [None, X], [np.complex64([1])] * 3, [[X]] * 3):
        with pytest.raises(frontend.InvalidModelError, match="'tested'"):
            run_contrib(operator, inputs)


def test_an_attribute_of_the_wrong_type():
    with pytest.raises(frontend.InvalidModelError, match="'alpha' is INT, and must be FLOAT"):
        run_contrib("QuickGelu", [X], alpha=2)


def test_an_output_too_many():
    with pytest.raises(frontend.InvalidModelError, match="cannot make output 'y1'"):
        run_contrib("Gelu", [X], outputs=2)


def test_onnxruntime_is_not_needed():
    script = """if True:
        import sys
        sys.modules["onnxruntime"] = None
        import frontend, ir
        graph = frontend.convert(sys.stdin.buffer.read())
        print(ir.run(graph, {})["y0"])
    """
    model, _ = node_model("Gelu", 1, [np.float32(9)], domain=DOMAIN, constant=[0])
    command = [sys.executable, "-c", script]
    assert float(subprocess.check_output(command, input=model.SerializeToString())) == 9
