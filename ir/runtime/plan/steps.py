"""The flat plan: kernels that read and write numbered slots."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import perf_counter
from typing import Any, ClassVar, NamedTuple, TypeAlias

from ir.core.errors import Error, EvaluationError
from ir.core.graph import Graph, Node, Value
from ir.core.kernels import Kernel
from ir.core.op import Constant, Input, Op

Observer: TypeAlias = Callable[[Value, Any], object]
Timer: TypeAlias = Callable[[Node, float], object]


class Fused(Op):
    """An op that only plans hold. Its result is a new array, which shares no memory."""

    keeps_layout: ClassVar[bool] = False
    """Whether the result's axes lie in memory in the same order as the first operand's."""


class Program(NamedTuple):
    """Nodes in run order. Unlike a graph's, they may hold fused ops."""

    nodes: Sequence[Node]
    inputs: Sequence[Value]
    outputs: Sequence[Value]

    @staticmethod
    def of(graph: Graph) -> Program:
        return Program(graph.nodes, [*graph.inputs.values()], [*graph.outputs.values()])


class Step(NamedTuple):
    kernel: Kernel
    operands: tuple[int, ...]
    results: tuple[int, ...]
    frees: tuple[int, ...]
    node: Node


class Plan:
    """Holds no reference to its graph, and no state of a run, so threads can share it."""

    def __init__(self, source: Graph | Program, kernel_for: Callable[[Node], Kernel]) -> None:
        nodes, inputs, outputs = Program.of(source) if isinstance(source, Graph) else source
        values = dict.fromkeys([*(value for node in nodes for value in node.outputs), *inputs])
        slot = {value: index for index, value in enumerate(values)}
        self._initial = [value.constant for value in values]
        self._inputs = [slot[value] for value in inputs]
        self._outputs = [slot[value] for value in outputs]
        self._sources = {v: slot[v] for v in values if is_source(v.producer)}
        self._steps = _steps(nodes, slot, set(self._outputs), kernel_for)

    def __call__(
        self, arguments: Sequence[Any], observe: Observer | None = None, timer: Timer | None = None
    ) -> list[Any]:
        slots: list[Any] = list(self._initial)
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


def _steps(
    nodes: Sequence[Node],
    slot: Mapping[Value, int],
    needed_later: set[int],
    kernel_for: Callable[[Node], Kernel],
) -> list[Step]:
    steps = []
    for node in reversed(nodes):
        if not is_source(node):
            operands = tuple(slot[value] for value in node.inputs)
            results = tuple(slot[value] for value in node.outputs)
            frees = tuple({*operands, *results} - needed_later)
            needed_later.update(operands)
            steps.append(Step(kernel_for(node), operands, results, frees, node))
    return steps[::-1]


def _perform(step: Step, slots: list[Any]) -> None:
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


def _perform_timed(timer: Timer, step: Step, slots: list[Any]) -> None:
    start = perf_counter()
    _perform(step, slots)
    timer(step.node, perf_counter() - start)


def is_source(node: Node) -> bool:
    return isinstance(node.op, (Input, Constant))
