"""The kinds of value that have parts, and the kind that each annotation stands for."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import cache, cached_property
from types import UnionType
from typing import Any, NewType, Union, get_args, get_origin, get_type_hints

import attrs
import numpy as np

from ir import ops
from ir.core.dims import Atom, Dim, Size
from ir.core.dtypes import Array, DType
from ir.core.graph import Graph
from ir.core.types import MapType, OptionalType, SequenceType, TensorType, Type
from ir.formats.stored.codec import (
    BOOLEAN,
    DTYPE,
    FLOAT,
    INTEGER,
    NULL,
    STRING,
    Codec,
    Json,
    Plain,
    Schema,
    Words,
    object_schema,
)
from ir.formats.stored.errors import MisfitError
from ir.formats.stored.formulas import FORMULA, VARIABLE
from ir.formats.stored.untyped import Untyped

_KINDS: dict[type, str] = {
    TensorType: "tensor",
    SequenceType: "sequence",
    OptionalType: "optional",
    MapType: "map",
    ops.Linear: "linear",
    ops.Cubic: "cubic",
    ops.Crop: "crop",
}


def at(step: str | int, convert: Callable[[Any, Any], Any], part: Any, file: Any) -> Any:
    """Write or read a part, so that an error says which."""
    try:
        return convert(part, file)
    except MisfitError as error:
        error.path.append(step)
        raise


class Tuple(Codec):
    """Any number of one kind of item or, if ``fixed``, one item of each kind."""

    def __init__(self, items: Sequence[Codec], fixed: bool) -> None:
        self._items, self._fixed = items, fixed
        self.what = f"a list of {len(items)}" if fixed else "a list"

    def holds(self, value: object) -> bool:
        return isinstance(value, tuple | list) and (
            not self._fixed or len(value) == len(self._items)
        )

    def _write(self, value: Any, file: Any) -> Json:
        return [at(i, self._items[i * self._fixed].write, x, file) for i, x in enumerate(value)]

    def _read(self, json: Json, file: Any) -> Any:
        parts = [at(i, self._items[i * self._fixed].read, x, file) for i, x in enumerate(json)]
        return tuple(parts)

    def _schema(self, definitions: Schema) -> Schema:
        items = [item.schema(definitions) for item in self._items]
        if self._fixed:
            return {"type": "array", "prefixItems": items, "minItems": len(items), "items": False}
        return {"type": "array", "items": items[0]}


class Choice(Codec):
    def __init__(self, options: Sequence[Codec], name: str | None = None) -> None:
        self._options, self.name = options, name
        self.what = f"a {name}" if name else " or ".join(option.what for option in options)

    def holds(self, value: object) -> bool:
        return any(option.holds(value) for option in self._options)

    def spells(self, json: Json) -> bool:
        return any(option.spells(json) for option in self._options)

    def write(self, value: Any, file: Any) -> Json:
        for option in self._options:
            if option.holds(value):
                json = option.write(value, file)
                if self._option_for(json) is not option:
                    raise MisfitError(f"{value!r} would be read back as another of its types")
                return json
        raise self.misfit(value)

    def read(self, json: Json, file: Any) -> Any:
        return self._option_for(json).read(json, file)

    def _option_for(self, json: Json) -> Codec:
        for option in self._options:
            if option.spells(json):
                return option
        raise self.misfit(json)

    def _schema(self, definitions: Schema) -> Schema:
        return {"anyOf": [option.schema(definitions) for option in self._options]}


class Record(Codec):
    """An attrs class, as an object of its fields. One among several has a ``kind`` as well."""

    def __init__(self, cls: type, kind: str | None = None, name: str | None = None) -> None:
        self._class, self.name = cls, name
        self._tag = {"kind": kind} if kind else {}
        self.what = f"an object of kind {kind}" if kind else "an object"
        self._fields = {field.alias: field for field in attrs.fields(cls) if field.init}
        self._required = [key for key, f in self._fields.items() if f.default is attrs.NOTHING]

    @cached_property
    def _codecs(self) -> Mapping[str, Codec]:
        try:
            hints = get_type_hints(self._class)
        except NameError:  # an annotation in quotes names something local
            hints = {}
        return {key: codec_for(hints.get(f.name, f.type)) for key, f in self._fields.items()}

    def holds(self, value: object) -> bool:
        return type(value) is self._class

    def spells(self, json: Json) -> bool:
        return isinstance(json, dict) and self._tag.items() <= json.items()

    def _write(self, value: Any, file: Any) -> Json:
        for key in getattr(value, "__dict__", ()):
            cached = isinstance(getattr(self._class, key, None), cached_property)
            if not cached and key not in attrs.fields_dict(self._class):
                raise MisfitError(f"{key!r} is not an attrs field of {self._class.__name__}")
        json: Json = dict(self._tag)
        for key, field in self._fields.items():
            part = getattr(value, field.name)
            if field.eq or part is not field.default:  # a mere hint is written only if it is set
                json[key] = at(key, self._codecs[key].write, part, file)
        return json

    def _read(self, json: Json, file: Any) -> Any:
        for key in json:
            if key not in self._fields and key not in self._tag:
                raise MisfitError(f"{key!r} is not known here; a newer release may have written it")
        for key in self._required:
            if key not in json:
                raise MisfitError(f"{key!r} is missing")
        given = {k: at(k, c.read, json[k], file) for k, c in self._codecs.items() if k in json}
        try:
            return self._class(**given)
        except (TypeError, ValueError) as error:  # from a validator
            raise MisfitError(str(error)) from error

    def _schema(self, definitions: Schema) -> Schema:
        properties: Schema = {key: {"const": kind} for key, kind in self._tag.items()}
        for key, codec in self._codecs.items():
            properties[key], default = codec.schema(definitions), self._fields[key].default
            if key not in self._required and not isinstance(default, attrs.Factory):  # type: ignore[arg-type]
                properties[key]["default"] = codec.write(default, None)
        return object_schema(properties, [*self._tag, *self._required])


class Delegated(Codec):
    """A tensor or a subgraph, which the file's own method of that name spells."""

    name: str

    def __init__(self, cls: type, name: str) -> None:
        self._class, self.name, self.what = cls, name, f"a {name}"

    def holds(self, value: object) -> bool:
        return isinstance(value, self._class)

    def spells(self, json: Json) -> bool:
        return isinstance(json, dict)

    def _write(self, value: Any, file: Any) -> Json:
        return getattr(file, self.name)(value)

    def _read(self, json: Json, file: Any) -> Any:
        return getattr(file, self.name)(json)

    def schema(self, definitions: Schema) -> Schema:
        return {"$ref": f"#/$defs/{self.name}"}


