"""onnxruntime, on whole models and a node at a time."""

import os
from functools import cache, lru_cache

import numpy as np
from onnx import defs

from tests.differential.models import declaration, empty_model, node_proto

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

OLDEST_OPSET = 7
CRASH_ON_NOTHING = frozenset(
    ["Einsum", "GRU", "InstanceNormalization", "LSTM", "RoiAlign", "Scan", "Unique"]
)
"""An empty operand of these can end the process, so it counts as refused."""

_OPTIONS = onnxruntime.SessionOptions()
_OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
_OPTIONS.intra_op_num_threads = _OPTIONS.inter_op_num_threads = 1
_OPTIONS.enable_cpu_mem_arena = _OPTIONS.enable_mem_pattern = False
_OPTIONS.log_severity_level = 4
onnxruntime.set_default_logger_severity(4)


def load(model):
    """A function from feeds to a list of outputs."""
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), _OPTIONS, ["CPUExecutionProvider"], enable_fallback=False
    )
    return lambda feeds: session.run(None, feeds)


@cache
def schema_of(operator, opset):
    """None if the opset lacks the operator."""
    if defs.has(operator, opset) and not (schema := defs.get_schema(operator, opset)).deprecated:
        return schema
    return None


def kernel(node, outputs):
    """A function from the arrays that the node reads to its results, or None if they are refused.

    All is fed, under no declared shape, so that one session serves many graphs.
    """
    names = {x: f"x{i}" for i, x in enumerate(dict.fromkeys(node.reads))}
    version = max(schema_of(node.operator, node.opset).since_version, OLDEST_OPSET)
    is_nested = node.operator in ("If", "Loop", "Scan", "SequenceMap")
    model = empty_model(node.opset if is_nested else version)
    results = [f"y{i}" for i in range(outputs)]
    model.graph.node.append(node_proto(node, names.get, results))
    model.graph.input.extend(declaration(name, x) for x, name in names.items())
    for name in results:
        model.graph.output.add(name=name)
    session = _session(model.SerializeToString())

    def run(array_of):
        if node.operator in CRASH_ON_NOTHING and not all(array_of(x).size for x in names):
            return None
        try:
            return session.run(results, {name: _laid_out(array_of(x)) for x, name in names.items()})
        except Exception:  # onnxruntime's errors have no other common base
            return None

    return run if session else lambda array_of: None


@lru_cache(maxsize=4096)
def _session(serialized):
    try:
        return onnxruntime.InferenceSession(
            serialized, _OPTIONS, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception:
        return None


def _laid_out(x):
    return x if isinstance(x, list) else np.asarray(x, order="C")
