"""The flat plan: kernels that read and write numbered slots."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from attrs import frozen

from ir.errors import Error, EvaluationError
from ir.graph import Graph, Node, Value
from ir.kernels import Kernel
from ir.ops.base import Input

Observer: TypeAlias = Callable[[Value, Any], object]


@frozen
class Step:
    kernel: Kernel
    operands: tuple[int, ...]
    results: tuple[int, ...]
    frees: tuple[int, ...]
    place: str
    values: tuple[Value, ...]


class Plan:
    """Holds no reference to its graph, and no state of a run, so threads can share it."""

    def __init__(self, graph: Graph, kernel_for: Callable[[Node], Kernel]) -> None:
        values = [value for node in graph.nodes for value in node.outputs]
        slot = {value: index for index, value in enumerate(values)}
        self._initial = [value.constant for value in values]
        self._inputs = [slot[value] for value in graph.inputs.values()]
        self._outputs = [slot[value] for value in graph.outputs.values()]
        self._sources = [(v, slot[v]) for v in values if _is_source(v.producer)]
        needed_later = set(self._outputs)
        self._steps: list[Step] = []
        for node in reversed(graph.nodes):
            if not _is_source(node):
                operands = tuple(slot[value] for value in node.inputs)
                results = tuple(slot[value] for value in node.outputs)
                frees = tuple({*operands, *results} - needed_later)
                needed_later.update(operands)
                step = Step(kernel_for(node), operands, results, frees, node.place, node.outputs)
                self._steps.append(step)
        self._steps.reverse()

    def __call__(self, arguments: Sequence[Any], observe: Observer | None = None) -> list[Any]:
        slots: list[Any] = list(self._initial)
        for index, argument in zip(self._inputs, arguments, strict=True):
            slots[index] = argument
        if observe:
            for value, index in self._sources:
                observe(value, slots[index])
        for step in self._steps:
            _perform(step, slots)
            if observe:
                for value, index in zip(step.values, step.results, strict=True):
                    observe(value, slots[index])
            for index in step.frees:
                slots[index] = None
        return [slots[index] for index in self._outputs]


def _perform(step: Step, slots: list[Any]) -> None:
    try:
        results = step.kernel(*[slots[index] for index in step.operands])
    except Error as error:
        located = error.message.startswith(step.place)
        message = error.message if located else f"{step.place}: {error.message}"
        raise EvaluationError(message, error.hint) from error
    except (ArithmeticError, LookupError, MemoryError, NotImplementedError, ValueError) as error:
        raise EvaluationError(f"{step.place}: {error}") from error
    for index, result in zip(step.results, results, strict=True):
        slots[index] = result


def _is_source(node: Node) -> bool:
    return isinstance(node.op, Input) or any(v.constant is not None for v in node.outputs)