def _option(hint: Any) -> Codec:
    """One of a union's types."""
    if isinstance(hint, type) and attrs.has(hint) and hint not in (Dim, Atom):
        snake_case = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", hint.__name__).lower()
        return Record(hint, _KINDS.get(hint, snake_case))
    return codec_for(hint)


Verbatim = NewType("Verbatim", dict[str, Json])
"""A JSON object that is left to the caller."""

TENSOR = Delegated(np.ndarray, "tensor")
TYPE = Choice([Record(cls, _KINDS[cls]) for cls in get_args(Type)], "type")
UNTYPED = Untyped({"dtype": DTYPE, "formula": FORMULA, "type": TYPE, "tensor": TENSOR})

_BY_ANNOTATION: dict[Any, Codec] = {
    type(None): NULL,
    bool: BOOLEAN,
    int: INTEGER,
    float: FLOAT,
    str: STRING,
    DType: DTYPE,
    Size: FORMULA,
    Dim: FORMULA,
    Atom: VARIABLE,
    Type: TYPE,
    Array: TENSOR,
    Graph: Delegated(Graph, "graph"),
    Verbatim: Plain(dict, "object", "an object"),
}


@cache
def codec_for(hint: Any) -> Codec:
    origin, parts = get_origin(hint), get_args(hint)
    if hint in _BY_ANNOTATION:
        return _BY_ANNOTATION[hint]
    if origin in (Union, UnionType):
        # Narrowest first: a bool is an int, and an int will do for a float.
        parts = tuple(sorted(parts, key=lambda part: (part is not bool, part is float)))
        options = list(map(_option, parts))
        return UNTYPED if UNTYPED in options else Choice(options)
    if origin is tuple and parts:
        return Tuple([codec_for(part) for part in parts if part is not ...], ... not in parts)
    if isinstance(hint, type) and issubclass(hint, Enum):
        return Words.of(hint)
    if isinstance(hint, type) and attrs.has(hint):
        return Record(hint, _KINDS.get(hint))
    return UNTYPED
