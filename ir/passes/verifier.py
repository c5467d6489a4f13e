"""Checking a graph's invariants, and rewriting under that check."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence, Set
from functools import cache
from inspect import getattr_static, isfunction, signature
from itertools import chain
from typing import cast

import numpy as np

from ir.building.builder import Builder
from ir.core import dims
from ir.core.errors import Error, VerificationError
from ir.core.graph import Graph, Node, Value
from ir.core.op import Input
from ir.core.types import VARYING, TensorType, Type
from ir.ops.elementwise import Elementwise
from ir.passes.rewriter import PlainRule, Rewriter, Rule


def rewrite(graph: Graph, rule: Rule | PlainRule, *others: Rule | PlainRule) -> Graph:
    """A verified graph in which the rules have replaced nodes with values of the same types."""
    rewritten = Rewriter([rule, *others], checked=True).apply(graph)
    verify(rewritten)
    return rewritten


def verify(graph: Graph) -> None:
    """Raise ``VerificationError`` unless the graph and its subgraphs are well formed.

    Every type is derived again. A formula may be written in another way, but no sizes that the
    graph allows may give it another value.
    """
    for fault in chain(_faults(graph), _interface_faults(graph)):
        raise VerificationError(f"graph {graph.name!r}: {fault}")
    reached: list[Node] = []
    derived: dict[Value, Value] = {}

    def watch(b: Builder, node: Node, operands: Sequence[Value]) -> None:
        reached.append(node)
        derived.update(zip(node.inputs, operands, strict=True))

    try:
        again = Rewriter([watch], checked=True).apply(graph)
    except Error as error:
        raise VerificationError(f"graph {graph.name!r}: {error.message}") from error
    except Exception as error:  # an op's rules count on the operands and attributes it is made for
        place = reached[-1].place if reached else "an input"
        raise VerificationError(
            f"graph {graph.name!r}: {place} has operands or attributes that do not fit it "
            f"({type(error).__name__}: {error})"
        ) from error
    derived.update(zip(graph.outputs.values(), again.outputs.values(), strict=True))
    shapes = (value.type.shape or () for value in again.inputs.values())
    fed = {variable for shape in shapes for size in shape for variable in dims.variables_of(size)}
    for value, found in derived.items():
        if _promises_more(value.type, found.type, fed):
            raise VerificationError(
                f"graph {graph.name!r}: {value.producer.place} makes {value.type}, "
                f"but all that is known is {found.type}"
            )


def _promises_more(stated: Type, derived: Type, fed: Set[dims.Atom]) -> bool:
    """Whether a type states a rank or a size that, in truth, the data decides."""
    if stated.shape is None or derived.shape is None:
        return stated.shape is not None
    return any(
        dims.variables_of(one) <= fed and not dims.variables_of(other) <= fed
        for one, other in zip(stated.shape, derived.shape, strict=False)
    )


def _interface_faults(graph: Graph) -> Iterator[str]:
    """What a run relies on to check its feeds."""
    symbols: set[dims.Atom] = set()
    for name, value in graph.inputs.items():
        default, type = cast(Input, value.producer.op).default, value.type
        if default is not None and default.dtype != value.dtype:
            yield f"input {name!r} is {type}, but its default is {TensorType.of(default)}"
        while not isinstance(type, TensorType):
            type = type.element
        for size in type.shape or ():
            if isinstance(size, int) and size < 0:
                yield f"input {name!r} has the negative size {size}"
            if (atom := dims.as_atom(size)) and type is value.type and size != VARYING:
                symbols.add(atom)
    for constraint in graph.constraints:
        for variable in constraint.condition.variables - symbols:
            yield f"it requires {constraint}, but no input has the size {variable}"


def _faults(graph: Graph) -> Iterator[str]:
    defined: set[Value] = set()
    for node in graph.nodes:
        for value in node.inputs:
            if value not in defined:
                yield f"{node.place} uses {value!r} before definition: no earlier node makes it"
        if any(value.producer is not node for value in node.outputs):
            yield f"a result of {node.place} names another producer"
        if isinstance(node.op, Input) and (node.inputs or len(node.outputs) != 1):
            yield "an input node must have one result and no operands"
        if not node.op.subgraphs and not _takes(cast(type, type(node.op)), len(node.inputs)):
            yield f"{node.place}: {node.op.name} does not take {len(node.inputs)} operands"
        for subgraph in node.op.subgraphs:
            yield from _faults(subgraph)
        defined.update(node.outputs)
    fed = {node.outputs[0] for node in graph.nodes if isinstance(node.op, Input)}
    if fed != set(graph.inputs.values()) or len(fed) != len(graph.inputs):
        yield "its input nodes and its named inputs differ"
    yield from (f"no node makes output {n!r}" for n, v in graph.outputs.items() if v not in defined)


@cache
def _takes(op: type, count: int) -> bool:
    """A type rule that several ops share takes any number of operands, so ask the other rules."""
    function = getattr(op, "function", None) if issubclass(op, Elementwise) else None
    if isinstance(function, np.ufunc):
        return count == function.nin
    evaluate, decompose = (getattr_static(op, name, None) for name in ("evaluate", "decompose"))
    rules = (function, 0), (evaluate, 1), (decompose, 2)  # after the op itself, and the builder
    return all(_binds(rule, others + count) for rule, others in rules if isfunction(rule))


def _binds(rule: Callable[..., object], count: int) -> bool:
    try:
        signature(rule).bind(*range(count))
    except TypeError:
        return False
    return True
