"""A target as a small TOML file."""

from __future__ import annotations

import operator
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs

import ir
from ir.core import dtypes
from ir.core.op import derived_from

_KEYS = ("ops", "only", "retype", "max_rank")
_OF_A_NODE: dict[str, Callable[[ir.Node], Any]] = {
    "rank": lambda node: len((node.inputs or node.outputs)[0].type.shape or ()),
    "dtype": lambda node: (node.inputs or node.outputs)[0].dtype,
}


def read_target(path: Path) -> ir.Target:
    try:
        return _target(tomllib.loads(path.read_text("utf-8-sig")))
    except OSError as error:
        raise ir.Error(f"the target {str(path)!r} cannot be read: {error.strerror}") from None
    except (TypeError, ValueError) as error:
        raise ir.Error(f"the target {str(path)!r} is not valid: {error}") from None


def _target(table: Mapping[str, Any]) -> ir.Target:
    for key in sorted(table.keys() - _KEYS):
        raise ValueError(f"{key!r} is none of the keys {', '.join(_KEYS)}")
    ops: dict[str, Any] = {}
    for name in _typed(table, "ops", list, []):
        ops |= dict.fromkeys(ir.ops.CORE if name == "CORE" else [_op_named(name).name], True)
    only = _typed(table, "only", dict, {})
    ops |= {name: _test(name, _typed(only, name, dict, {})) for name in only}
    return ir.Target(ops, _typed(table, "retype", dict, {}), _typed(table, "max_rank", int, None))


def _op_named(name: object) -> type[ir.Op]:
    for op in derived_from(ir.Op):
        if op.name == name:
            return op
    raise ValueError(f"there is no op {name!r}")


def _typed(table: Mapping[str, Any], key: str, kind: type, default: Any) -> Any:
    if key in table and type(table[key]) is not kind:
        wanted = {list: "a list", dict: "a table", int: "a whole number"}[kind]
        raise ValueError(f"{key} must be {wanted}, not {table[key]!r}")
    return table.get(key, default)


def _test(name: str, allowed: Mapping[str, Any]) -> Callable[[ir.Node], bool]:
    """Each key names an attribute, or the first operand's rank or dtype, and its allowed values."""
    readers = _OF_A_NODE | {
        field.name: operator.attrgetter(f"op.{field.name}")
        for field in attrs.fields(_op_named(name))
    }
    for key in sorted(allowed.keys() - readers):
        raise ValueError(f"{name} has no {key!r}; it has {', '.join(readers)}")
    choices = {key: x if isinstance(x, list) else [x] for key, x in allowed.items()}
    if "dtype" in choices:
        choices["dtype"] = [dtypes.named(choice) for choice in choices["dtype"]]

    def test(node: ir.Node) -> bool:
        found = ((readers[key](node), values) for key, values in choices.items())
        return all(x in values for own, values in found for x in _entries(own))

    return test


def _entries(attribute: Any) -> tuple[Any, ...]:
    return attribute if isinstance(attribute, tuple) else (attribute,)
