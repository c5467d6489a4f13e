"""A whole model: its opset, its interface and its metadata."""

from __future__ import annotations

from itertools import chain
from typing import NamedTuple, cast

from onnx import ModelProto, helper

from frontend.export.choosing import at_some_opset
from frontend.export.emitter import DOMAIN_OPSETS
from frontend.export.operators import operator_of
from frontend.export.protos import Encoder
from ir import Graph, TensorType, TransformError
from ir.core.dtypes import Array
from ir.core.errors import Hint, Option
from ir.core.op import Input
from ir.core.types import VARYING
from opsets.engine.constraints import constraint_properties
from opsets.engine.descriptions import MODEL_FIELDS, Notes

_FIRST_IR_WITH_PROPERTIES = 10
"""Before it, only the model itself had them."""


class Unweighted(NamedTuple):
    """A model without its initializers, and the arrays that are to become them."""

    model: ModelProto
    weights: dict[str, Array]
    notes: dict[str, Notes]
    """Those of the initializers."""


def assemble(graph: Graph, opset: int | None) -> Unweighted:
    output_types = _interface(graph)
    opset, written = at_some_opset(graph, opset)
    for name, type in output_types.items():
        written.outputs[name].type = type

    model = ModelProto(opset_import=[helper.make_opsetid("", opset)])
    for domain in sorted({operator_of(node).domain for node in written.walk()} - {""}):
        model.opset_import.add(domain=domain, version=DOMAIN_OPSETS[domain])
    model.ir_version = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    notes = graph.metadata.get("notes", {})
    if _has_properties(notes) and opset >= graph.metadata.get("opset", 0):
        # An older opset is asked for on behalf of an older reader, which passes over them.
        model.ir_version = max(model.ir_version, _FIRST_IR_WITH_PROPERTIES)
    encoder = Encoder(written, notes)
    encoder.fill(model.graph, written, notes.get("graph", {}), is_top=True)
    _describe(model, graph)

    defaults = {name: cast(Input, x.producer.op).default for name, x in graph.inputs.items()}
    arrays = defaults | {name: wire.constant for name, wire in encoder.constants.items()}
    weights = {name: array for name, array in arrays.items() if array is not None}
    return Unweighted(model, weights, {name: encoder.notes_on("tensors", name) for name in weights})


def _has_properties(notes: Notes) -> bool:
    tables = (notes.get(kind, {}).values() for kind in ("nodes", "values", "tensors"))
    return any("properties" in entry for entry in chain([notes.get("graph", {})], *tables))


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


def _describe(model: ModelProto, graph: Graph) -> None:
    described = {"producer_name": "onnx-frontend", **graph.metadata}
    for key in MODEL_FIELDS:
        if key in described:
            setattr(model, key, described[key])
    properties = {**graph.metadata.get("properties", {}), **constraint_properties(graph)}
    for key, value in properties.items():
        model.metadata_props.add(key=key, value=value)
