"""A whole model: its opset, its interface and its metadata."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple, cast

from onnx import ModelProto, defs, helper

from frontend.export.emitter import DOMAIN_OPSETS
from frontend.export.lowering import in_operators
from frontend.export.operators import operator_of
from frontend.export.protos import Encoder
from frontend.export.table import Refusal
from ir import Graph, Node, TensorType, TransformError
from ir.core.dtypes import FLOAT16, FLOATS, Array
from ir.core.errors import Hint, Option
from ir.core.op import Input
from ir.core.types import VARYING
from ir.ops.attention import Attention, Rotary
from ir.ops.convert import Bitcast
from ir.ops.normalization import RmsNorm
from ir.ops.quantization import Quantize
from ir.ops.random import RandomUniform
from ir.ops.sampling.regions import RoiAlign, RoiPool
from opsets.engine.constraints import constraint_properties

OLDEST_OPSET = 11
DEFAULT_OPSET = 21
_STOP_AT_DEFAULT = (RandomUniform, RoiAlign, RoiPool)
"""onnxruntime has no kernels for the later versions of their operators."""


class Unweighted(NamedTuple):
    """A model without its initializers, and the arrays that are to become them."""

    model: ModelProto
    weights: dict[str, Array]


def assemble(graph: Graph, opset: int | None) -> Unweighted:
    output_types = _interface(graph)
    opset, written = _at_some_opset(graph, opset)
    for name, type in output_types.items():
        written.outputs[name].type = type

    model = ModelProto(opset_import=[helper.make_opsetid("", opset)])
    for domain in sorted({operator_of(node).domain for node in written.walk()} - {""}):
        model.opset_import.add(domain=domain, version=DOMAIN_OPSETS[domain])
    model.ir_version = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    encoder = Encoder(written)
    encoder.fill(model.graph, written, is_top=True)
    _describe(model, graph)

    defaults = {name: cast(Input, x.producer.op).default for name, x in graph.inputs.items()}
    arrays = defaults | {name: wire.constant for name, wire in encoder.constants.items()}
    return Unweighted(model, {name: array for name, array in arrays.items() if array is not None})


def _interface(graph: Graph) -> dict[str, TensorType]:
    """Check the inputs and outputs. Returns a type for each output whose rank we do not know."""
    hint = Hint("Give the inputs their shapes with {}.", (Option("shapes"),))
    declared = graph.metadata.get("declared_output_ranks", {})
    types = {}
    for kind, values in (("input", graph.inputs), ("output", graph.outputs)):
        for name, value in values.items():
            if not name or graph.inputs.get(name, value) is not value:
                raise TransformError(f"{kind} {name!r} needs a name that no other value has")
            if isinstance(value.type, TensorType) and value.type.shape is None:
                if kind == "input" or name not in declared:
                    message = f"the rank of {kind} {name!r} is not known, and ONNX requires it"
                    raise TransformError(message, hint)
                types[name] = TensorType(value.dtype, [VARYING] * declared[name])
    return types


def _at_some_opset(graph: Graph, asked: int | None) -> tuple[int, Graph]:
    newest = defs.onnx_opset_version()
    if asked is not None and not (isinstance(asked, int) and OLDEST_OPSET <= asked <= newest):
        raise TransformError(
            f"opset {asked!r} cannot be written: the opsets are {OLDEST_OPSET} to {newest}",
            Hint("Pass one of those as {}, or leave it out.", (Option("opset"),)),
        )
    first = asked or min(_preferred(graph), newest)
    try:
        return first, in_operators(graph, first)
    except Refusal as refusal:
        problem = str(refusal)
    for later in range(first + 1, newest + 1):
        with suppress(Refusal):
            written = in_operators(graph, later)
            if asked is None:
                return later, written
            raise TransformError(problem, Hint("Pass {} or later.", (Option("opset", later),)))
    raise TransformError(problem)


def _preferred(graph: Graph) -> int:
    """The default, or the first opset with an operator that the graph is much better off for."""
    nodes = list(graph.walk())
    if any(isinstance(node.op, _STOP_AT_DEFAULT) for node in nodes):
        return DEFAULT_OPSET
    # Only BitCast itself can keep the bits of a NaN.
    if any(isinstance(node.op, Bitcast) and node.inputs[0].dtype in FLOATS for node in nodes):
        return 26
    return 23 if any(map(_is_whole_from_23, nodes)) else DEFAULT_OPSET


def _is_whole_from_23(node: Node) -> bool:
    in_halves = isinstance(node.op, Quantize) and node.inputs[0].dtype == FLOAT16
    return in_halves or isinstance(node.op, Attention | RmsNorm | Rotary)


def _describe(model: ModelProto, graph: Graph) -> None:
    described = {"producer_name": "onnx-frontend", **graph.metadata}
    for key in ("producer_name", "producer_version", "domain", "model_version", "doc_string"):
        if key in described:
            setattr(model, key, described[key])
    properties = {**graph.metadata.get("properties", {}), **constraint_properties(graph)}
    for key, value in properties.items():
        model.metadata_props.add(key=key, value=value)
