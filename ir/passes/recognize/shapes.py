"""Broadcasting, as the families need to see it."""

from __future__ import annotations

from collections.abc import Iterator

from ir.building.builder import Builder
from ir.core import dims
from ir.core.graph import Value
from ir.core.types import Shape
from ir.ops.rules import with_rank


def broadcasts_to(b: Builder, shape: Shape, full: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(full), strict=False)
    fit = (b.decide(dims.equal(dims.broadcast(*pair), pair[1])) for pair in pairs)
    return len(shape) <= len(full) and all(fit)


def relaid(b: Builder, x: Value, source: Shape, target: Shape) -> Value:
    """What broadcasts to ``target`` as ``x`` does to ``source``, which is ``target`` reshaped."""
    if b.same_shape(source, target) or not x.rank:
        return x
    sizes = with_rank(x.shape, len(source))
    spread: list[dims.Size] = []
    shape: list[dims.Size] = []
    for old, new in _matching_runs(b, source, target):
        varies = any(size != 1 for size in sizes[old])
        spread += source[old] if varies else sizes[old]
        shape += target[new] if varies else [1] * len(target[new])
    return b.reshape(b.broadcast(b.reshape(x, sizes), spread), shape)


def _matching_runs(b: Builder, one: Shape, other: Shape) -> Iterator[tuple[slice, slice]]:
    """The shortest runs of axes that hold the same elements in both shapes."""
    start, other_start = 0, 0
    for end in range(1, len(one)):
        for other_end in range(other_start + 1, len(other)):
            counts = dims.product(one[start:end]), dims.product(other[other_start:other_end])
            if b.decide(dims.equal(*counts)):
                yield slice(start, end), slice(other_start, other_end)
                start, other_start = end, other_end
                break
    yield slice(start, None), slice(other_start, None)
