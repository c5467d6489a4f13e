"""Formulas as trees: a sum of products of variables and functions."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any

from ir.core import dims
from ir.core.dims import Atom, Dim, Kind, Size
from ir.core.dims.polynomial import Term, from_terms
from ir.formats.stored.codec import INTEGER, Codec, Json, Schema, object_schema, tag_of
from ir.formats.stored.errors import MisfitError

_MOST = {"factors": 64, "arguments": 256}
_VARIABLES = {"symbol": Kind.SYMBOL, "element": Kind.ELEMENT}
_FUNCTIONS = {  # with the number of arguments, or None for two or more
    "floordiv": (Kind.FLOORDIV, 2),
    "min": (Kind.MIN, None),
    "max": (Kind.MAX, None),
    "broadcast": (Kind.BROADCAST, None),
    "if_equal": (Kind.IF_EQUAL, 4),
    "if_at_most": (Kind.IF_AT_MOST, 4),
}
_TAGS = {kind: tag for tag, kind in _VARIABLES.items()} | {
    kind: tag for tag, (kind, _) in _FUNCTIONS.items()
}


class Variable(Codec):
    what, name = "a variable", "variable"

    def holds(self, value: object) -> bool:
        return isinstance(value, Atom) and not value.args

    def spells(self, json: Json) -> bool:
        return (tag := tag_of(json)) in _VARIABLES and isinstance(json[tag], str)

    def _write(self, value: Atom, file: Any) -> Json:
        return {_TAGS[value.kind]: value.name}

    def _read(self, json: Json, file: Any) -> Atom:
        ((tag, name),) = json.items()
        return Atom(_VARIABLES[tag], name=name)

    def _schema(self, definitions: Schema) -> Schema:
        return {"anyOf": [object_schema({tag: {"type": "string"}}) for tag in _VARIABLES]}


class Formula(Codec):
    """Only the normal form is read, in which no product has to be multiplied out."""

    what, name = "a formula", "formula"

    def holds(self, value: object) -> bool:
        return isinstance(value, Dim) or INTEGER.holds(value)

    def spells(self, json: Json) -> bool:
        return INTEGER.spells(json) or tag_of(json) in ("add", "mul", *_TAGS.values())

    def _write(self, value: Size, file: Any) -> Json:
        if not isinstance(value, Dim):
            return INTEGER.write(value, file)
        terms = []
        for atoms, coefficient in value.terms:
            _require_few(atoms, "factors")
            number = [INTEGER.write(coefficient, file)] if coefficient != 1 or not atoms else []
            terms.append(_joined("mul", number + [self._write_atom(a, file) for a in atoms]))
        return _joined("add", terms)

    def _write_atom(self, atom: Atom, file: Any) -> Json:
        if not atom.args:
            return VARIABLE.write(atom, file)
        _require_few(atom.args, "arguments")
        return {_TAGS[atom.kind]: [self._write(arg, file) for arg in atom.args]}

    def _read(self, json: Json, file: Any) -> Size:
        if type(json) is int:
            return int(INTEGER.read(json, file))
        return from_terms([self._read_term(term, file) for term in _parts("add", json)])

    def _read_term(self, json: Json, file: Any) -> Term:
        factors, coefficient = _parts("mul", json), 1
        if INTEGER.spells(factors[0]):
            coefficient, factors = INTEGER.read(factors[0], file), factors[1:]
        _require_few(factors, "factors")
        atoms = [self._read_atom(factor, file) for factor in factors]
        return tuple(sorted(atoms, key=lambda atom: atom.key)), coefficient

    def _read_atom(self, json: Json, file: Any) -> Atom:
        if (tag := tag_of(json)) is None or tag not in _FUNCTIONS:
            atom: Atom = VARIABLE.read(json, file)
            return atom
        kind, count = _FUNCTIONS[tag]
        args = tuple([self.read(arg, file) for arg in _parts(tag, json)])
        _require_few(args, "arguments")
        if count not in (None, len(args)):
            raise MisfitError(f"{tag} takes {count} arguments, not {len(args)}")
        if not any(map(dims.variables_of, args)):
            raise MisfitError(f"a {tag} of numbers alone must be written as its value")
        if kind is Kind.FLOORDIV and isinstance(args[1], int) and args[1] < 1:
            raise MisfitError(f"a number that divides must be positive, not {args[1]}")
        return Atom(kind, args)

    def _schema(self, definitions: Schema) -> Schema:
        counts = {"add": None, "mul": None} | {tag: n for tag, (_, n) in _FUNCTIONS.items()}
        lists = {"type": "array", "items": self.schema(definitions), "minItems": 2}
        functions = [
            object_schema({tag: lists | ({"minItems": n, "maxItems": n} if n else {})})
            for tag, n in counts.items()
        ]
        return {"anyOf": [INTEGER.schema(definitions), VARIABLE.schema(definitions), *functions]}


def _joined(tag: str, parts: list[Json]) -> Json:
    return parts[0] if len(parts) == 1 else {tag: parts}


def _parts(tag: str, json: Json) -> list[Json]:
    """The inverse of ``_joined``."""
    if tag_of(json) != tag:
        return [json]
    if not isinstance(parts := json[tag], list) or len(parts) < 2:
        raise MisfitError(f"{tag} takes a list of two or more formulas")
    return parts


def _require_few(parts: Sized, noun: str) -> None:
    if len(parts) > _MOST[noun]:
        raise MisfitError(f"a formula has {len(parts):,} {noun}, and the most is {_MOST[noun]}")


VARIABLE, FORMULA = Variable(), Formula()
