"""Constraints on input sizes, as an entry of a model's metadata."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from onnx import ModelProto

from ir import Builder, Graph, Origin, TypingError, Value
from ir.core import dims
from ir.core.dims import Atom, Condition, Kind, Size
from ir.core.dims.conditions import Relation
from ir.core.dims.polynomial import from_atom, terms_of
from opsets.errors import InvalidModelError

KEY = "onnx_frontend.constraints"
_MALFORMED = (ValueError, LookupError, TypeError, RecursionError)


def constraint_properties(graph: Graph) -> dict[str, str]:
    """A JSON list: each constraint as text for a reader, and as ``terms`` for ``restate``."""
    entries = [
        {
            "condition": str(constraint),
            "reason": constraint.reason,
            "origin": constraint.origin and [constraint.origin.label, constraint.origin.operator],
            "terms": _encode_condition(constraint.condition),
        }
        for constraint in graph.constraints
    ]
    return {KEY: json.dumps(entries, ensure_ascii=False)} if entries else {}


def _encode_condition(condition: Condition) -> list[Any]:
    return [_encode(condition.left), condition.relation.value, _encode(condition.right)]


def _encode(size: Size) -> list[Any]:
    """A list of terms, each a coefficient and then its factors: symbols, or functions of sizes."""
    return [
        [coefficient, *(a.name or [a.kind.value, *map(_encode, a.args)] for a in monomial)]
        for monomial, coefficient in terms_of(size)
    ]


def _decode(terms: list[Any], sizes: dict[str, Size]) -> Size:
    def factor(item: Any) -> Size:
        if isinstance(item, str):
            return sizes[item]
        kind, *arguments = item
        atom = Atom(Kind(kind), tuple(_decode(argument, sizes) for argument in arguments))
        if not atom.args:
            raise ValueError(kind)
        return dims.substitute(from_atom(atom), {})

    return dims.total(n.__index__() * dims.product(map(factor, rest)) for n, *rest in terms)


def restate(b: Builder, model: ModelProto, inputs: dict[str, Value]) -> None:
    """Demand again what a written model's metadata lists.

    Another tool may have edited the model, so an entry that is malformed, or that names a size
    which no input declares, is passed over.
    """
    sizes: dict[str, Size] = {}
    for item in model.graph.input:
        declared, shape = item.type.tensor_type.shape.dim, inputs.get(item.name)
        if shape and len(shape.type.shape or ()) == len(declared):
            for dim, size in zip(declared, shape.type.shape or (), strict=True):
                sizes.setdefault(dim.dim_param, size)
    entries = []
    with suppress(*_MALFORMED):
        entries = list(json.loads({e.key: e.value for e in model.metadata_props}[KEY]))
    for entry in entries:
        try:
            left, relation, right = entry["terms"]
            condition = Condition(_decode(left, sizes), Relation(relation), _decode(right, sizes))
            label, operator = entry["origin"] or (KEY, "metadata")
            text, reason = entry["condition"], str(entry["reason"])
        except (*_MALFORMED, AttributeError):
            continue
        b.origin = Origin(str(label), str(operator))
        try:
            b.require(condition, reason)
        except TypingError:
            message = f"{b.origin} requires {text} ({reason}), as the metadata entry {KEY!r} says"
            raise InvalidModelError(message) from None
    b.origin = None
