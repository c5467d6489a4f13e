"""What a spelling writes with: the ONNX graph so far, and what stands for each value in it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from frontend.export.emitter import OperatorEmitter
from frontend.export.known_sizes import KnownSizes
from frontend.export.operators import Operator, operator_of, source
from frontend.export.table import RESTORED, SPELLINGS, Refusal, need
from ir import Graph, Node, SequenceType, TensorType, Type, Value
from ir.core.liveness import live_nodes
from ir.core.op import Constant, as_tuple
from ir.ops import Sizes

_SHARED_CONSTANT_SIZE = 16


class Writer(OperatorEmitter):
    """Writes one graph of ops as operators."""

    def __init__(self, opset: int, parent: Writer | None = None) -> None:
        super().__init__(opset, parent)
        self.guards: list[Value] = []
        """Bool scalars that are true, if computing them does not fail the run."""
        self.fed: Value | None = parent.fed if parent else None
        """A tensor that no runtime can know before the run."""
        self.sizes: KnownSizes = KnownSizes(parent.sizes if parent else None)
        self._wires: dict[Value, Value] = {}
        self._deferred: set[Value] = set()

    def write(self, graph: Graph, arguments: Sequence[Value]) -> list[Value]:
        """Spell each node of a graph, and return its outputs."""
        self._wires.update(zip(graph.inputs.values(), arguments, strict=True))
        self.fed = self.fed or next((x for x in arguments if isinstance(x.type, TensorType)), None)
        self.sizes.enter(graph)
        for node in graph.nodes:
            if isinstance(node.op, Sizes) and all(s.is_axis for s in node.op.sources):
                self._deferred.update(node.outputs)  # its reader may have a shorter form
            elif not (node.outputs and node.outputs[0] in self._wires):
                self.sizes.note_operands(node)
                self._write_node(node)
        return list(map(self.wire, graph.outputs.values()))

    def _write_node(self, node: Node) -> None:
        reader = self._node
        try:
            results = self._restore(node) or self.spell(node)
        except Refusal as refusal:
            raise refusal if node.op.subgraphs else self.refusal(str(refusal)) from None
        for value, wire in zip(node.outputs, results, strict=True):
            self.bind(value, self.wire(wire))
        self._node = reader

    def _restore(self, node: Node) -> Sequence[Value]:
        """The source's own operator, if the node ends the ops that it became."""
        self._node, operator = node, node.origin.operator if node.origin else ""
        if operator in RESTORED and len(node.outputs) == 1:
            with suppress(Refusal):
                if result := RESTORED[operator](self, operator):
                    return [result]
        return []

    def spell(self, node: Node) -> Sequence[Value]:
        self._node, op = node, node.op
        if isinstance(op, Constant):
            if op.array.size <= _SHARED_CONSTANT_SIZE:
                return [self.constant(op.array)]
            if op not in self._constants:
                self._constants[op] = source(op, node.outputs[0].type)
            return [self._constants[op]]
        need(type(op) in SPELLINGS, "it has no ONNX spelling and no decomposition")
        return as_tuple(SPELLINGS[type(op)](self, op, *node.inputs))

    def refusal(self, reason: str) -> Refusal:
        """One that names the node that is being spelled."""
        node = self.node
        what = f"{node.place}, as the op {node.op.name!r}," if node.origin else node.place
        return Refusal(f"{what} cannot be written at opset {self.opset}: {reason}")

    def unwritable(self, type: Type, reason: str) -> Value:
        """A stand-in for a result that ONNX cannot give. It is a fault only if it is read."""
        self.nodes.append(Node(Operator("", label=str(self.refusal(reason))), (), [type], None))
        return self.nodes[-1].outputs[0]

    @property
    def node(self) -> Node:
        """The node that is being spelled."""
        assert self._node
        return self._node

    @property
    def results(self) -> Sequence[Value]:
        return self.node.outputs

    def bind(self, value: Value, wire: Value) -> None:
        """From now on, ``wire`` stands for ``value``."""
        self._wires[value] = wire
        wire.name = wire.name or value.name
        if wire.type.shape is None:
            wire.type = value.type

    def close(self, results: Sequence[Value]) -> tuple[list[Node], list[Value]]:
        """The live nodes, and the outputs: each must be made by a node of its own."""
        made = set(self.nodes)
        outputs: dict[Value, None] = {}
        for wire in results:
            outputs[wire if wire.producer in made and wire not in outputs else self.copy(wire)] = (
                None
            )
        nodes = live_nodes(self.nodes, outputs)
        for op in map(operator_of, nodes):
            if not op.type:
                raise Refusal(op.label)
        return nodes, list(outputs)

    def subgraph(self, name: str, inputs: Sequence[Value], results: Sequence[Value]) -> Graph:
        nodes, outputs = self.close(results)
        ports = ({str(i): wire for i, wire in enumerate(wires)} for wires in (inputs, outputs))
        return Graph(nodes, next(ports), next(ports), name=name)

    def copy(self, x: Value) -> Value:
        self._written.clear()
        if isinstance(x.type, SequenceType) and self.opset < 14:
            longer = self("SequenceInsert", x, self.constant([], x.dtype), to=x.type)
            result = self("SequenceErase", longer, to=x.type)
        else:
            result = self("Identity", x, to=x.type)
        result.type = x.type
        return result

    def wire(self, x: Value) -> Value:
        """The ONNX value that stands for a value of the IR. One of ONNX stands for itself."""
        if x in self._deferred:
            self._deferred.remove(x)
            self._write_node(x.producer)
        return self._wires.get(x, x)
