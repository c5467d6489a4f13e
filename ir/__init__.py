"""A small typed graph IR with exact symbolic shapes, its passes and its reference interpreter."""

from ir.building.builder import Builder
from ir.dims import Dim
from ir.errors import (
    Error,
    EvaluationError,
    InputError,
    MissingOpsError,
    TransformError,
    TypingError,
    VerificationError,
)
from ir.executor import Executor
from ir.graph import Graph, Node, Origin, Value
from ir.interpreter import run
from ir.ops.base import Composite, Op
from ir.ops.batching import Batched
from ir.passes.batching import set_dim
from ir.passes.decompose import decompose
from ir.passes.rewrite import rewrite
from ir.types import MapType, OptionalType, SequenceType, TensorType, Type
from ir.verifier import verify

__all__ = [
    "Batched",
    "Builder",
    "Composite",
    "Dim",
    "Error",
    "EvaluationError",
    "Executor",
    "Graph",
    "InputError",
    "MapType",
    "MissingOpsError",
    "Node",
    "Op",
    "OptionalType",
    "Origin",
    "SequenceType",
    "TensorType",
    "TransformError",
    "Type",
    "TypingError",
    "Value",
    "VerificationError",
    "decompose",
    "rewrite",
    "run",
    "set_dim",
    "verify",
]
