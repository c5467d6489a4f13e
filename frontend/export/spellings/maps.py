"""Maps and tables. ONNX cannot list a map's keys, so the ways to read a map are spelled whole."""

from __future__ import annotations

import numpy as np

from frontend.export.emitter import ML
from frontend.export.inspecting import made_by
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Op, Value, ops
from ir.core.dtypes import FLOAT32, INT64, STRING, Array

_CASTS = {FLOAT32: "TO_FLOAT", STRING: "TO_STRING", INT64: "TO_INT64"}
_KEY_KINDS = {INT64: "int64", STRING: "string"}
_UNLISTED = "ONNX cannot list the keys of a map; if the graph was decomposed, keep 'lookup' whole"


@spells(ops.ZipMaps)
def zip_maps(w: Writer, op: Op, keys: Value, rows: Value) -> Value:
    need(keys.constant is not None and keys.constant.size, "ZipMap needs constant keys")
    labels = {f"classlabels_{_KEY_KINDS[keys.dtype]}s": np.asarray(keys.constant).tolist()}
    return w.step("ZipMap", [rows], [w.results[0].type], labels, ML)[0]


@spells(ops.Lookup)
def lookup(w: Writer, op: Op, keys: Value, x: Value) -> Value:
    if made_by(keys, ops.MapEntries):  # ``read_map`` may yet spell it along with its reader
        return w.unwritable(w.results[0].type, _UNLISTED)
    need(keys.constant is not None and keys.constant.size and keys.dtype in _KEY_KINDS)
    last = {key: position for position, key in enumerate(np.asarray(keys.constant).tolist())}
    table = {f"keys_{_KEY_KINDS[keys.dtype]}s": list(last), "values_int64s": list(last.values())}
    return w.step("LabelEncoder", [x], [INT64], table, ML)[0]


@spells(ops.MapEntries)
def map_entries(w: Writer, op: ops.MapEntries, mapping: Value) -> tuple[Value, Value]:
    keys, items = (w.unwritable(value.type, _UNLISTED) for value in w.results)
    if op.key != INT64 or op.item not in (FLOAT32, STRING):
        return keys, items
    row = w.step("CastMap", [mapping], [op.item], {"cast_to": _CASTS[op.item]}, ML)[0]
    return keys, w("Reshape", row, [-1])


def read_map(w: Writer, choices: Value, positions: Value) -> Value | None:
    """A map's items at a row of constant keys, with a default for those that it lacks."""
    parts, searched = made_by(choices, ops.Concat), made_by(positions, ops.Lookup)
    if len(parts) != 2 or not searched or not (source := made_by(searched[0], ops.MapEntries)):
        return None
    (given, default), (keys, items) = parts, searched[0].producer.outputs
    row = _as_row(searched[1])
    if row is None or searched[0] is not keys or default.constant is None:
        return None
    dtype, blank = given.dtype, default.constant.tolist()
    converted = (
        made_by(given, ops.Cast)
        + made_by(given, ops.FormatNumber)
        + made_by(given, ops.ParseNumber)
    )
    is_sparse = any(isinstance(user.op, ops.Lt) for user in keys.users)
    is_sparse &= row.tolist() == list(range(row.size))
    if is_sparse and items in (given, *converted) and dtype in _CASTS and blank in ([0], ["0"]):
        sparse = {"cast_to": _CASTS[dtype], "map_form": "SPARSE", "max_map": row.size}
        return w.step("CastMap", source, [dtype], sparse, ML)[0]
    if given is not items or blank not in ([0], [""]):
        return None
    vocabulary = {f"{_KEY_KINDS[keys.dtype]}_vocabulary": row.tolist()}
    return w.step("DictVectorizer", source, [dtype], vocabulary, ML)[0]


def _as_row(keys: Value) -> Array | None:
    if len(keys.type.shape or ()) != 2 or keys.shape[0] != 1 or not keys.tensor.static_size:
        return None
    if (flat := made_by(keys, ops.Reshape)) and made_by(flat[0], ops.Iota):
        return np.arange(keys.tensor.static_size)
    return None if keys.constant is None else keys.constant[0]


def checks_map_keys(holds: Value) -> bool:
    """Whether a condition is the bound on a map's keys that a sparse CastMap checks for itself."""
    bounds = [made_by(side, ops.Lt) for side in made_by(holds, ops.And)]
    return any(bound and made_by(bound[0], ops.MapEntries) for bound in bounds)
