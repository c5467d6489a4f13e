"""Matching a pattern against the nodes that lead to a value, with backtracking."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import ml_dtypes
from attrs import field, frozen

from ir.core.dtypes import FLOATS, NUMBERS, DType
from ir.core.graph import Node, Value
from ir.ops import Add, And, Div, Eq, Max, Min, Mul, Neg, Or, Pow, Sub, Xor
from ir.ops.elementwise import Elementwise
from ir.passes.patterns.algebra import (
    Alternatives,
    Any,
    Application,
    Chain,
    Number,
    Pattern,
    merged,
)

_COMMUTATIVE = (Add, Mul, Max, Min, And, Or, Xor, Eq)
_LONGEST_CHAIN = 10  # nodes


@frozen
class Match:
    """``found[pattern]`` is the value that a part of the pattern matched."""

    nodes: frozenset[Node]
    """Those that the pattern describes; the values that ``Any`` matched are their operands."""
    _values: Mapping[Pattern, Value] = field(factory=dict)
    _numbers: Mapping[Pattern, float] = field(factory=dict)

    def __getitem__(self, pattern: Pattern) -> Value:
        return self._values[pattern]

    def __contains__(self, pattern: Pattern) -> bool:
        return pattern in self._values or pattern in self._numbers

    def number(self, pattern: Number) -> float:
        return self._numbers[pattern]


def match(
    node: Node,
    pattern: Pattern,
    *,
    where: Callable[[Match], object] | None = None,
    exclusive: bool = False,
    through: Callable[[Node], object] | None = None,
) -> Match | None:
    """The first way in which the node's result fits the pattern and passes ``where``, if any.

    If ``exclusive``, nothing outside the match may read a value inside it. A node for which
    ``through`` is true, such as a cast, is taken for its first operand.
    """
    if node.outputs:
        for found in _Matcher(node, through).fit(pattern, node.outputs[0], Match(frozenset())):
            if (not exclusive or is_exclusive(found.nodes, node)) and (not where or where(found)):
                return found
    return None


def is_exclusive(nodes: frozenset[Node], root: Node) -> bool:
    reads = Counter(value for node in nodes for value in node.inputs)
    inner = (value for node in nodes - {root} for value in node.outputs)
    return not any(value.is_output or len(value.users) > reads[value] for value in inner)


class _Reading(NamedTuple):
    """One way to see a value as a product or a sum."""

    parts: tuple[tuple[Value, int], ...]
    constant: float
    nodes: tuple[Node, ...]


@frozen
class _Matcher:
    root: Node
    through: Callable[[Node], object] | None

    def fit(self, pattern: Pattern, value: Value, found: Match) -> Iterator[Match]:
        value, passed = self._behind(value)
        if pattern in found._values and not isinstance(pattern, Number):
            if found[pattern] is value:
                yield found if isinstance(pattern, Any) else _covering(found, passed)
            return
        found = Match(found.nodes, {**found._values, pattern: value}, found._numbers)
        node = value.producer
        match pattern:
            case Any() if not pattern.where or pattern.where(value):
                yield found
            case Number() if (number := _number(value)) is not None:
                yield from _fit_number(pattern, number, value.dtype, found)
            case Alternatives():
                for option in pattern.options:
                    for fitted in self.fit(option, value, found):
                        if not pattern.where or pattern.where(fitted):
                            yield _covering(fitted, passed) if node in fitted.nodes else fitted
            case Application() if value is node.outputs[0] and _is_such(node, pattern):
                found = _covering(found, [node, *passed])
                yield from self._fit_all(pattern.operands, node.inputs, found)
                if isinstance(node.op, _COMMUTATIVE):
                    yield from self._fit_all(pattern.operands, node.inputs[::-1], found)
            case Chain():
                start = _Reading((), float(pattern.multiplies), ())
                for parts, constant, nodes in self._readings(pattern, [(value, 1)], start):
                    if len(parts) == len(pattern.parts):
                        covered = _covering(found, nodes + passed if nodes else ())
                        for fitted in _fit_number(pattern.constant, constant, value.dtype, covered):
                            yield from self._fit_in_any_order(pattern.parts, parts, fitted)

    def _behind(self, value: Value) -> tuple[Value, tuple[Node, ...]]:
        passed: tuple[Node, ...] = ()
        while self.through and (node := value.producer) is not self.root and self.through(node):
            value, passed = node.inputs[0], (*passed, node)
        return value, passed

    def _fit_all(
        self, patterns: Sequence[Pattern], values: Sequence[Value], found: Match
    ) -> Iterator[Match]:
        if not patterns:
            yield found
        else:
            for fitted in self.fit(patterns[0], values[0], found):
                yield from self._fit_all(patterns[1:], values[1:], fitted)

    def _fit_in_any_order(
        self,
        patterns: Sequence[tuple[Pattern, int]],
        parts: tuple[tuple[Value, int], ...],
        found: Match,
    ) -> Iterator[Match]:
        if not patterns:
            yield found
        for index, (value, sign) in enumerate(parts):
            if sign == patterns[0][1] and parts.index((value, sign)) == index:
                others = parts[:index] + parts[index + 1 :]
                for fitted in self.fit(patterns[0][0], value, found):
                    yield from self._fit_in_any_order(patterns[1:], others, fitted)

    def _readings(
        self, chain: Chain, unread: Sequence[tuple[Value, int]], so_far: _Reading
    ) -> Iterator[_Reading]:
        """Each value is a constant, or is opened up, or is a part: in that order of preference."""
        if not unread:
            yield so_far
            return
        (given, sign), *rest = unread
        value, passed = self._behind(given)
        parts, constant, nodes = so_far
        number = _number(value)
        if number is not None and (number or sign > 0 or not chain.multiplies):
            constant_with = merged(chain.multiplies, constant, number, sign)
            yield from self._readings(chain, rest, _Reading(parts, constant_with, nodes))
        node = value.producer
        if len(nodes) < _LONGEST_CHAIN and (opened := _opened(node, chain.multiplies)):
            inner = [(operand, sign * own) for operand, own in opened]
            flip = -1 if chain.multiplies and isinstance(node.op, Neg) else 1
            deeper = _Reading(parts, constant * flip, (*nodes, node, *passed))
            yield from self._readings(chain, [*inner, *rest], deeper)
        if len(parts) < len(chain.parts):
            yield from self._readings(chain, rest, so_far._replace(parts=(*parts, (given, sign))))


def _opened(node: Node, multiplies: bool) -> list[tuple[Value, int]]:
    """The factors or terms of a node's result, if it has any."""
    signs: Sequence[int] = ()
    match node.op:
        case Mul() if multiplies:
            signs = 1, 1
        case Div() if multiplies and node.inputs[0].dtype in FLOATS:
            signs = 1, -1
        case Pow() if multiplies and (times := _number(node.inputs[1])) in (-1, 2, 3):
            signs = [1] * int(times) or [-1]
        case Add() | Sub() if not multiplies:
            signs = 1, 1 if isinstance(node.op, Add) else -1
        case Neg():
            signs = [1 if multiplies else -1]
    if not signs or _broadcasts_by_a_number(node):
        return []
    operands = [node.inputs[0]] * len(signs) if isinstance(node.op, Pow) else node.inputs
    return list(zip(operands, signs, strict=True))


