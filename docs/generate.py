"""Writes the pages that are made from the code: python docs/generate.py"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs
import numpy as np
from onnx import defs

from ir.core.control_flow import ControlFlow
from ir.core.op import Composite, Input, Op
from ir.formats.stored.schema import schema_text
from ir.ops.structural import STRUCTURAL
from opsets.engine.registry import registered

NOTICE = "`python docs/generate.py` writes this page from the code."

# Primitives in these modules appear only in the models that need them.
SPECIAL = {
    "containers": "Sequences and optionals",
    "maps": "Maps",
    "strings": "Strings",
    "text_casts": "Strings",
    "tokens": "Strings",
    "image": "Images",
}
NUMERIC, CONTROL, COMPOSITES = "Numeric primitives", "Control flow", "Composites"


def operators_page() -> Iterator[str]:
    domains: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for domain, operator, version in registered():
        domains[domain][operator].append(version)
    yield f"# Operators\n\n{NOTICE}\n"
    yield "A version is the opset at which the operator changed. One in brackets is not standard."
    for domain, operators in domains.items():
        yield f"\n## {domain or 'ai.onnx'}\n\n| Operator | Versions |\n|---|---|"
        for operator, versions in operators.items():
            spelled = (str(v) if defs.has(operator, v, domain) else f"({v})" for v in versions)
            yield f"| {operator} | {', '.join(spelled)} |"


def ops_by_group() -> dict[str, list[type[Op]]]:
    groups: dict[str, list[type[Op]]] = {NUMERIC: [], CONTROL: []}
    for op in sorted(
        _concrete(Op), key=lambda op: (issubclass(op, Composite), op.__module__, op.name)
    ):
        if issubclass(op, Composite | ControlFlow):
            group = COMPOSITES if issubclass(op, Composite) else CONTROL
        else:
            group = SPECIAL.get(op.__module__.split(".")[2], NUMERIC)
        groups.setdefault(group, []).append(op)
    return groups


def _concrete(base: type[Op]) -> set[type[Op]]:
    """The built-in ops that derive from ``base``, and from which no other does."""
    # attrs makes a class again to give it slots, and the first may still be around.
    derived = [
        op
        for op in base.__subclasses__()
        if op.__module__.startswith(("ir.ops.", "ir.core."))
        and getattr(inspect.getmodule(op), op.__name__, None) is op
    ]
    return {leaf for op in derived for leaf in _concrete(op) or {op}} - {Input}


CONVENTIONS = """\
An op is written `name(operands; attributes)`. `node.op.name` is its name, and its attributes
are fields of `node.op`. [Writing a backend](backends.md) shows how a kernel receives them.

- An operand marked `#` holds sizes: an integer scalar or vector, which may be computed in the run.
- Nothing is promoted: operands of arithmetic share a dtype, which is the result's unless the row
  says otherwise. Elementwise ops broadcast as NumPy does.
- Floats follow IEEE 754. An op on a float narrower than 32 bits computes in float32 and rounds
  once. Integers wrap around.
- Axes are static and distinct, and count from the front unless the row says otherwise.
- Any size may be 0, and a scalar is a tensor of rank 0. No op writes to an operand.
- `ir.Executor` runs the ops marked † itself.
- `ir.decompose` spells every composite in primitives."""


def ir_ops_page() -> Iterator[str]:
    yield f"# IR ops\n\n{NOTICE}\n\n{CONVENTIONS}"
    for group, ops in ops_by_group().items():
        yield f"\n## {group} ({len(ops)})\n\n| Op | Meaning |\n|---|---|"
        for op in ops:
            meaning = " ".join((op.__doc__ or "").split()).replace("``", "`").replace("|", r"\|")
            mark = " †" * issubclass(op, STRUCTURAL)
            yield f"| `{_signature(op)}`{mark} | {meaning} |"


def _signature(op: type[Op]) -> str:
    operands = ["#" * (i in op.size_operands) + name for i, name in enumerate(_operands(op))]
    fields = [field.name for field in attrs.fields(op) if field.repr]
    return f"{op.name}({', '.join(operands)}{'; ' * bool(fields)}{', '.join(fields)})"


def _operands(op: type[Op]) -> list[str]:
    """The operands' names, from the first rule that names them all."""
    if isinstance(function := getattr(op, "function", None), np.ufunc):
        return ["x", "y"][: function.nin]
    rules = (getattr(op, rule, None) for rule in ("infer", "decompose", "evaluate", "formula"))
    lists = [_parameters(rule) for rule in rules if rule]
    return next((names for names in lists if "*" not in "".join(names)), lists[0])


def _parameters(rule: Callable[..., object]) -> list[str]:
    return [
        "*" * (p.kind is p.VAR_POSITIONAL) + p.name
        for p in inspect.signature(rule).parameters.values()
        if p.kind is not p.VAR_KEYWORD and p.name not in ("self", "b")
    ]


PAGES = {
    "operators.md": operators_page,
    "ir-ops.md": ir_ops_page,
    "../ir/formats/stored/schema.json": lambda: [schema_text()],
}


def text_of(name: str) -> str:
    return "\n".join(PAGES[name]()) + "\n"


if __name__ == "__main__":
    for name in PAGES:
        (Path(__file__).parent / name).write_text(text_of(name), "utf-8")
