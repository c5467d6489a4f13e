"""Working on tensors whose rank depends on the run, once for each rank that they may have.

A rank for which the work is ill-typed is ruled out by a demand on the sizes. If several are left,
the work is emitted in a branch for each, and its results have cases of their own. So the branches
never outlast one piece of work, and a chain of them costs the sum of its links.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from attrs import evolve

from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import BOOL, INT32, INT64
from ir.core.emitter import Emitter
from ir.core.errors import OversizedError, TypingError, UnknownRankError
from ir.core.graph import Value
from ir.core.types import VARYING, RankCase, TensorType, Type, map_sizes
from ir.ops.control.branching import If, branch
from ir.ops.control.failing import always_fails
from ir.ops.joining import cases_of, either, join
from ir.ops.sizes import ShapeOf, Sizes

Work: TypeAlias = Callable[[Emitter, Sequence[Value]], Sequence[Value]]

_MOST_COMBINATIONS = 8
"""Once an op has more branches, its other operands keep their unknown rank."""
_LONGEST_SHAPE = 64


def has_cases(value: Value) -> bool:
    """Whether it is a tensor of one of a few ranks, or the shape of one."""
    if not isinstance(value.type, TensorType):
        return False
    return bool(value.type.cases) or (isinstance(value.producer.op, If) and bool(_cases(value)))


def for_each_rank(
    b: Emitter, operands: Sequence[Value], work: Work, combinations: int = 1
) -> Sequence[Value]:
    """The results of ``work(builder, operands)``, which sees the operands at one rank each."""
    if (x := _next_to_split(operands, combinations)) is None:
        return work(b, operands)
    cases = _open_cases(b, x)
    combinations *= len(cases)

    def work_in(inner: Emitter, case: RankCase) -> Sequence[Value]:
        return for_each_rank(inner, _in_case(inner, operands, x, case), work, combinations)

    if len(cases) == 1:
        return work_in(b, cases[0])
    viable = _viable(b, operands, x, cases, work, combinations)
    if len(viable) <= 1:
        case = next(iter(viable or cases))
        for condition in dims.conjuncts(case.truth):
            b.require(condition, f"{_subject(x)} must be {len(case.shape)}")
        return work_in(b, case)
    for case in cases:
        if case not in viable:
            b.require(dims.negation(case.holds), f"{_subject(x)} cannot be {len(case.shape)}")

    types = _merged(viable)
    if all(type.shape is None for type in types) and _needs_no_rank(b, operands, work):
        results = work(b, operands)
    else:
        results = switch(b, list(viable), work_in)
    for result, type in zip(results, types, strict=True):
        if cases_of(type) and result.type.shape is None and result not in operands:
            result.type = _visible(b, TensorType(type.dtype, None, cases_of(type)))
    return results


def switch(
    b: Emitter, cases: Sequence[RankCase], work: Callable[[Emitter, RankCase], Sequence[Value]]
) -> Sequence[Value]:
    """The results of ``work`` for the one case that holds. Halving keeps the nesting shallow."""
    if len(cases) == 1:
        return work(b, cases[0])
    halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    in_first = dims.condition_of(dims.total(case.truth for case in halves[0]))
    condition = b.from_sizes([dims.indicator(in_first)], (), BOOL)
    return branch(b, condition, *(partial(switch, cases=half, work=work) for half in halves))


def _subject(x: Value) -> str:
    return f"the {'rank' if x.type.shape is None else 'length'} of {x.name or 'an operand'!r}"


def _cases(value: Value) -> tuple[RankCase, ...]:
    type = value.tensor
    if type.shape is None:
        return type.cases
    is_shape = len(type.shape) == 1 and type.dtype in (INT64, INT32) and not type.static_shape
    return _with_shape(value).cases if is_shape else ()


def _with_shape(vector: Value) -> TensorType:
    """The type of a tensor that has the vector as its shape."""
    node, length = vector.producer, vector.tensor.static_size
    if length is not None and length <= _LONGEST_SHAPE:
        return TensorType(INT64, _stated(vector) or [VARYING] * length)
    if not isinstance(node.op, If):
        return TensorType(INT64, None)
    position = node.outputs.index(vector)
    graphs = [g for g in node.op.subgraphs if not always_fails(g)] or node.op.subgraphs
    arms = [_with_shape(list(graph.outputs.values())[position]) for graph in graphs]
    holds = dims.condition_of((_stated(node.inputs[0]) or [VARYING])[0])
    joined = join(arms[0], arms[-1], "a shape", partial(dims.where, holds))
    assert isinstance(joined, TensorType)
    return joined


def _stated(value: Value) -> Sequence[Size] | None:
    if value.constant is not None:
        return [int(number) for number in value.constant.ravel()]
    return value.producer.op.formulas if isinstance(value.producer.op, Sizes) else None


def _visible(b: Emitter, type: Type) -> Type:
    def visible(size: Size) -> Size:
        size = b.simplify(size)
        return size if b.knows(size) and not dims.is_unwieldy(size) else VARYING

    return map_sizes(type, visible)


def _open_cases(b: Emitter, x: Value) -> list[RankCase]:
    """Those that may hold here. Where no formula tells them apart, the rank itself does."""
    type = _visible(b, TensorType(x.dtype, None, _cases(x)))
    assert isinstance(type, TensorType)
    cases = list(type.cases)
    if any(case.truth == VARYING for case in cases):
        (rank,) = x.type.shape or b.shape_of(x).shape
        cases = [
            evolve(case, truth=dims.indicator(dims.equal(rank, len(case.shape))))
            for case in cases
            if case.truth != 0
        ]
    answers = {case: b.decide(case.holds) for case in cases}
    sure = [case for case in cases if answers[case]]
    return sure[:1] or [case for case in cases if answers[case] is None] or cases[:1]


def _narrowed(b: Emitter, x: Value, case: RankCase) -> Value:
    sizes: Sequence[Size] = case.shape
    if x.type.shape is not None:
        known = VARYING not in sizes
        return b.from_sizes(sizes, (len(sizes),), x.dtype) if known else b.reshape(x, [len(sizes)])
    if VARYING in sizes:
        found = b.sizes(b.reshape(b.shape_of(x), [len(sizes)]))
        sizes = [read if size == VARYING else size for size, read in zip(sizes, found, strict=True)]
    return b.reshape(x, sizes)


def _next_to_split(operands: Sequence[Value], combinations: int) -> Value | None:
    return next(filter(has_cases, operands), None) if combinations <= _MOST_COMBINATIONS else None


def _in_case(b: Emitter, operands: Sequence[Value], x: Value, case: RankCase) -> list[Value]:
    ranked = _narrowed(b, x, case)
    return [ranked if operand is x else operand for operand in operands]


def _viable(
    b: Emitter,
    operands: Sequence[Value],
    x: Value,
    cases: Sequence[RankCase],
    work: Work,
    combinations: int,
) -> dict[RankCase, Sequence[Type]]:
    """The types of the results in each case of ``x`` that can succeed. Nothing is emitted."""
    found: dict[RankCase, Sequence[Type]] = {}
    for case in cases:
        inner = b.nested("trial", given=case.holds)
        ranked = _in_case(inner, operands, x, case)
        if (other := _next_to_split(ranked, combinations)) is not None:
            more = _open_cases(inner, other)
            if viable := _viable(inner, ranked, other, more, work, combinations * len(more)):
                found[case] = _merged(viable)
            continue
        try:
            results = work(inner, ranked)
        except (UnknownRankError, OversizedError):
            raise
        except TypingError:
            continue
        if not always_fails(inner.close(results).graph):
            found[case] = [result.type for result in results]
    return found


def _merged(viable: Mapping[RankCase, Sequence[Type]]) -> list[Type]:
    truths = [case.truth for case in viable]
    columns = zip(*viable.values(), strict=True)
    return [either(list(zip(truths, types, strict=True))) for types in columns]


def _needs_no_rank(b: Emitter, operands: Sequence[Value], work: Work) -> bool:
    """Elementwise work is the same at every rank, and so needs no branches."""
    if any(x.type.shape is not None for x in filter(has_cases, operands)):
        return False
    inner = b.nested("trial")
    try:
        graph = inner.close(work(inner, operands)).graph
    except TypingError:
        return False
    return not always_fails(graph) and not any(isinstance(n.op, ShapeOf) for n in graph.nodes)