def _broadcasts_by_a_number(node: Node) -> bool:
    """Whether a constant such as ``[[2.0]]`` adds axes, and so is more than a number."""
    ranks = {True: [0], False: [0]}
    for value in node.inputs:
        ranks[_number(value) is not None].append(len(value.type.shape or ()))
    return max(ranks[True]) > max(ranks[False])


def _is_such(node: Node, pattern: Application) -> bool:
    if not isinstance(node.op, pattern.kind) or len(node.inputs) < len(pattern.operands):
        return False
    has_numbers = any(isinstance(operand, Number) for operand in pattern.operands)
    if has_numbers and isinstance(node.op, Elementwise) and _broadcasts_by_a_number(node):
        return False
    attributes = ((getattr(node.op, name), wanted) for name, wanted in pattern.attributes.items())
    return all(wanted(own) if callable(wanted) else own == wanted for own, wanted in attributes)


def _number(value: Value) -> float | None:
    array = value.constant
    is_number = array is not None and array.size == 1 and array.dtype in NUMBERS
    return array.item() if array is not None and is_number else None


def _fit_number(pattern: Number, number: float, dtype: DType, found: Match) -> Iterator[Match]:
    wanted = found._numbers.get(pattern, pattern.value)
    rounding = 2 * float(ml_dtypes.finfo(dtype).eps) if dtype in FLOATS else 0.0
    if wanted is None or math.isclose(number, wanted, rel_tol=max(rounding, pattern.tolerance)):
        yield Match(found.nodes, found._values, {**found._numbers, pattern: number})


def _covering(found: Match, nodes: Sequence[Node]) -> Match:
    return Match(found.nodes.union(nodes), found._values, found._numbers) if nodes else found
