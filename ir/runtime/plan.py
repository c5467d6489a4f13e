"""The flat plan: kernels that read and write numbered slots, each freed after its last use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

from ir.core.errors import Error, EvaluationError
from ir.core.graph import Graph, Node, Value
from ir.core.kernels import Kernel
from ir.core.op import Constant, Input

Observer: TypeAlias = Callable[[Value, Any], object]
Timer: TypeAlias = Callable[[Node, float], object]


class Run(NamedTuple):
    """What a run hands down to its subgraphs. Nothing is global, so a traced run is pure."""

    constants: Mapping[str, Any] = {}
    """A backend's tensors, by name."""
    key: Any = None
    keeps: bool = True
    """Whether what depends on weights alone may be kept for later runs."""
    trips: tuple[Any, ...] = ()
    """Which trip each running loop is on, outermost first."""

    def on_trip(self, trip: Any) -> Run:
        return Run(self.constants, self.key, self.keeps, (*self.trips, trip))


class WithRun(NamedTuple):
    """A kernel that takes the ``Run`` before its operands."""

    kernel: Kernel


class Program(NamedTuple):
    """Nodes in run order. Constants need not be among them."""

    nodes: Sequence[Node]
    inputs: Sequence[Value]
    outputs: Sequence[Value]

    @staticmethod
    def of(graph: Graph) -> Program:
        return Program(graph.nodes, [*graph.inputs.values()], [*graph.outputs.values()])


class _Step(NamedTuple):
    kernel: Kernel
    operands: tuple[int, ...]
    results: tuple[int, ...]
    frees: tuple[int, ...]
    node: Node


class Plan:
    """Holds no reference to its graph, and no state of a run, so threads can share it."""

    def __init__(
        self,
        program: Program,
        kernel_for: Callable[[Node], Kernel | WithRun],
        initial: Callable[[Value], Any] = attrgetter("constant"),
    ) -> None:
        nodes, inputs, outputs = program
        touched = [value for node in nodes for value in (*node.inputs, *node.outputs)]
        values = dict.fromkeys([*touched, *inputs, *outputs])
        slot = {value: index for index, value in enumerate(values, 1)}  # the run is in slot 0
        self._initial = list(map(initial, values))
        self._inputs = [slot[value] for value in inputs]
        self._outputs = [slot[value] for value in outputs]
        self._sources = {v: slot[v] for node in nodes if is_source(node) for v in node.outputs}
        self._steps: list[_Step] = []
        needed_later = {0, *self._outputs}
        for node in reversed(nodes):
            if not is_source(node):
                operands = tuple([slot[value] for value in node.inputs])
                results = tuple([slot[value] for value in node.outputs])
                if isinstance(kernel := kernel_for(node), WithRun):
                    kernel, operands = kernel.kernel, (0, *operands)
                frees = tuple({*operands, *results} - needed_later)
                needed_later.update(operands)
                self._steps.append(_Step(kernel, operands, results, frees, node))
        self._steps.reverse()

    def __call__(
        self,
        run: Run,
        arguments: Sequence[Any],
        observe: Observer | None = None,
        timer: Timer | None = None,
    ) -> list[Any]:
        slots: list[Any] = [run, *self._initial]
        for index, argument in zip(self._inputs, arguments, strict=True):
            slots[index] = argument
        if observe:
            for value, index in self._sources.items():
                observe(value, slots[index])
        perform = _perform if timer is None else partial(_perform_timed, timer)
        for step in self._steps:
            perform(step, slots)
            if observe:
                for value, index in zip(step.node.outputs, step.results, strict=True):
                    observe(value, slots[index])
            for index in step.frees:
                slots[index] = None
        return [slots[index] for index in self._outputs]


def _perform(step: _Step, slots: list[Any]) -> None:
    try:
        results = step.kernel(*[slots[index] for index in step.operands])
    except Error as error:
        place = step.node.place
        message = error.message if error.message.startswith(place) else f"{place}: {error.message}"
        raise EvaluationError(message, error.hint) from error
    except (ArithmeticError, LookupError, MemoryError, NotImplementedError, ValueError) as error:
        raise EvaluationError(f"{step.node.place}: {error}") from error
    for index, result in zip(step.results, results, strict=True):
        slots[index] = result


def _perform_timed(timer: Timer, step: _Step, slots: list[Any]) -> None:
    start = perf_counter()
    _perform(step, slots)
    timer(step.node, perf_counter() - start)


def is_source(node: Node) -> bool:
    return isinstance(node.op, (Input, Constant))
