"""Putting a source's doc strings, properties and denotations back where they belong."""

from __future__ import annotations

from typing import Any

from onnx import TypeProto, ValueInfoProto

from ir import Graph, Node
from opsets.engine.descriptions import Notes, element_of, key_of


def annotate(proto: Any, notes: Notes) -> None:
    """Any message that has a doc string and properties will do."""
    if "doc_string" in notes:
        proto.doc_string = notes["doc_string"]
    for key, value in notes.get("properties", {}).items():
        proto.metadata_props.add(key=key, value=value)
    if isinstance(proto, ValueInfoProto):
        _denote(proto.type, notes)


def _denote(type: TypeProto, notes: Notes) -> None:
    if "denotation" in notes:
        type.denotation = notes["denotation"]
    axes, denotations = type.tensor_type.shape.dim, notes.get("axes", ())
    if len(axes) == len(denotations):  # a pass may have changed the rank
        for axis, denotation in zip(axes, denotations, strict=True):
            if denotation:
                axis.denotation = denotation
    if "element" in notes and (element := element_of(type)) is not None:
        _denote(element, notes["element"])


def notes_by_node(written: Graph, notes: Notes) -> dict[Node, Notes]:
    """Each goes to one node: the one with subgraphs, else the maker of the result, or the last."""
    nodes = list(written.walk()) if notes else []
    heirs = {key_of(node.origin.outputs): node for node in nodes if node.origin}
    heirs |= {wire.name: node for node in nodes for wire in node.outputs[:1] if wire.name}
    heirs |= {name: wire.producer for name, wire in written.outputs.items()}
    heirs |= {key_of(n.origin.outputs): n for n in nodes if n.origin and n.op.subgraphs}
    found: dict[Node, Notes] = {}
    for key, node in heirs.items():
        if key in notes:
            found.setdefault(node, notes[key])
    return found
