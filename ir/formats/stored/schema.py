"""The format's JSON Schema, made from the codecs. ``python docs/generate.py`` writes it."""

from __future__ import annotations

import json

from ir.formats.stored.codec import Schema
from ir.formats.stored.document import DOCUMENT, FORMAT, KEY
from ir.formats.stored.graphs import GRAPH, OPS, REFERENCE, attributes_of


def schema_text() -> str:
    """A definition to a line, so that a change to one op shows as one line."""
    definitions: Schema = {}
    head = DOCUMENT.schema(definitions)
    head["properties"] |= {"format": {"const": FORMAT}, "graph": GRAPH.schema(definitions)}
    REFERENCE.schema(definitions)
    nodes = definitions["graph"]["properties"]["nodes"]
    definitions["node"] = {"$ref": "#/$defs/op", **nodes["items"]}
    nodes["items"] = {"$ref": "#/$defs/node"}
    rules = []
    for name, op in sorted(OPS.items()):
        attributes = {"attributes": attributes_of(op).schema(definitions)}
        rules.append(
            {"if": {"properties": {"op": {"const": name}}}, "then": {"properties": attributes}}
        )
    top = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"The {KEY} entry of a stored graph",
        **head,
    }
    ops = ",\n".join(f"   {json.dumps(rule)}" for rule in rules)
    parts = [*_members(definitions, "  "), f'  "op": {{"allOf": [\n{ops}\n  ]}}']
    members = [*_members(top, " "), ' "$defs": {\n' + ",\n".join(parts) + "\n }"]
    return "{\n" + ",\n".join(members) + "\n}"


def _members(schema: Schema, indent: str) -> list[str]:
    return [f"{indent}{json.dumps(key)}: {json.dumps(value)}" for key, value in schema.items()]
