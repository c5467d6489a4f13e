"""How a kind of value is spelled in JSON, and the kinds that have no parts."""

from __future__ import annotations

import math
import re
import reprlib
from collections.abc import Iterable
from enum import Enum
from typing import Any, TypeAlias

import numpy as np

from ir.core import dtypes
from ir.formats.stored.errors import MisfitError

Json: TypeAlias = Any
Schema: TypeAlias = dict[str, Any]

DTYPES = {
    dtypes.onnx_name(dtype): dtype
    for dtype in (*dtypes.NUMBERS, dtypes.BOOL, dtypes.STRING, np.dtype("c8"), np.dtype("c16"))
}
_EXACT_IN_A_DOUBLE = 2**53 - 1
_DIGITS = "^-?[0-9]{1,100}$"
_NON_FINITE = ["inf", "-inf", "nan"]


class Codec:
    """``file`` is the ``GraphWriter`` or the ``GraphReader``, which tensors and subgraphs need."""

    what = "a value"
    """For messages."""

    name: str | None = None
    """Its name among the schema's definitions, if it has one."""

    def holds(self, value: object) -> bool:
        """Whether a Python value is of this kind, without a look at its parts."""
        raise NotImplementedError

    def spells(self, json: Json) -> bool:
        """Likewise for JSON."""
        return self.holds(json)

    def schema(self, definitions: Schema) -> Schema:
        if self.name is None:
            return self._schema(definitions)
        if self.name not in definitions:
            definitions[self.name] = {}  # it may refer to itself
            definitions[self.name] = self._schema(definitions)
        return {"$ref": f"#/$defs/{self.name}"}

    def write(self, value: Any, file: Any) -> Json:
        if not self.holds(value):
            raise self.misfit(value)
        return self._write(value, file)

    def read(self, json: Json, file: Any) -> Any:
        if not self.spells(json):
            raise self.misfit(json)
        return self._read(json, file)

    def misfit(self, found: object) -> MisfitError:
        return MisfitError(f"expected {self.what}, but found {reprlib.repr(found)}")

    def _write(self, value: Any, file: Any) -> Json:
        return value

    def _read(self, json: Json, file: Any) -> Any:
        return json

    def _schema(self, definitions: Schema) -> Schema:
        raise NotImplementedError


def tag_of(json: Json) -> str | None:
    """The key of an object that has just one."""
    return next(iter(json)) if isinstance(json, dict) and len(json) == 1 else None


def object_schema(properties: Schema, required: Iterable[str] | None = None) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties if required is None else required),
        "additionalProperties": False,
    }


class Plain(Codec):
    """What JSON has itself."""

    def __init__(self, python: type, json: str, what: str) -> None:
        self._python, self._json, self.what = python, json, what

    def holds(self, value: object) -> bool:
        return isinstance(value, self._python)

    def _schema(self, definitions: Schema) -> Schema:
        return {"type": self._json}


class Boolean(Codec):
    what = "true or false"

    def holds(self, value: object) -> bool:
        return isinstance(value, bool | np.bool_)

    def _write(self, value: Any, file: Any) -> Json:
        return bool(value)

    def _schema(self, definitions: Schema) -> Schema:
        return {"type": "boolean"}


class Integer(Codec):
    what, name = "an integer", "integer"

    def holds(self, value: object) -> bool:
        return isinstance(value, int | np.integer)

    def spells(self, json: Json) -> bool:
        return type(json) is int or tag_of(json) == "integer"

    def _write(self, value: Any, file: Any) -> Json:
        number = int(value)
        if abs(number) <= _EXACT_IN_A_DOUBLE:
            return number
        if abs(number) >= 10**100:
            raise MisfitError("an integer may have at most 100 digits")
        return {"integer": str(number)}

    def _read(self, json: Json, file: Any) -> int:
        match json:
            case int() if abs(json) <= _EXACT_IN_A_DOUBLE:
                return json
            case {"integer": str(digits)} if re.fullmatch(_DIGITS, digits):
                return int(digits)
        raise MisfitError('an integer past 2**53 is written {"integer": "..."}, in 100 digits')

    def _schema(self, definitions: Schema) -> Schema:
        small = {"type": "integer", "minimum": -_EXACT_IN_A_DOUBLE, "maximum": _EXACT_IN_A_DOUBLE}
        large = object_schema({"integer": {"type": "string", "pattern": _DIGITS}})
        return {"anyOf": [small, large]}


class Float(Codec):
    what, name = "a float", "float"

    def holds(self, value: object) -> bool:
        return isinstance(value, float | int | np.floating | np.integer)

    def spells(self, json: Json) -> bool:
        if tag_of(json) == "float":
            return json["float"] in _NON_FINITE
        return type(json) in (int, float) and abs(json) < 2**1024 - 2**970  # where floats end

    def _write(self, value: Any, file: Any) -> Json:
        return float(value) if math.isfinite(value) else {"float": str(float(value))}

    def _read(self, json: Json, file: Any) -> float:
        return float(json["float"] if isinstance(json, dict) else json)

    def _schema(self, definitions: Schema) -> Schema:
        return {"anyOf": [{"type": "number"}, object_schema({"float": {"enum": _NON_FINITE}})]}


class Words(Codec):
    """One of a few values, each of which has a word."""

    def __init__(self, kind: type, values: dict[str, Any], name: str | None = None) -> None:
        self._kind, self._values, self.name = kind, values, name
        self._words = {value: word for word, value in values.items()}
        self.what = f"a {name}" if name else f"one of {', '.join(values)}"

    @staticmethod
    def of(enum: type[Enum]) -> Words:
        return Words(enum, {member.name.lower(): member for member in enum})

    def holds(self, value: object) -> bool:
        return isinstance(value, self._kind) and value in self._words

    def spells(self, json: Json) -> bool:
        return isinstance(json, str) and json in self._values

    def _write(self, value: Any, file: Any) -> Json:
        return self._words[value]

    def _read(self, json: Json, file: Any) -> Any:
        return self._values[json]

    def _schema(self, definitions: Schema) -> Schema:
        return {"enum": sorted(self._values)}


NULL = Plain(type(None), "null", "null")
STRING = Plain(str, "string", "a string")
BOOLEAN, INTEGER, FLOAT = Boolean(), Integer(), Float()
DTYPE = Words(np.dtype, DTYPES, "dtype")
