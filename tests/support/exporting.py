"""Holding a written model to the graph that it came from."""

import numpy as np
import onnx

import frontend
import ir
from ir.core import dims
from tests.support.checking import assert_close, run_typed
from tests.support.oracles import onnxruntime_outputs


def written(graph, opset=None):
    model = frontend.to_onnx(graph, opset=opset)
    onnx.checker.check_model(model, full_check=True)
    return model


def check_export(graph, feeds, opset=None, *, on_onnxruntime=True, **tolerances):
    """Read back, and on onnxruntime, the model must give what the graph gives. Returns it."""
    expected, model = ir.run(graph, feeds), written(graph, opset)
    again = frontend.convert(model, unsupported_dtypes="keep")
    assert_close(run_typed(again, feeds), expected, **tolerances)
    if on_onnxruntime:
        assert_close(onnxruntime_outputs(model, feeds), list(expected.values()), **tolerances)
    return model


def traced(function, *arrays, symbolic=False):
    """The graph of ``function(builder, *inputs)``, and its feeds."""
    b, feeds = ir.Builder(), {f"x{i}": np.asarray(x) for i, x in enumerate(arrays)}
    inputs = []
    for name, x in feeds.items():
        shape = [dims.symbol(f"{name}_{axis}") for axis in range(x.ndim)] if symbolic else x.shape
        inputs.append(b.input(name, ir.TensorType(x.dtype, shape)))
    results = function(b, *inputs)
    results = [results] if isinstance(results, ir.Value) else results
    return b.finish({f"y{i}": result for i, result in enumerate(results)}), feeds


def operators(model):
    return [node.op_type for node in model.graph.node]
