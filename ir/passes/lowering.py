"""A builder that spells each op that a target lacks in ops that it has."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, TypeAlias, cast

from attrs import define, field

from ir.building.builder import Builder
from ir.building.stand_ins import StandInBuilder
from ir.core import dims
from ir.core.dtypes import NARROW_FLOATS, DType
from ir.core.emitter import Emitter
from ir.core.errors import OversizedError, TransformError, UnknownRankError
from ir.core.graph import Node, Value
from ir.core.op import Composite, Op, as_tuple, exact
from ir.core.types import Type
from ir.ops import Reshape, Sizes
from ir.passes.counterparts import as_values, require_types
from ir.passes.ranks import on_fewer_axes
from ir.passes.target import Target

Spelling: TypeAlias = Callable[..., Any]
"""``(op, b, *operands) -> results``, or None where it does not apply."""

_DEEPEST = 32


class _DeadEndError(Exception):
    """The fallback that is being tried needs an op that the target cannot have."""


@define
class Search:
    """What the builders of a graph and of its subgraphs share."""

    target: Target
    preferred: Mapping[type[Op], Sequence[Spelling]] = field(factory=dict)
    """Spellings that a caller knows, which are tried before an op's own."""
    whole: bool = False
    """Whether a composite stays, unless all of its decomposition has a way to the target."""
    trying: set[Hashable] = field(factory=set)
    """The fallbacks under way. None is tried within itself, so they may refer to each other."""
    forms: dict[type[Op], Sequence[Spelling]] = field(factory=dict)
    """For an op that is being put in another form, the steps that are still to come."""
    depth: int = 0


class Lowering(StandInBuilder):
    """An op with no way to the target stays. What a dead end emitted goes as dead code."""

    def __init__(
        self,
        name: str,
        parent: Lowering | None = None,
        stand_ins: Mapping[DType, DType] | None = None,
        search: Search | None = None,
    ) -> None:
        super().__init__(name, parent, stand_ins)
        self._search: Search = parent._search if parent else cast(Search, search)

    def _append(
        self, op: Op, operands: Sequence[Value], types: Sequence[Type]
    ) -> tuple[Value, ...]:
        node = Node(op, operands, types, self.origin)
        target = self._search.target
        # With too many axes, these are dead once their users have been spelled on fewer.
        if not (target.has_op(node) if isinstance(op, Reshape | Sizes) else target.accepts(node)):
            for fallback in self._fallbacks(node):
                if (results := self._attempt(fallback, node)) is not None:
                    return results
            if isinstance(op, Composite) and type(op) not in self._search.forms:
                if self._search.trying or not self._search.whole:
                    return self._decomposed(op, node)
                if (results := self._attempt(type(op).decompose, node)) is not None:
                    return results
            if self._search.trying and not op.subgraphs:
                raise _DeadEndError
        return super()._append(op, operands, types)

    def _fallbacks(self, node: Node) -> Iterator[Spelling]:
        if self._search.target.ranks_lacked(node):
            yield from on_fewer_axes(node.op)
        if (steps := self._search.forms.get(type(node.op))) is not None:
            yield from [_in_steps(steps)] if steps else []
            return
        yield from self._search.preferred.get(type(node.op), ())
        is_narrow = any(value.dtype in NARROW_FLOATS for value in node.inputs)
        if node.op.widens and is_narrow and node.op.name in self._search.target.ops:
            yield _in_float32
        forms = node.op.forms if node.op.name in self._search.target.ops else ()
        for count in range(len(forms)):
            yield from map(_in_steps, combinations(forms, count + 1))
        yield from node.op.fallbacks

    def _attempt(self, fallback: Spelling, node: Node) -> tuple[Value, ...] | None:
        trying = self._search.trying
        key = fallback, type(node.op), *(value.dtype for value in node.inputs[:2])
        if key in trying:
            return None
        trying.add(key)
        try:
            return lower_with(self, fallback, node.op, node.inputs, [v.type for v in node.outputs])
        except (_DeadEndError, NotImplementedError, OversizedError, UnknownRankError):
            return None
        finally:
            trying.remove(key)

    def _decomposed(self, op: Composite, node: Node) -> tuple[Value, ...]:
        if self._search.depth > _DEEPEST and not op.is_built_in():
            raise TransformError(f"{node.place}: the decomposition of {op.name!r} never ends")
        self._search.depth += 1
        try:
            return expand(self, op, node.inputs, [value.type for value in node.outputs])
        finally:
            self._search.depth -= 1


def _in_steps(steps: Sequence[Spelling]) -> Spelling:
    """The first of some forms, within which the op may take only the next."""

    def spelling(op: Op, b: Lowering, *operands: Value) -> Any:
        outer = b._search.forms
        b._search.forms = outer | {type(op): steps[1:]}
        try:
            return steps[0](op, b, *operands)
        finally:
            b._search.forms = outer

    return exact(spelling) if getattr(steps[0], "is_exact", False) else spelling


def _in_float32(op: Op, b: Emitter, *operands: Value) -> tuple[Value, ...]:
    return b.apply(op, *operands)


def expand(
    b: Builder, op: Composite, operands: Sequence[Value], types: Sequence[Type] | None = None
) -> tuple[Value, ...]:
    """One level of decomposition."""
    if type(op).decompose is Composite.decompose:
        raise TransformError(f"the composite {op.name!r} has no decomposition")
    types = types or as_tuple(op.infer(b, *operands))
    results = lower_with(b, type(op).decompose, op, operands, types)
    if results is None:
        raise TransformError("{}: {} gives a NoneType, not an ir.Value".format(*_blame(b, op)))
    return results


def lower_with(
    b: Builder, spelling: Spelling, op: Op, operands: Sequence[Value], types: Sequence[Type]
) -> tuple[Value, ...] | None:
    """Narrow floats are cast at the edges, as a kernel's are."""
    widens = op.widens and not getattr(spelling, "is_exact", False)
    returned = spelling(op, b, *(map(b.widen, operands) if widens else operands))
    if returned is None:
        return None
    place, source = _blame(b, op)
    results = as_values(b, returned, place, source)
    if widens and len(results) == len(types):
        results = [b.cast(value, type.dtype) for value, type in zip(results, types, strict=True)]
    if not op.is_built_in():  # in a branch that can never run, their shapes need not agree
        sizes = (size for value in operands for size in value.type.shape or ())
        require_types(b, types, results, dims.variables_in(sizes), place, source)
    return tuple(results)


def _blame(b: Builder, op: Op) -> tuple[str, str]:
    return str(b.origin or f"op {op.name!r}"), f"the decomposition of {op.name!r}"
