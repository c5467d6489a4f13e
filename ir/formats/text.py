"""The readable form of a graph: one op a line."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from enum import Enum

import attrs
import numpy as np

from ir.core import dims, dtypes
from ir.core.dims import Size
from ir.core.dtypes import Array
from ir.core.graph import Graph, Node, Value
from ir.core.op import Input, Op
from ir.ops.sizes import Sizes

_INLINE_ELEMENTS = 8
_PLAIN_NAME = re.compile(r"[\w./:-]+")


def format_graph(graph: Graph) -> str:
    return "\n".join(_Printer(graph).lines(f"graph {quoted(graph.name)}"))


def quoted(name: str) -> str:
    """A name from a model, made unambiguous and free of control characters."""
    return name if _PLAIN_NAME.fullmatch(name) else repr(name)


def printable(text: str) -> str:
    """Text with its control characters spelled as escapes, for a terminal or a picture."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def format_attributes(op: Op) -> list[str]:
    """``name=value`` for each of the op's fields that is not a subgraph or at its default."""
    if isinstance(op, Sizes):
        return [_format_sizes(op)]
    spelled = []
    for field in attrs.fields(type(op)):
        value = getattr(op, field.name)
        at_default = type(value) is type(field.default) and value == field.default
        if field.repr and not at_default and not isinstance(value, Graph):
            spelled.append(f"{field.name}={_format(value)}")
    return spelled


def format_literal(node: Node) -> str | None:
    """Small constants and formulas of symbols are written where they are used."""
    if isinstance(node.op, Sizes) and all(source.is_axis for source in node.op.sources):
        return _format_sizes(node.op)
    array = node.outputs[0].constant if node.outputs else None
    if array is None or not max(array.shape, default=0) <= _INLINE_ELEMENTS >= array.size:
        return None
    return _format_array(array)


def _format(value: object) -> str:
    match value:
        case Enum():
            return value.name.lower()
        case np.dtype():
            return dtypes.onnx_name(value)
        case np.ndarray():
            return _format_array(value) if value.size <= _INLINE_ELEMENTS else "..."
        case tuple():
            shown = [*map(_format, value[: 2 * _INLINE_ELEMENTS])]
            return f"[{', '.join(shown)}{', ...' if len(value) > len(shown) else ''}]"
        case float():
            return f"{value:.7g}"
    return repr(value)


def _nested(array: Array, spell: Callable[[Array], str]) -> str:
    if array.ndim:
        return f"[{', '.join(_nested(array[i, ...], spell) for i in range(len(array)))}]"
    return spell(array)


def _format_array(array: Array) -> str:
    return _nested(array, lambda x: repr(x.item()) if x.dtype == dtypes.STRING else str(x[()]))


def _format_sizes(op: Sizes) -> str:
    spell = _format_truth if op.dtype == dtypes.BOOL else str
    return _nested(np.array(op.formulas, object).reshape(op.shape), lambda x: spell(x.item()))


def _format_truth(truth: Size) -> str:
    match dims.as_atom(truth):
        case dims.Atom(dims.Kind.IF_EQUAL, (a, b, 0, 1)):
            return f"{a} != {b}"
    return str(bool(truth) if isinstance(truth, int) else dims.condition_of(truth))


class _Printer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._names = {value: quoted(name) for name, value in graph.inputs.items()}
        self._taken = set(self._names.values())

    def lines(self, title: str) -> Iterator[str]:
        graph = self._graph
        yield f"{title}({', '.join(map(self._declare, graph.inputs.values()))}):"
        yield from (f"  requires {c}" for c in graph.constraints if not c.is_routine)
        for node in graph.nodes:
            if isinstance(node.op, Input):
                continue
            if (literal := format_literal(node)) is not None:
                self._names[node.outputs[0]] = literal
            else:
                yield from (f"  {line}" for line in self._statement(node))
        yield f"  return {', '.join(self._output(*port) for port in graph.outputs.items())}"

    def _statement(self, node: Node) -> Iterator[str]:
        arguments = [self._names[operand] for operand in node.inputs] + format_attributes(node.op)
        if node.outputs and node.outputs[0].constant is not None:
            arguments = []
        results = ", ".join(map(self._declare, node.outputs))
        yield f"{results}{' = ' if results else ''}{node.op.name}({', '.join(arguments)})"
        for subgraph in node.op.subgraphs:
            yield from (f"  {line}" for line in _Printer(subgraph).lines(quoted(subgraph.name)))

    def _declare(self, value: Value) -> str:
        if value not in self._names:
            name = None if value.name is None else quoted(value.name)
            if name is None or name in self._taken:
                name = f"%{len(self._taken)}"
            self._names[value] = name
            self._taken.add(name)
        return f"{self._names[value]}: {value.type}"

    def _output(self, name: str, value: Value) -> str:
        spelled = self._names[value]
        return spelled if spelled == quoted(name) else f"{spelled} as {quoted(name)}"
