"""A small typed graph IR with exact symbolic shapes, its passes and its reference interpreter."""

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
from ir.formats.stored import FormatError, load, save
from ir.ops.batching import Batched
from ir.passes import patterns
from ir.passes.batching import set_dim
from ir.passes.cutting import Part, extract, partition
from ir.passes.legalize import decompose, legalize
from ir.passes.patterns import match
from ir.passes.planning import static_inputs, upper_bounds
from ir.passes.recognize import recognize
from ir.passes.rewriter import rule
from ir.passes.target import Target
from ir.passes.verifier import rewrite, verify
from ir.passes.weights import expose_weights
from ir.precision import Float16Report, calibrate_float16, to_float16
from ir.runtime.executor import Executor
from ir.runtime.interpreter import run
from ir.runtime.tracer import Tracer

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
    "static_inputs",
    "to_float16",
    "upper_bounds",
    "verify",
]
