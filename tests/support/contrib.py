"""Holding onnxruntime's own operators to onnxruntime."""

import numpy as np
from onnx import helper

from tests.support.checking import check_model, run
from tests.support.models import node_model
from tests.support.oracles import onnxruntime_outputs

DOMAIN = "com.microsoft"


def opinion(operator, inputs, **options):
    """What onnxruntime gives for one node."""
    return onnxruntime_outputs(*node_model(operator, 1, inputs, domain=DOMAIN, **options))


def agree(operator, inputs, *, expected=None, atol=1e-5, rtol=None, declared=None, **options):
    """Test one node against onnxruntime, or against ``expected``. Returns the graph.

    ``declared`` is the dtype of the outputs, for where onnxruntime cannot infer it.
    """
    model, feeds = node_model(operator, 1, inputs, domain=DOMAIN, **options)
    for output in model.graph.output if declared else ():
        output.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(declared))
    expected = onnxruntime_outputs(model, feeds) if expected is None else expected
    return check_model(model, feeds, expected, atol=atol, rtol=rtol)


def run_contrib(operator, inputs, **options):
    return run(operator, 1, inputs, domain=DOMAIN, **options)


def integers(*shape, dtype=np.uint8, seed=0):
    """Over the whole range of a uint8, and half that of an int8.

    On some processors, onnxruntime's products saturate if the signed factor has all 8 bits.
    """
    low, high = (0, 256) if dtype == np.uint8 else (-64, 64)
    return np.asarray(np.random.default_rng([seed, *shape]).integers(low, high, shape), dtype)
