"""Values that no annotation describes, as in a graph's metadata. Each says what it is."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from enum import Enum
from typing import Any

from ir.formats.stored.codec import (
    BOOLEAN,
    FLOAT,
    INTEGER,
    NULL,
    STRING,
    Codec,
    Json,
    Schema,
    tag_of,
)
from ir.formats.stored.errors import MisfitError

_SCALARS: tuple[Codec, ...] = (NULL, BOOLEAN, STRING, INTEGER, FLOAT)


class Untyped(Codec):
    """What JSON lacks is an object with one key, its tag. ``tagged`` has the codecs of some."""

    def __init__(self, tagged: Mapping[str, Codec]) -> None:
        self._tagged = tagged
        self._tags = {*tagged, "integer", "float", "bytes", "tuple", "pairs"}

    def holds(self, value: object) -> bool:
        return True

    def _write(self, value: Any, file: Any) -> Json:
        if isinstance(value, Enum):  # it may be a str or an int too, and would come back as one
            raise _unstorable(value)
        for codec in _SCALARS:
            if codec.holds(value):
                return codec.write(value, file)
        for tag, codec in self._tagged.items():
            if codec.holds(value):
                return {tag: codec.write(value, file)}
        match value:
            case bytes():
                return {"bytes": value.hex()}
            case list():
                return [self._write(item, file) for item in value]
            case tuple() if type(value) is tuple:
                return {"tuple": self._write(list(value), file)}
            case Mapping() if tag_of(dict(value)) in self._tags or set(map(type, value)) - {str}:
                return {"pairs": self._write(list(map(list, value.items())), file)}
            case Mapping():
                return {key: self._write(item, file) for key, item in value.items()}
        raise _unstorable(value)

    def _read(self, json: Json, file: Any) -> Any:
        for codec in _SCALARS:
            if codec.spells(json):
                return codec.read(json, file)
        if isinstance(json, list):
            return [self._read(item, file) for item in json]
        if (tag := tag_of(json)) and tag in self._tagged:
            return self._tagged[tag].read(json[tag], file)
        try:
            match tag, json:
                case "bytes", _:
                    return bytes.fromhex(json[tag])
                case "tuple", {"tuple": list(items)}:
                    return tuple(self._read(items, file))
                case "pairs", {"pairs": list(pairs)}:
                    return dict(self._read(pairs, file))
                case _, dict() if tag not in self._tags:
                    return {key: self._read(item, file) for key, item in json.items()}
        except (TypeError, ValueError):
            pass
        raise MisfitError(f"{reprlib.repr(json)} is malformed")

    def _schema(self, definitions: Schema) -> Schema:
        return {}


def _unstorable(value: object) -> MisfitError:
    return MisfitError(
        f"{reprlib.repr(value)} cannot be stored; "
        "an enum or an attrs class can be, in a field that is annotated with it"
    )
