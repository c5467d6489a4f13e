"""The part of a backend that is the same in all of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from ir.core import dtypes
from ir.core.dtypes import Array
from ir.core.errors import EvaluationError, MissingOpsError
from ir.core.graph import Graph, Node, Value
from ir.core.kernels import Kernel
from ir.core.op import Input
from ir.ops.structural import STRUCTURAL
from ir.passes.legalize import decompose
from ir.runtime.executor import calling
from ir.runtime.executor.memory import Memory, Reader, blaming, each_tensor
from ir.runtime.executor.structure import Structure, Subroutine, borrowed_kernels
from ir.runtime.feeds import admit
from ir.runtime.plan.steps import Plan


class Executor:
    """A graph, made ready to run on a backend. Call it as ``ir.run``, with feeds by name.

    ``kernels`` maps op names to functions ``kernel(*operands, **attributes)``. A composite that it
    lacks is decomposed, and ``MissingOpsError`` lists the primitives that it lacks. Control flow,
    containers, ``sizes``, ``shape`` and ``check`` need no kernel.

    ``upload`` makes a tensor, which must have a ``shape``, from a NumPy array, and ``download``
    does the reverse. Unless ``widen`` is False, arithmetic on floats narrower than 32 bits is
    wrapped in casts, so that its kernels see float32.
    """

    def __init__(
        self,
        graph: Graph,
        kernels: Mapping[str, Callable[..., Any]],
        *,
        upload: Callable[[Array], Any],
        download: Callable[[Any], Array],
        widen: bool = True,
    ) -> None:
        if unused := sorted(kernels.keys() & {op.name for op in STRUCTURAL}):
            raise ValueError(f"the executor runs {unused} itself; leave them out of the kernels")
        self.graph = decompose(graph, keep=kernels.keys())
        self._kernels, self._widen = kernels, widen
        needed = {name for node in self.graph.walk() for name in self._kernels_for(node)}
        if missing := needed - kernels.keys():
            raise MissingOpsError(missing)
        self._memory = Memory(upload, download)
        self._structure = Structure(kernels, self._memory)
        self._defaults = {
            name: self._uploaded(name, default)
            for name, value in self.graph.inputs.items()
            if (default := cast(Input, value.producer.op).default) is not None
        }
        self._run = self._subroutine(self.graph, self._memory.to_host)

    def __call__(self, feeds: Mapping[str, Any] | None = None) -> dict[str, Any]:
        feeds = {} if feeds is None else feeds
        admitted, _ = admit(self.graph, feeds)
        arguments = [
            self._defaults[name]
            if name in self._defaults and name not in feeds
            else self._uploaded(name, feed)
            for name, feed in zip(self.graph.inputs, admitted, strict=True)
        ]
        results = zip(self.graph.outputs.items(), self._run(arguments), strict=True)
        return {
            name: each_tensor(partial(_handed_out, name, value), value.type, result)
            for (name, value), result in results
        }

    def _kernels_for(self, node: Node) -> set[str]:
        if isinstance(node.op, STRUCTURAL):
            return borrowed_kernels(node.op)
        casts = self._widen and calling.needs_widening(node)
        return {node.op.name, "cast"} if casts else {node.op.name}

    def _uploaded(self, name: str, feed: Any) -> Any:
        with blaming(f"uploading input {name!r}"):
            return each_tensor(self._memory.upload, self.graph.inputs[name].type, feed)

    def _subroutine(
        self, graph: Graph, reader: Callable[[Value], Reader] | None = None
    ) -> Subroutine:
        plan = Plan(graph, self._step)
        with blaming("uploading a constant result"):
            readers = list(map(reader or self._memory.to_backend, graph.outputs.values()))

        def run(arguments: Sequence[Any]) -> list[Any]:
            results = plan(arguments)
            with blaming("moving a result"):
                return [read(x) for read, x in zip(readers, results, strict=True)]

        return run

    def _step(self, node: Node) -> Kernel:
        op, memory = node.op, self._memory
        with blaming(f"{node.place}: uploading a constant"):
            if isinstance(op, STRUCTURAL):
                readers = self._structure.readers(node)
                kernel = self._structure.kernel(node, self._subroutine)
            else:
                readers = [
                    (memory.to_ints if position in op.size_operands else memory.to_backend)(value)
                    for position, value in enumerate(node.inputs)
                ]
                kernel = calling.bind(node, self._kernels, self._widen)

        def step(*operands: Any) -> Sequence[Any]:
            with blaming(op.name):
                return kernel(*[read(x) for read, x in zip(readers, operands, strict=True)])

        return step


def _handed_out(name: str, value: Value, array: Array) -> Array:
    """A copy, since a download may share memory with a feed or a constant."""
    if array.dtype != value.dtype:
        found, expected = dtypes.spell(array.dtype), dtypes.spell(value.dtype)
        raise EvaluationError(
            f"output {name!r} is {found}, not {expected}: a kernel has changed the dtype"
        )
    return np.array(array, order="C")
