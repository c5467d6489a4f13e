"""A run of reshapes and transpositions as one reordering, and its shortest spelling."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple, TypeAlias

from ir import ops
from ir.core import dims
from ir.core.dims import Size
from ir.core.graph import Node
from ir.core.types import Shape


class _Factor(NamedTuple):
    """A part of an axis of the source: ``place`` is that axis, then which half at each split."""

    place: tuple[int, ...]
    size: Size


_Axes: TypeAlias = list[list[_Factor]]


class Shuffle(NamedTuple):
    """Reshape to ``shape``, and transpose by ``order``. What is left to do is a reshape."""

    shape: Shape
    order: tuple[int, ...]

    @property
    def result(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.order)

    def steps(self, source: Shape, target: Shape) -> int:
        if list(self.order) == sorted(self.order):
            return int(source != target)
        return 1 + (self.shape != source) + (self.result != target)


def shuffles(run: Sequence[Node]) -> list[Shuffle]:
    """Ways to spell the run; none if it cuts an axis where no factor of it ends."""
    source, target = run[0].inputs[0].shape, run[-1].outputs[0].shape
    factors = [_Factor((axis,), size) for axis, size in enumerate(source) if size != 1]
    for node in run:
        if isinstance(node.op, ops.Transpose):
            if (axes := _grouped(factors, node.inputs[0].shape)) is None:
                return []
            factors = [factor for axis in node.op.order for factor in axes[axis]]
    if factors == sorted(factors):
        return [Shuffle(source, tuple(range(len(source))))]
    by_source = [list(group) for _, group in groupby(factors, lambda factor: factor.place[0])]
    options = [_shuffle(by_source, source), _shuffle(_grouped(factors, target), target)]
    options.append(_shuffle(_runs(factors)))
    return [_with_units_of(target, option) for option in options if option]


def _grouped(factors: Sequence[_Factor], shape: Shape) -> _Axes | None:
    """The factors of each axis of ``shape``. One that straddles two axes is split."""
    waiting, axes = list(reversed(factors)), list[list[_Factor]]()
    for rest in shape:
        axes.append([])
        while rest != 1:
            if not waiting:
                return None
            place, size = factor = waiting.pop()
            if (left := _quotient(rest, size)) is not None:
                axes[-1].append(factor)
                rest = left
            elif (left := _quotient(size, rest)) is not None:
                axes[-1].append(_Factor((*place, 0), rest))
                waiting.append(_Factor((*place, 1), left))
                rest = 1
            else:
                return None
    return None if waiting else axes


def _quotient(whole: Size, part: Size) -> Size | None:
    if whole == part:
        return 1
    if 0 in (whole, part):
        return None
    quotient = whole // part
    return quotient if quotient * part == whole else None


def _runs(factors: Sequence[_Factor]) -> _Axes:
    """The factors, with those together that are neighbours in the source too."""
    ranks = {factor: rank for rank, factor in enumerate(sorted(factors))}
    numbered = groupby(enumerate(factors), lambda pair: ranks[pair[1]] - pair[0])
    return [[factor for _, factor in group] for _, group in numbered]


def _shuffle(axes: _Axes | None, like: Shape = ()) -> Shuffle | None:
    """The transposition that gives these axes, with as many of size 1 as ``like`` has."""
    if axes is None:
        return None
    full = [axis for axis in axes if axis]
    if [f for axis in sorted(full) for f in axis] != sorted(f for axis in full for f in axis):
        return None
    sizes = iter([dims.product(factor.size for factor in axis) for axis in sorted(full)])
    if len(full) != sum(size != 1 for size in like):
        like = (0,) * len(full)
    places = [place for place, size in enumerate(like) if size != 1]
    shape = tuple(1 if size == 1 else next(sizes) for size in like)
    moved = iter([places[sorted(full).index(axis)] for axis in full])
    return Shuffle(shape, tuple(next(moved) if i in places else i for i in range(len(like))))


def _with_units_of(target: Shape, shuffle: Shuffle) -> Shuffle:
    """The shuffle with its axes of size 1 moved to where ``target`` has them, if it has as many."""
    units = [axis for axis in shuffle.order if shuffle.shape[axis] == 1]
    others = [axis for axis in shuffle.order if shuffle.shape[axis] != 1]
    if len(units) != target.count(1) or len(target) != len(shuffle.order):
        return shuffle
    order = tuple((units if size == 1 else others).pop(0) for size in target)
    return shuffle._replace(order=order)
