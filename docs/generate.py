"""Writes the pages that are made from the code: python docs/generate.py"""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum
from pathlib import Path

import attrs
from onnx import defs

import ir
from ir.building.methods import DEFAULTS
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
- The ops marked ★ are `ir.ops.CORE`. `ir.legalize` spells every other numeric op in them.
- `ir.decompose` spells every composite in primitives.

## Building and matching

Each op is a class of `ir.ops`, and `ir.Builder` has a method of the op's name, with `_` after a
Python keyword. A method takes the operands, then the attributes, whose defaults the tables show.

```python
import numpy as np

import ir

b = ir.Builder()
x = b.input("x", ir.TensorType(np.float32, ("N", 3, 8, 8)))
b.require(x.shape[0] <= 16)
y = b.conv(x, np.ones((4, 3, 3, 3), np.float32), strides=2)
y = b.softmax(b.reduce("sum", b.gelu(y), [2, 3]), -1)

for node in b.finish({"y": y}).nodes:
    match node.op:
        case ir.ops.Reduce(combiner="sum", axes=axes):
            assert axes == (2, 3)
```

- An operand may be a NumPy array or a number. A norm's scale left out is 1, and a bias is 0.
  So is a zero point, except that of `quantize`, which gives the dtype.
- The `scale` of `attention` defaults to `size ** -0.5`.
- An axis may be negative, a list stands for a tuple, and a word for a choice. One number serves
  all spatial axes in `strides`, `dilations`, `before`, `after` and `sizes`.
- An op with several results gives a tuple.
- `b.reduce`, `b.arg_reduce` and `b.cumulate` take the combiner first. The other methods with a
  form of their own are `b.slice(x, axis, start, size, step)`, `b.pad(x, before, after, fill)`,
  `b.concat(parts, axis)`, `b.reverse(x, *axes)` and `b.scatter(x, indices, updates, combiner)`.
- `b.if_(condition, then, otherwise)`, `b.scan(body, initial, scanned)` and
  `b.while_(body, initial, condition)` trace functions that take a builder first.
- `b.require` takes one comparison of sizes. Anywhere else, and under `not`, `and` or `or`, `==`
  asks whether two formulas are the same."""


def ir_ops_page() -> Iterator[str]:
    yield f"# IR ops\n\n{NOTICE}\n\n{CONVENTIONS}"
    for group, ops in ops_by_group().items():
        yield f"\n## {group} ({len(ops)})\n\n| Op | Class | Meaning |\n|---|---|---|"
        for op in ops:
            mark = " †" * issubclass(op, STRUCTURAL) + " ★" * (op.name in ir.ops.CORE)
            yield f"| `{_signature(op)}`{mark} | `{op.__name__}` | {_meaning(op)} |"
    yield from _attribute_classes()


def _signature(op: type[Op]) -> str:
    operands = ["#" * (i in op.size_operands) + name for i, name in enumerate(op.operand_names())]
    fields = [_attribute(op, field) for field in attrs.fields(op) if field.repr]
    return f"{op.name}({', '.join(operands)}{'; ' * bool(fields)}{', '.join(fields)})"


def _attribute(op: type[Op], field: "attrs.Attribute[object]") -> str:
    default = DEFAULTS.get(f"{op.name}.{field.name}", DEFAULTS.get(field.name, field.default))
    return field.name if default is attrs.NOTHING else f"{field.name}={default}"


def _attribute_classes() -> Iterator[str]:
    yield "\n## Classes of attributes\n\n| Class | Words or fields | Meaning |\n|---|---|---|"
    for kind in (getattr(ir.ops, name) for name in ir.ops.__all__):
        if isinstance(kind, type) and not issubclass(kind, Op):
            parts = list(kind) if issubclass(kind, Enum) else attrs.fields_dict(kind)
            listed = ", ".join(f"`{part}`" for part in parts)
            yield f"| `{kind.__name__}` | {listed} | {_meaning(kind)} |"


def _meaning(kind: type) -> str:
    return " ".join((kind.__doc__ or "").split()).replace("``", "`").replace("|", r"\|")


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
