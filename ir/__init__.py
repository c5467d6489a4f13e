"""A small typed graph IR with exact symbolic shapes, its passes and its reference interpreter.

Passes, the runtime and the stored format load on first use.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from ir import formats as formats
from ir import ops
from ir.building.builder import Builder
from ir.core import dims as dims
from ir.core import dtypes as dtypes
from ir.core.dims import Dim
from ir.core.errors import (
    Error,
    EvaluationError,
    InputError,
    MissingOpsError,
    TransformError,
    TypingError,
    VerificationError,
)
from ir.core.graph import Graph, Node, Origin, Value
from ir.core.op import Composite, Op
from ir.core.types import MapType, OptionalType, SequenceType, TensorType, Type
from ir.ops.batching import Batched

if TYPE_CHECKING:
    from ir.formats.stored import FormatError, load, save
    from ir.passes import patterns
    from ir.passes.batching.set_dim import set_dim
    from ir.passes.cutting.extract import extract
    from ir.passes.cutting.partition import Part, partition
    from ir.passes.legalize import decompose, legalize
    from ir.passes.patterns import match
    from ir.passes.planning import static_inputs, upper_bounds
    from ir.passes.recognize import recognize
    from ir.passes.rewriter import rule
    from ir.passes.simplify import simplify
    from ir.passes.target import Target
    from ir.passes.verifier import rewrite, verify
    from ir.passes.weights import expose_weights
    from ir.precision import Float16Report, calibrate_float16, to_float16
    from ir.runtime.executor import Executor
    from ir.runtime.interpreter import run
    from ir.runtime.tracer import Tracer
else:

    def __getattr__(name):
        if name == "patterns":
            return _import_module("ir.passes.patterns")
        if name not in _HOMES:
            raise AttributeError(f"module 'ir' has no attribute {name!r}")
        return globals().setdefault(name, getattr(_import_module(_HOMES[name]), name))

    def __dir__():
        return sorted({*globals(), *__all__})


_HOMES = {
    "Executor": "ir.runtime.executor",
    "Float16Report": "ir.precision",
    "FormatError": "ir.formats.stored",
    "Part": "ir.passes.cutting",
    "Target": "ir.passes.target",
    "Tracer": "ir.runtime.tracer",
    "calibrate_float16": "ir.precision",
    "decompose": "ir.passes.legalize",
    "expose_weights": "ir.passes.weights",
    "extract": "ir.passes.cutting",
    "legalize": "ir.passes.legalize",
    "load": "ir.formats.stored",
    "match": "ir.passes.patterns",
    "partition": "ir.passes.cutting",
    "recognize": "ir.passes.recognize",
    "rewrite": "ir.passes.verifier",
    "rule": "ir.passes.rewriter",
    "run": "ir.runtime.interpreter",
    "save": "ir.formats.stored",
    "set_dim": "ir.passes.batching",
    "simplify": "ir.passes.simplify",
    "static_inputs": "ir.passes.planning",
    "to_float16": "ir.precision",
    "upper_bounds": "ir.passes.planning",
    "verify": "ir.passes.verifier",
}

__all__ = [
    "Batched",
    "Builder",
    "Composite",
    "Dim",
    "Error",
    "EvaluationError",
    "Executor",
    "Float16Report",
    "FormatError",
    "Graph",
    "InputError",
    "MapType",
    "MissingOpsError",
    "Node",
    "Op",
    "OptionalType",
    "Origin",
    "Part",
    "SequenceType",
    "Target",
    "TensorType",
    "Tracer",
    "TransformError",
    "Type",
    "TypingError",
    "Value",
    "VerificationError",
    "calibrate_float16",
    "decompose",
    "expose_weights",
    "extract",
    "legalize",
    "load",
    "match",
    "ops",
    "partition",
    "patterns",
    "recognize",
    "rewrite",
    "rule",
    "run",
    "save",
    "set_dim",
    "simplify",
    "static_inputs",
    "to_float16",
    "upper_bounds",
    "verify",
]
