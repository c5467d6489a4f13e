"""The way from a product of queries and keys to the weights, as a list of steps.

Exporters take the steps in many orders, so a pattern describes each step, not the whole.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from ir import ops
from ir.building.builder import Builder
from ir.core.dtypes import DType
from ir.core.graph import Node, Value
from ir.passes.patterns import (
    Add,
    Any,
    Div,
    Eq,
    Match,
    Max,
    Mul,
    Not,
    Pattern,
    Reshape,
    Select,
    Softmax,
    Sub,
    Tanh,
    either,
    match,
)
from ir.passes.recognize import softmax
from ir.passes.recognize.casts import is_harmless_cast
from ir.passes.recognize.constants import is_all, number_in
from ir.passes.recognize.statistics import reduced_axes

_MOST_STEPS = 14


class Kind(Enum):
    RESHAPE = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    CAP = auto()
    ADD = auto()
    SUBTRACT = auto()
    KEEP = auto()
    HIDE = auto()
    FLOOR = auto()
    SOFTMAX = auto()
    ZERO_NAN = auto()
    ZERO_ROWS = auto()


class Step(NamedTuple):
    kind: Kind
    found: Match
    result: Value


class Way(NamedTuple):
    product: Node
    """The matmul of queries and keys."""
    steps: tuple[Step, ...]
    nodes: frozenset[Node]


def _along_keys(found: Match) -> bool:
    last = found[before].rank - 1
    axes = [node.op.axis for node in found.nodes if isinstance(node.op, ops.Softmax)]
    reduces = any(isinstance(node.op, ops.Reduce) for node in found.nodes)
    return set(axes) <= {last} and (not reduces or reduced_axes(found) == (last,))


before = softmax.logits
other, fill = Any(), Any(lambda value: number_in(value) is not None)
_zero = Any(lambda value: is_all(value, 0))

_TO_SCORES: Mapping[Kind, Pattern] = {
    Kind.RESHAPE: Reshape(before),
    Kind.MULTIPLY: Mul(before, other),
    Kind.DIVIDE: Div(before, other),
    Kind.CAP: Tanh(before),
    Kind.ADD: Add(before, other),
    Kind.SUBTRACT: Sub(before, other),
    Kind.KEEP: Select(other, before, fill),
    Kind.HIDE: Select(other, fill, before),
    Kind.FLOOR: Max(before, fill),
}
_TO_WEIGHTS: Mapping[Kind, Pattern] = {
    Kind.SOFTMAX: either(Softmax(softmax.shifted), softmax.SPELLED, where=_along_keys),
    Kind.RESHAPE: Reshape(before),
    Kind.ZERO_NAN: either(
        Select(Not(Eq(before, before)), _zero, before), Select(Eq(before, before), before, _zero)
    ),
    Kind.ZERO_ROWS: either(Select(other, _zero, before), where=lambda f: of_rows(f[other])),
}


def of_rows(value: Value) -> bool:
    """Whether it is the same for all keys."""
    return value.shape[-1:] in ((), (1,))


def ways_to(b: Builder, weights: Value, dtype: DType) -> Iterator[Way]:
    """The ways that lead to the weights of an attention whose result has this dtype."""
    through = partial(is_harmless_cast, result=dtype)

    def back(
        value: Value, kinds: Mapping[Kind, Pattern], steps: tuple[Step, ...], nodes: frozenset[Node]
    ) -> Iterator[Way]:
        while through(value.producer):
            value, nodes = value.producer.inputs[0], nodes | {value.producer}
        node = value.producer
        if kinds is _TO_SCORES and isinstance(node.op, ops.Matmul):
            yield Way(node, steps, nodes | {node})
        elif kinds is _TO_SCORES and isinstance(node.op, ops.Einsum):
            for product in as_products(b, node):
                yield from back(product, kinds, steps, nodes | {node})
        elif len(steps) < _MOST_STEPS:
            for kind, pattern in kinds.items():
                for found in _matches(node, pattern):
                    earlier = _TO_SCORES if kind is Kind.SOFTMAX else kinds
                    yield from back(
                        found[before],
                        earlier,
                        (Step(kind, found, value), *steps),
                        nodes | found.nodes,
                    )

    return back(weights, _TO_WEIGHTS, (), frozenset())


def _matches(node: Node, pattern: Pattern) -> list[Match]:
    """All of them, since either operand of a sum may be the scores."""
    found: list[Match] = []
    match(node, pattern, where=found.append)
    return found


def as_products(b: Builder, einsum: Node) -> Iterator[Value]:
    """An einsum of two operands as a matmul, with either of them first."""
    assert isinstance(einsum.op, ops.Einsum)
    for step in (1, -1) if len(einsum.inputs) == 2 else ():
        op = ops.Einsum(einsum.op.terms[::step], einsum.op.result)
        yield op.decompose(b, *einsum.inputs[::step])
