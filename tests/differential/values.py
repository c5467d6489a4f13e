"""Nodes, and values that know what they are in each run."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from attrs import Factory, define

RUNS = range(3)
"""A graph is fed three times. A size is a number if it is fixed, or else a number for each run."""


def in_run(size, run):
    return size if isinstance(size, int) else size[run]


def size_of(numbers):
    numbers = tuple(map(int, numbers))
    return numbers if len(set(numbers)) > 1 else numbers[0]


class RejectedError(Exception):
    """What was drawn cannot be compared. Something else is drawn in its place."""


class Tolerance(NamedTuple):
    absolute: float = 0.0
    relative: float = 0.0


EXACT = Tolerance()


@define(eq=False, slots=False)
class Value:
    """An input, a constant or a result. A sequence has a list of arrays for each run."""

    name: str
    dtype: np.dtype
    arrays: list
    node: "Node | None" = None
    is_constant: bool = False
    tolerance: Tolerance = EXACT

    @property
    def is_sequence(self):
        return isinstance(self.arrays[0], list)

    @property
    def is_float(self):
        return self.dtype.kind == "f"

    @property
    def rank(self):
        return self.arrays[0].ndim

    @cached_property
    def shape(self):
        """None for a sequence, or if the runs differ in rank."""
        if self.is_sequence or any(x.ndim != self.rank for x in self.arrays):
            return None
        return tuple(map(size_of, zip(*(x.shape for x in self.arrays), strict=True)))

    @cached_property
    def elements(self):
        """Those of all runs, as doubles."""
        arrays = [x for run in self.arrays for x in run] if self.is_sequence else self.arrays
        return np.concatenate([[], *arrays], axis=None, dtype=float)

    @cached_property
    def magnitude(self):
        """Of the greatest finite element."""
        return float(abs(self.elements[np.isfinite(self.elements)]).max(initial=0))

    @property
    def error(self):
        """How far a right implementation may be from any element."""
        absolute, relative = self.tolerance
        return absolute + (relative and relative * self.magnitude)


@define(eq=False)
class Node:
    """An omitted operand is None. Subgraphs read ``captured`` as ``c0``, ``c1`` and so on."""

    operator: str
    opset: int
    operands: list
    attributes: dict
    captured: tuple = ()
    results: list = Factory(list)
    readings: dict = Factory(dict)
    """For each run in which we depart from onnxruntime here, the reading that says so."""

    @property
    def reads(self):
        return [x for x in (*self.operands, *self.captured) if x is not None]

    def arrays(self, run):
        return [x and x.arrays[run] for x in self.operands]
