"""Counting axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ir.core.errors import TypingError


def normalize_axis(axis: int, rank: int) -> int:
    """Count a negative axis from the end."""
    if not -rank <= axis < rank:
        raise TypingError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def normalize_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    given = list(axes)
    normal = tuple(normalize_axis(axis, rank) for axis in given)
    if len(set(normal)) != len(normal):
        raise TypingError(f"axes {given} name the same axis twice")
    return normal


def check_axes(axes: Sequence[int], rank: int) -> None:
    """In the IR, axes are distinct and count from the front."""
    if normalize_axes(axes, rank) != tuple(axes):
        raise TypingError(f"axes {list(axes)} must not be negative")
