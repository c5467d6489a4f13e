"""Writes the pages that are made from the code: python docs/generate.py"""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import attrs
from onnx import defs

from ir.ops.base import Composite, ControlFlow, Input, Op
from opsets.engine.registry import registered

NOTICE = "`python docs/generate.py` writes this page from the code."

# Primitives in these modules appear only in the models that need them.
SPECIAL = {
    "containers": "Sequences and optionals",
    "maps": "Maps",
    "strings": "Strings",
    "text_casts": "Strings",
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
    list(registered())  # the translators import every op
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
    found = set()
    for op in base.__subclasses__():
        # attrs makes a class again to give it slots, and the first may still be around.
        current = getattr(inspect.getmodule(op), op.__name__, None) is op
        if current and op.__module__.startswith("ir.ops.") and op is not Input:
            found |= _concrete(op) if op.__subclasses__() else {op}
    return found


def ir_ops_page() -> Iterator[str]:
    yield f"# IR ops\n\n{NOTICE}\n"
    yield (
        "An op is written `name(operands; attributes)`. `node.op.name` is its name, and its\n"
        "attributes are fields of `node.op`. Nothing is promoted: operands of arithmetic share a\n"
        "dtype. Elementwise ops broadcast as NumPy does. Axes are static, and sizes are int64\n"
        "operands. An op on a float narrower than 32 bits computes in float32 and rounds once.\n"
        "`ir.decompose` spells every composite in primitives."
    )
    for group, ops in ops_by_group().items():
        yield f"\n## {group} ({len(ops)})\n\n| Op | Meaning |\n|---|---|"
        for op in ops:
            meaning = " ".join((op.__doc__ or "").split()).replace("``", "`").replace("|", r"\|")
            yield f"| `{_signature(op)}` | {meaning} |"


def _signature(op: type[Op]) -> str:
    _, _, *parameters = inspect.signature(op.infer).parameters.values()
    operands = [
        "*" * (p.kind is p.VAR_POSITIONAL) + p.name
        for p in parameters
        if p.kind is not p.VAR_KEYWORD
    ]
    fields = [field.name for field in attrs.fields(op)]
    return f"{op.name}({', '.join(operands)}{'; ' * bool(fields)}{', '.join(fields)})"


PAGES = {"operators.md": operators_page, "ir-ops.md": ir_ops_page}


def text_of(name: str) -> str:
    return "\n".join(PAGES[name]()) + "\n"


if __name__ == "__main__":
    for name in PAGES:
        Path(__file__).with_name(name).write_text(text_of(name), "utf-8")
