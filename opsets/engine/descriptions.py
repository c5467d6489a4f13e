"""What a model says of itself that has no bearing on its results, as a graph's ``metadata``.

``notes`` holds the doc strings, properties and denotations inside the model: those of its ``graph``
and, by name, those of its ``values``, ``tensors`` and ``nodes``. A node goes by the name of its
first output. Passes keep names and origins, so the notes need no care until they are written again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from onnx import GraphProto, ModelProto, NodeProto, TypeProto

from opsets.engine import constraints

Notes: TypeAlias = dict[str, Any]

MODEL_FIELDS = ("producer_name", "producer_version", "domain", "model_version", "doc_string")
_CONTROL_FLOW = frozenset(["If", "Loop", "Scan", "SequenceMap"])


def metadata_of(model: ModelProto) -> dict[str, Any]:
    metadata = {key: _prose(getattr(model, key)) for key in MODEL_FIELDS if getattr(model, key)}
    metadata["properties"] = _properties(model)
    metadata["properties"].pop(constraints.KEY, None)
    metadata["declared_output_ranks"] = {
        output.name: len(output.type.tensor_type.shape.dim)
        for output in model.graph.output
        if output.type.tensor_type.HasField("shape")
    }
    for entry in model.opset_import:
        if entry.domain in ("", "ai.onnx"):
            metadata["opset"] = entry.version
    if notes := _all_notes(model.graph):
        metadata["notes"] = notes
    return metadata


def key_of(outputs: Iterable[str]) -> str:
    """What a node's notes are filed under."""
    return next(filter(None, outputs), "")


def element_of(type: TypeProto) -> TypeProto | None:
    """The type inside a container's."""
    match type.WhichOneof("value"):
        case "sequence_type":
            return type.sequence_type.elem_type
        case "optional_type":
            return type.optional_type.elem_type
        case "map_type":
            return type.map_type.value_type
    return None


def _all_notes(top: GraphProto) -> Notes:
    """Subgraphs may each have a name of their own. If their notes differ, neither is kept."""
    tables: defaultdict[str, Notes] = defaultdict(dict)
    is_bare = not any(
        n.doc_string or n.op_type in _CONTROL_FLOW or n.metadata_props for n in top.node[:]
    )
    for kind, name, notes in _entries(top, [] if is_bare else top.node):
        if tables[kind].setdefault(name, notes) != notes:
            tables[kind][name] = {}
    found = {kind: _given(table) for kind, table in tables.items()}
    return _given({"graph": _notes(top), **found})


def _entries(graph: GraphProto, nodes: Iterable[NodeProto]) -> Iterator[tuple[str, str, Notes]]:
    values: defaultdict[str, Notes] = defaultdict(dict)
    denotations: dict[bytes, Notes] = {}  # a model has many values of each type
    for info in (*graph.value_info[:], *graph.input[:], *graph.output[:]):
        if (type := info.type.SerializeToString()) not in denotations:
            denotations[type] = _denotations(info.type)
        values[_prose(info.name)] |= _notes(info) | denotations[type]
    yield from (("values", name, notes) for name, notes in values.items())
    yield from (("tensors", _prose(x.name), _notes(x)) for x in graph.initializer)
    for node in nodes:
        notes = _notes(node)
        if bodies := _bodies(node):
            notes |= _given({"graphs": _given({key: _notes(g) for key, g in bodies.items()})})
        yield "nodes", _prose(key_of(node.output)), notes
        for body in bodies.values():
            yield from _entries(body, body.node)


def _bodies(node: NodeProto) -> dict[str, GraphProto]:
    attributes = node.attribute if node.op_type in _CONTROL_FLOW else ()
    return {_prose(a.name): a.g for a in attributes if a.HasField("g")}


def _notes(proto: Any) -> Notes:
    if not (proto.doc_string or proto.metadata_props):
        return {}
    return _given({"doc_string": _prose(proto.doc_string), "properties": _properties(proto)})


def _denotations(type: TypeProto) -> Notes:
    axes, element = [_prose(dim.denotation) for dim in type.tensor_type.shape.dim], element_of(type)
    inner = None if element is None else _denotations(element)
    return _given(
        {"denotation": _prose(type.denotation), "axes": any(axes) and axes, "element": inner}
    )


def _properties(proto: Any) -> dict[str, str]:
    return {_prose(entry.key): _prose(entry.value) for entry in proto.metadata_props}


def _given(notes: Notes) -> Notes:
    return {key: value for key, value in notes.items() if value}


def _prose(field: Any) -> Any:
    """Protobuf hands over as bytes a string that is not UTF-8, and will not take it back."""
    return field.decode(errors="backslashreplace") if isinstance(field, bytes) else field
