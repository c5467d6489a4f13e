"""What a spelling writes with: ONNX operators, checked against the schemas of one opset."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper

from frontend.export import schemas
from frontend.export.operators import Operator, operator_of, source
from frontend.export.schemas import Formal
from frontend.export.table import SPELLINGS, Refusal, need
from ir import Graph, Node, SequenceType, TensorType, Type, Value
from ir.core import dtypes
from ir.core.dtypes import INT64, STRING, Array, DType
from ir.core.liveness import live_nodes
from ir.core.op import Constant, Input, as_tuple
from ir.ops.convert import Cast

Operand: TypeAlias = Value | float | list[int] | None
"""A number takes the dtype of the first operand of its kind. A list is an int64 vector."""

ML = "ai.onnx.ml"
MICROSOFT = "com.microsoft"
DOMAIN_OPSETS = {ML: 3, MICROSOFT: 1}
_SHARED_CONSTANT_SIZE = 16


class Writer:
    """Writes one ONNX graph. A subgraph's writer shares its parent's constants."""

    def __init__(self, opset: int, parent: Writer | None = None) -> None:
        self.opset = opset
        self.nodes: list[Node] = []
        self.guards: list[Value] = []
        """Bool scalars that are true, if computing them does not fail the run."""
        self.fed: Value | None = parent.fed if parent else None
        """A tensor that no runtime can know before the run."""
        self._constants: dict[Hashable, Value] = parent._constants if parent else {}
        self._wires: dict[Value, Value] = {}
        self._written: dict[Hashable, tuple[Value, ...]] = {}
        self._node: Node | None = None

    def write(self, graph: Graph, arguments: Sequence[Value]) -> list[Value]:
        """Spell each node of a graph, and return its outputs."""
        self._wires.update(zip(graph.inputs.values(), arguments, strict=True))
        self.fed = self.fed or next((x for x in arguments if isinstance(x.type, TensorType)), None)
        for node in graph.nodes:
            if not isinstance(node.op, Input):
                try:
                    results = self.spell(node)
                except Refusal as refusal:
                    raise refusal if node.op.subgraphs else self.refusal(str(refusal)) from None
                for value, wire in zip(node.outputs, results, strict=True):
                    self.bind(value, self.wire(wire))
        self._node = None
        return [self._wires[value] for value in graph.outputs.values()]

    def spell(self, node: Node) -> Sequence[Value]:
        self._node, op = node, node.op
        if isinstance(op, Constant):
            key = _content(op.array) if op.array.size <= _SHARED_CONSTANT_SIZE else op
            if key not in self._constants:
                self._constants[key] = source(op, node.outputs[0].type)
            return [self._constants[key]]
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
        return self._wires.get(x, x)

    def constant(self, elements: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        array: Array = np.asarray(elements, dtype)
        if (key := _content(array)) not in self._constants:
            self._constants[key] = source(Constant(array), TensorType.of(array))
        return self._constants[key]

    def cast(self, x: Value, dtype: DType) -> Value:
        """As the IR casts: nothing saturates."""
        x = self.wire(x)
        if x.dtype == dtype:
            return x
        if x.constant is not None and x.constant.size == 1 and STRING not in (x.dtype, dtype):
            return self.constant(Cast(dtype).evaluate(x.constant))
        name = dtypes.spell(dtype)
        attributes = {
            "to": helper.np_dtype_to_tensor_dtype(dtype),
            "saturate": 0 if name.startswith("float8") else None,
            "round_mode": "nearest" if name == "float8e8m0" else None,
        }
        return self.step("Cast", [x], [dtype], attributes)[0]

    def __call__(
        self,
        operator: str,
        /,
        *operands: Operand,
        to: DType | Type | None = None,
        **attributes: Any,
    ) -> Value:
        """An operator with one result, of type ``to`` or else of its main operand's dtype."""
        return self.several(operator, operands, [to], **attributes)[0]

    def several(
        self,
        operator: str,
        operands: Sequence[Operand],
        types: Sequence[DType | Type | None],
        /,
        **attributes: Any,
    ) -> tuple[Value, ...]:
        """An operator. A dtype that it does not take is moved through a wider one.

        An attribute that this opset has made an input, as it may have ``axes``, becomes that.
        """
        takes, gives, _ = schemas.signature(operator, self.opset)
        for place, formal in enumerate(takes if attributes else ()):
            if formal.name in attributes:
                operands = [
                    *operands,
                    *[None] * (place - len(operands)),
                    attributes.pop(formal.name),
                ]
        takes, gives = schemas.for_each(takes, len(operands)), schemas.for_each(gives, len(types))
        inputs, position = self._as_values(operands, takes), schemas.main_operand(operator)
        main = cast(Value, inputs[position])
        is_tensor = isinstance(main.type, TensorType)
        wide = schemas.carrier(operator, self.opset, main.dtype) if is_tensor else main.dtype
        wanted = [main.dtype if type is None else type for type in types]
        if wide == main.dtype or not all(isinstance(t, np.dtype | TensorType) for t in wanted):
            return self.step(operator, inputs, wanted, attributes)
        shifts = main.dtype == schemas.UINT64 and operator in schemas.ORDERING

        def shifted(x: Value) -> Value:
            return self("Add", x, -(2**63)) if shifts else x

        carried = [formal.variable == takes[position].variable for formal in gives]
        inputs = [
            shifted(self.cast(x, wide))
            if x and x.dtype == main.dtype and f"tensor({dtypes.spell(wide)})" in formal.allowed
            else x
            for x, formal in zip(inputs, takes, strict=True)
        ]
        wanted = [wide if flag else type for flag, type in zip(carried, wanted, strict=True)]
        results = zip(carried, self.step(operator, inputs, wanted, attributes), strict=True)
        return tuple(self.cast(shifted(y), main.dtype) if flag else y for flag, y in results)

    def _as_values(self, operands: Sequence[Operand], formals: list[Formal]) -> list[Value | None]:
        values: list[Any] = list(operands)
        for place, x in enumerate(operands):
            if x is not None and not isinstance(x, Value):
                pairs = zip(operands, formals, strict=True)
                bound = {f.variable: y.dtype for y, f in pairs if isinstance(y, Value)}
                values[place] = self.constant(x, bound.get(formals[place].variable, INT64))
        return values

    def step(
        self,
        operator: str,
        inputs: Sequence[Value | None],
        types: Sequence[DType | Type],
        attributes: dict[str, Any],
        domain: str = "",
        name: str = "",
    ) -> tuple[Value, ...]:
        """An operator, exactly as given. An attribute that is None is left out."""
        wires = [x and self._wires.get(x, x) for x in inputs]
        while wires and wires[-1] is None and operator != "Loop":  # it needs two, even if blank
            wires.pop()
        attributes = {key: value for key, value in attributes.items() if value is not None}
        results = [schemas.tensor(t) if isinstance(t, np.dtype) else t for t in types]
        if domain != MICROSOFT:  # onnx has no schemas for it
            version = DOMAIN_OPSETS.get(domain, self.opset)
            takes = tuple([schemas.kind_of(wire.type) if wire else None for wire in wires])
            gives = tuple(map(schemas.kind_of, types))
            schemas.check_use(operator, version, domain, tuple(attributes), takes, gives)
        origin = self._node.origin if self._node else None
        name = name or (origin.name if origin else "")
        bodies = tuple([value for value in attributes.values() if type(value) is Graph])
        op = Operator(operator, tuple(wires), attributes, domain, name, bodies)
        read = (
            [x for body in bodies for inner in body.nodes for x in inner.inputs] if bodies else ()
        )
        node = Node(op, [*filter(None, wires), *read], results, origin)
        if not bodies and (self._node is None or self._node.op.pure):
            key = operator, op.operands, repr(attributes) if attributes else "", len(types)
            if self._written.setdefault(key, node.outputs) is not node.outputs:
                return self._written[key]
        self.nodes.append(node)
        return node.outputs


def _content(array: Array) -> Hashable:
    return (
        array.dtype,
        array.shape,
        tuple(array.ravel()) if array.dtype == STRING else array.tobytes(),
    )
