"""Rewriting a graph's nodes for speed, and setting aside the work that needs only weights."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from ir.core.dtypes import FLOAT32, FLOAT64, Array
from ir.core.graph import Node, Origin, Value
from ir.core.op import Constant, Input, Op
from ir.core.types import TensorType, Type
from ir.ops.layout import Broadcast, Transpose
from ir.runtime.plan.layout import gives_channels_last
from ir.runtime.plan.steps import Program, is_source

Rule: TypeAlias = Callable[["Draft", Node], Value | None]
"""Emits nodes, of which the last makes the same result faster. None leaves the node alone."""

SMALL = 4096
"""Below this many elements the cost of a NumPy call outweighs what a rewrite saves."""

KEPT_BYTES = 1 << 30
"""How much a plan may derive from its weights and keep. The rest is derived on every run."""

BLAS_FLOATS = (FLOAT32, FLOAT64)


def is_small(value: Value) -> bool:
    size = value.tensor.static_size
    return size is not None and size < SMALL


def is_large_float(value: Value) -> bool:
    """Whether it is a tensor of known rank that NumPy computes on directly, and may be large."""
    return value.dtype in BLAS_FLOATS and bool(value.type.shape) and not is_small(value)


def scalar(value: Value) -> float | None:
    """The number, if the value is a constant of one element."""
    array = value.constant
    return array.item() if array is not None and array.size == 1 else None


class Draft:
    """The nodes of a plan, after one pass of the rules.

    A replacement takes over the ``Value`` of the node that it replaces, and ``producer`` stays as
    it was. So rules always match the graph as the user sees it, which is never changed.
    """

    def __init__(self, program: Program, rules: Mapping[type[Op], Sequence[Rule]]) -> None:
        self.channels_last: set[Value] = set()
        """The values that are expected to lie so. Only speed depends on it."""
        self._program = program
        self._uses = Counter([*program.outputs, *(v for n in program.nodes for v in n.inputs)])
        self._nodes: list[Node] = []
        self._emitted: dict[tuple[Op, tuple[Value, ...]], Value] = {}
        self._fixed: set[Value] = set()
        self._room = KEPT_BYTES
        self._costs: dict[Value, int] = {}
        self._origin: Origin | None = None
        for node in program.nodes:
            self._origin = node.origin
            for rule in rules.get(type(node.op), ()):
                if (result := rule(self, node)) is not None:
                    self._hand_over(result, node.outputs[0])
                    break
            else:
                self._append(node)

    def emit(self, op: Op, *operands: Value, type: Type) -> Value:
        node = Node(op, operands, [type], self._origin)
        self._append(node)
        return node.outputs[0]

    def shared(self, op: Op, *operands: Value, type: Type) -> Value:
        """``emit`` for an intermediate value, which is made once however many rules want it."""
        if (op, operands) not in self._emitted:
            self._emitted[op, operands] = self.emit(op, *operands, type=type)
        return self._emitted[op, operands]

    def kept(self, op: Op, *weights: Value, type: Type) -> Value | None:
        """``shared``, provided that the result can be made on the first run and kept."""
        if not all(map(self.is_fixed, weights)):
            return None
        result = self.shared(op, *weights, type=type)
        return result if self.is_fixed(result) else None

    def constant(self, array: Array) -> Value:
        return self.emit(Constant(array), type=TensorType.of(array))

    def is_fixed(self, value: Value) -> bool:
        """Whether the value is a constant, or is made from constants once."""
        return value in self._fixed

    def operands_of(self, value: Value, kind: type[Op], uses: int = 1) -> tuple[Value, ...]:
        """The operands of the op that makes the value, if it is of that kind and can be dropped."""
        matches = type(value.producer.op) is kind and self._uses[value] == uses
        return value.producer.inputs if matches else ()

    def split(self) -> tuple[Program, Program]:
        """What runs once, and what runs every time. The first's outputs are further inputs."""
        _, inputs, outputs = self._program
        once = {n for n in self._nodes if n.inputs and n.outputs and self.is_fixed(n.outputs[0])}
        main, needed = _live((n for n in reversed(self._nodes) if n not in once), outputs)
        kept = [v for n in self._nodes if n in once for v in n.outputs if v in needed]
        setup, _ = _live((n for n in reversed(self._nodes) if n in once or is_source(n)), kept)
        return Program(setup, [], kept), Program(main, [*inputs, *kept], outputs)

    def _hand_over(self, result: Value, value: Value) -> None:
        result.producer.outputs = (value,)
        for values in (self._fixed, self.channels_last):
            if result in values:
                values.add(value)

    def _append(self, node: Node) -> None:
        self._nodes.append(node)
        if gives_channels_last(node, self.channels_last):
            self.channels_last.update(node.outputs)
        if isinstance(node.op, Constant):
            self._fixed.update(node.outputs)
        elif self._fixed.issuperset(node.inputs):
            cost = _cost_of_keeping(node)
            if cost is not None and cost <= self._room:
                # A step on the way to a weight is dropped once its only reader has run.
                freed = sum(self._costs.pop(v, 0) for v in node.inputs if self._uses[v] == 1)
                held = self._costs[node.outputs[0]] = cost or freed  # a view holds its operand
                self._room += freed - held
                self._fixed.update(node.outputs)


def _cost_of_keeping(node: Node) -> int | None:
    """In bytes. As in folding, a big tensor is never made from a small one."""
    op = node.op
    if isinstance(op, Input) or not op.pure or op.guards or op.subgraphs or len(node.outputs) != 1:
        return None
    result = node.outputs[0]
    size = result.type.static_size if isinstance(result.type, TensorType) else None
    if size is None or not node.inputs:
        return None
    if isinstance(op, Transpose | Broadcast):
        return 0
    if size > sum(map(_stored_size, node.inputs)) and not op.expands:
        return None
    return size * result.dtype.itemsize


def _stored_size(value: Value) -> int:
    """A view takes no more memory than what it is a view of."""
    while isinstance(value.producer.op, Transpose | Broadcast):
        value = value.producer.inputs[0]
    return value.tensor.static_size or 0


def _live(backwards: Iterable[Node], outputs: Sequence[Value]) -> tuple[list[Node], set[Value]]:
    """The nodes that must run, in run order, and the values that they need."""
    needed, nodes = set(outputs), []
    for node in backwards:
        if not needed.isdisjoint(node.outputs) or node.op.guards:
            needed.update(node.inputs)
            nodes.append(node)
    return nodes[::-1], needed
