"""Running two graphs side by side, and keeping track of what that leaves untried."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from attrs import define, field

import ir
from frontend.cli.diffing.tracing import Departure, difference_of, fed, trace
from frontend.cli.verification.resizing import Values
from frontend.cli.verification.trials import Trial
from frontend.cli.verifying import random_outputs
from ir.core import dtypes
from ir.core.kernels import Kernel
from ir.ops.control.failing import always_fails
from ir.runtime.interpreter import run_intercepted


@define
class Results:
    """``departure`` is the first found, and ``failure`` a run that only one of the graphs fails."""

    first: ir.Graph
    second: ir.Graph
    tolerance: float | None
    agreeing: list[Trial] = field(factory=list)
    largest_error: float = 0.0
    departure: Departure | None = None
    failure: str | None = None
    last: Trial | None = None
    shared_failures: dict[str, str] = field(factory=dict)
    _entered: set[ir.Graph] = field(factory=set)
    _telling: set[str] = field(factory=set)
    _drawn: set[str] = field(factory=set)

    @property
    def outputs(self) -> list[str]:
        return [name for name in self.first.outputs if name in self.second.outputs]

    @property
    def differ(self) -> bool:
        return bool(self.departure or self.failure)

    def add(self, trial: Trial) -> None:
        self.last = trial
        a, b = (self._run(graph, trial.feeds) for graph in (self.first, self.second))
        if isinstance(a, ir.Error) and isinstance(b, ir.Error):
            self.shared_failures[trial.at()] = a.message
        elif isinstance(a, ir.Error):
            self.failure = f"only A fails: {a.message}"
        elif isinstance(b, ir.Error):
            self.failure = f"only B fails: {b.message}"
        else:
            self._compare(trial, a, b)

    def _run(self, graph: ir.Graph, feeds: Values) -> Values | ir.Error:
        def note(node: ir.Node, kernel: Kernel, operands: Sequence[Any]) -> Sequence[Any]:
            self._entered.update(_entered(node.op, operands))
            return kernel(*operands)

        try:
            return run_intercepted(graph, fed(graph, feeds), note)
        except ir.EvaluationError as error:
            return error

    def _compare(self, trial: Trial, expected: Values, found: Values) -> None:
        for name in self.outputs:
            value = self.first.outputs[name]
            difference = difference_of(value, expected[name], found[name], self.tolerance)
            if not difference.departs:
                self.largest_error = max(self.largest_error, difference.error)
                if _has_numbers(expected[name]):
                    self._telling.add(name)
            elif all(name in random_outputs(graph) for graph in (self.first, self.second)):
                self._drawn.add(name)
            else:
                self.departure = trace(
                    self.first, self.second, trial.feeds, name, difference, self.tolerance
                )
                return
        self.agreeing.append(trial)

    def gaps(self) -> Iterator[str]:
        """What other feeds could still reach."""
        if not self.agreeing:
            yield "the results, since no run succeeded"
            return
        for name in self.outputs:
            if name in self._drawn:
                yield f"output {name!r} depends on random draws"
            elif name not in self._telling and 0 not in (self.first.outputs[name].type.shape or ()):
                yield f"output {name!r} was empty or NaN on every input"
        for label, graph in (("A", self.first), ("B", self.second)):
            for node in graph.walk():
                if not all(x in self._entered or always_fails(x) for x in node.op.subgraphs):
                    yield f"no input reached a subgraph of {node.place} in {label}"

    def unequal_tables(self) -> Iterator[str]:
        """The feeds look up only a few rows of an embedding."""
        first, second = _tables(self.first), _tables(self.second)
        for name, table in first.items():
            if name in second and table.type.shape == second[name].type.shape:
                arrays = table.constant, second[name].constant
                if (difference := difference_of(table, *arrays, self.tolerance)).departs:
                    yield f"table {name!r} differs in other rows: {difference.detail}"


def _entered(op: ir.Op, operands: Sequence[Any]) -> Sequence[ir.Graph]:
    """The subgraphs that run, on these operands."""
    match op:
        case ir.ops.If():
            return [op.then if operands[0] else op.otherwise]
        case ir.ops.Scan():
            return [op.body] if len(operands[op.states]) else []
        case ir.ops.While():
            condition, limit = op.parts(operands)[1]
            return [op.body] if condition and limit > 0 else []
    return []


def _tables(graph: ir.Graph) -> dict[str, ir.Value]:
    lookups = (n for n in graph.walk() if isinstance(n.op, ir.ops.Take | ir.ops.Gather))
    tables = (node.inputs[0] for node in lookups)
    return {x.name: x for x in tables if x.name and x.constant is not None}


def _has_numbers(result: Any) -> bool:
    if not isinstance(result, np.ndarray):
        return True
    return not np.isnan(result).all() if result.dtype in dtypes.FLOATS else bool(result.size)
