"""Computing what depends on weights alone once, on the first run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ir.core.graph import Node, Value
from ir.core.op import read_only
from ir.core.types import TensorType
from ir.ops.layout import Broadcast, Transpose
from ir.runtime.plan import Observer, Plan, Program, Run, Timer

KEPT_BYTES = 1 << 30
"""How much a plan may derive from its weights and keep. The rest is derived on every run."""


class Hoisting:
    """Is shown nodes in run order. With ``views``, transposes and broadcasts take no memory."""

    def __init__(self, nodes: Iterable[Node] = (), *, views: bool) -> None:
        self._views, self._room = views, KEPT_BYTES
        self._held: dict[Value, int] = {}
        for node in nodes:
            self.consider(node)

    def is_fixed(self, value: Value) -> bool:
        """Whether the value is a constant, or is made from constants once."""
        return value in self._held or value.constant is not None

    def consider(self, node: Node) -> None:
        cost = self._cost(node) if all(map(self.is_fixed, node.inputs)) else None
        if cost is not None and cost <= self._room:
            # A step on the way to a weight is dropped once its only reader has run.
            done = {v for v in node.inputs if v in self._held and len(v.users) + v.is_output == 1}
            freed = sum(self._held[value] for value in done)
            self._held.update(dict.fromkeys(done, 0))
            held = self._held[node.outputs[0]] = cost or freed  # a view holds its operand
            self._room += freed - held

    def split(self, program: Program) -> tuple[Program, Program]:
        """What runs once, and what runs every time. The first's outputs are further inputs."""
        nodes, inputs, outputs = program
        once = {node: None for node in nodes if node.outputs and node.outputs[0] in self._held}
        main = [node for node in nodes if node not in once]
        read = dict.fromkeys([*(value for node in main for value in node.inputs), *outputs])
        kept = [value for value in read if value in self._held]
        return Program([*once], [], kept), Program(main, [*inputs, *kept], outputs)

    def _cost(self, node: Node) -> int | None:
        """In bytes. As in folding, a big tensor is never made from a small one."""
        op = node.op
        if not node.inputs or len(node.outputs) != 1 or not op.pure or op.guards or op.subgraphs:
            return None
        result = node.outputs[0]
        size = result.type.static_size if isinstance(result.type, TensorType) else None
        if size is None:
            return None
        if isinstance(op, Transpose | Broadcast):
            return 0 if self._views else size * result.dtype.itemsize
        if size > sum(map(_stored_size, node.inputs)) and not op.expands:
            return None
        return size * result.dtype.itemsize


def _stored_size(value: Value) -> int:
    """A view takes no more memory than what it is a view of."""
    while isinstance(value.producer.op, Transpose | Broadcast):
        value = value.producer.inputs[0]
    return value.tensor.static_size or 0


class Staged:
    """A plan whose last arguments are the results of ``setup``."""

    def __init__(self, setup: Plan, main: Plan) -> None:
        self._setup, self._main = setup, main
        self._kept: list[Any] | None = None

    def __call__(
        self,
        run: Run,
        arguments: Sequence[Any],
        observe: Observer | None = None,
        timer: Timer | None = None,
    ) -> list[Any]:
        # Threads that race here do the same work twice. A lock could be held across a fork.
        if self._kept is None:
            made = self._setup(run, ())
            self._kept = [read_only(x) if type(x) is np.ndarray else x for x in made]
        return self._main(run, [*arguments, *self._kept], observe, timer)
