"""What a spelling writes with: ONNX operators, checked against the schemas of one opset."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import defs, helper

from frontend.export import carriers
from frontend.export.draft import Draft, Step, Wire
from frontend.export.table import SPELLINGS, Refusal, can_expand, need
from ir import Graph, Node, SequenceType, TensorType, Type, Value
from ir.core import dtypes
from ir.core.dtypes import BOOL, INT64, STRING, Array, DType
from ir.core.op import Constant, Input, as_tuple
from ir.ops.convert import Cast
from opsets.engine.schema import spell_type

Operand: TypeAlias = Value | Wire | float | list[int] | None
"""A number takes the dtype of the first operand of its kind. A list is an int64 vector."""

ML = "ai.onnx.ml"
MICROSOFT = "com.microsoft"
DOMAIN_OPSETS = {ML: 3, MICROSOFT: 1}
_SHARED_CONSTANT_SIZE = 16


class _Formal(NamedTuple):
    variable: str
    allowed: frozenset[str]


@cache
def _signature(operator: str, opset: int, domain: str) -> tuple[list[_Formal], list[_Formal]]:
    need(defs.has(operator, opset, domain), f"the opset has no {operator}")
    schema = defs.get_schema(operator, opset, domain)
    inputs, outputs = (
        [_Formal(formal.type_str, frozenset(formal.types)) for formal in formals]
        for formals in (schema.inputs, schema.outputs)
    )
    return inputs, outputs


def _for_each(formals: list[_Formal], count: int) -> list[_Formal]:
    """The last formal may be variadic."""
    return [formals[min(position, len(formals) - 1)] for position in range(count)]


class Writer:
    """Writes one ONNX graph. A subgraph's writer shares its parent's constants."""

    def __init__(self, opset: int, parent: Writer | None = None) -> None:
        self.opset = opset
        self.guards: list[Wire] = []
        """Bool scalars that are true, if computing them does not fail the run."""
        self._constants: dict[Hashable, Wire] = parent._constants if parent else {}
        self._wires: dict[Value, Wire] = {}
        self._steps: list[Step] = []
        self._written: dict[Hashable, Sequence[Wire]] = {}
        self._graph: Graph | None = None
        self._node: Node | None = None

    def write(self, graph: Graph, arguments: Sequence[Wire]) -> list[Wire]:
        """Spell each node of a graph, and return its outputs."""
        self._graph = graph
        self._wires.update(zip(graph.inputs.values(), arguments, strict=True))
        for node in graph.nodes:
            if not isinstance(node.op, Input):
                self._node = node
                for value, wire in zip(node.outputs, self._spell(node), strict=True):
                    self.bind(value, wire)
        self._node = None
        return [self._wires[value] for value in graph.outputs.values()]

    def _spell(self, node: Node) -> Sequence[Wire]:
        if isinstance(node.op, Constant):
            array = node.op.array
            if array.size <= _SHARED_CONSTANT_SIZE:
                return [self.constant(array)]
            return [self._constants.setdefault(node.op, Wire(TensorType.of(array), array))]
        try:
            need(type(node.op) in SPELLINGS, "it has no ONNX spelling and no decomposition")
            return list(
                map(self.wire, as_tuple(SPELLINGS[type(node.op)](self, node.op, *node.inputs)))
            )
        except Refusal as refusal:
            return self.refused(str(refusal))

    def refused(self, reason: str) -> list[Wire]:
        """Stand-ins for the current node's results. If one is read, the node must be expanded."""
        node = self._node
        assert node
        results = [Wire(value.type) for value in node.outputs]
        passed = [Wire(TensorType(BOOL, ()))] if node.op.guards else []
        self.guards += passed
        operands = list(map(self.wire, node.inputs))
        self._steps.append(Step("", operands, results + passed, refusal=(node, reason)))
        return results

    def users(self, value: Value) -> list[Node]:
        assert self._graph
        return self._graph.users(value)

    @property
    def results(self) -> Sequence[Value]:
        """The outputs of the node that is being spelled."""
        assert self._node
        return self._node.outputs

    def bind(self, value: Value, wire: Wire) -> None:
        """From now on, ``wire`` stands for ``value``."""
        self._wires[value] = wire
        wire.name = wire.name or value.name
        if wire.type.shape is None:
            wire.type = value.type

    def close(self, name: str, inputs: Sequence[Wire], results: Sequence[Wire]) -> Draft:
        """A subgraph. Each of its outputs must be made by a node of its own."""
        made = {wire for step in self._steps for wire in step.outputs}
        outputs = []
        for wire in results:
            outputs.append(wire if wire in made else self.copy(wire))
            made.discard(wire)
        return Draft(name, inputs, self._steps, outputs)

    def copy(self, x: Wire) -> Wire:
        self._written.clear()
        if isinstance(x.type, SequenceType) and self.opset < 14:
            longer = self("SequenceInsert", x, self.constant([], x.dtype), to=x.type)
            result = self("SequenceErase", longer, to=x.type)
        else:
            result = self("Identity", x, to=x.type)
        result.type = x.type
        return result

    def wire(self, x: Value | Wire) -> Wire:
        return self._wires[x] if isinstance(x, Value) else x

    def constant(self, elements: ArrayLike, dtype: DTypeLike | None = None) -> Wire:
        array: Array = np.asarray(elements, dtype)
        content = tuple(array.flat) if array.dtype == STRING else array.tobytes()
        key = array.dtype, array.shape, content
        return self._constants.setdefault(key, Wire(TensorType.of(array), array))

    def cast(self, x: Value | Wire, dtype: DType) -> Wire:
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
    ) -> Wire:
        """An operator with one result, of type ``to`` or else of its main operand's dtype."""
        return self.several(operator, operands, [to], **attributes)[0]

    def several(
        self,
        operator: str,
        operands: Sequence[Operand],
        types: Sequence[DType | Type | None],
        /,
        **attributes: Any,
    ) -> tuple[Wire, ...]:
        """An operator. A dtype that it does not take is moved through a wider one."""
        takes, gives = _signature(operator, self.opset, "")
        takes, gives = _for_each(takes, len(operands)), _for_each(gives, len(types))
        inputs = self._as_wires(operands, takes)
        position = 1 if operator == "Where" else 0
        main = inputs[position]
        assert main
        wide = (
            self.carrier(operator, main.dtype) if isinstance(main.type, TensorType) else main.dtype
        )
        wanted = [main.dtype if type is None else type for type in types]
        if wide == main.dtype:
            return self.step(operator, inputs, wanted, attributes)
        shifts = main.dtype == carriers.UINT64 and operator in carriers.ORDERING

        def shifted(x: Wire) -> Wire:
            return self("Add", x, -(2**63)) if shifts else x

        need(all(isinstance(type, np.dtype | TensorType) for type in wanted), _no(operator, main))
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

    def carrier(self, operator: str, dtype: DType) -> DType:
        """The dtype in which an operator is to work on ``dtype``: if possible, one that runs."""
        formal = _signature(operator, self.opset, "")[0][1 if operator == "Where" else 0]
        allowed = carriers.allowed_carriers(operator, dtype, formal.allowed)
        running = [wide for wide in allowed if carriers.has_kernel(operator, wide)]
        choices = running if self._node and can_expand(self._node.op) else running + allowed
        need(choices, f"{operator} does not take {dtypes.spell(dtype)}")
        return choices[0]

    def _as_wires(self, operands: Sequence[Operand], formals: list[_Formal]) -> list[Wire | None]:
        pairs = list(zip(operands, formals, strict=True))
        bound = {f.variable: x.dtype for x, f in pairs if isinstance(x, Value | Wire)}
        return [
            None
            if x is None
            else self.wire(x)
            if isinstance(x, Value | Wire)
            else self.constant(x, bound.get(formal.variable, INT64))
            for x, formal in pairs
        ]

    def step(
        self,
        operator: str,
        inputs: Sequence[Value | Wire | None],
        types: Sequence[DType | Type],
        attributes: dict[str, Any],
        domain: str = "",
        name: str = "",
    ) -> tuple[Wire, ...]:
        """An operator, exactly as given. An attribute that is None is left out."""
        wires = [self.wire(x) if x else None for x in inputs]
        while wires and wires[-1] is None and operator != "Loop":  # it needs two, even if blank
            wires.pop()
        attributes = {key: value for key, value in attributes.items() if value is not None}
        outputs = [Wire(TensorType(t, None) if isinstance(t, np.dtype) else t) for t in types]
        if domain != MICROSOFT:  # onnx has no schemas for it
            signature = _signature(operator, DOMAIN_OPSETS.get(domain, self.opset), domain)
            _check_types(operator, wires, signature[0])
            _check_types(operator, outputs, signature[1])
        origin = self._node.origin if self._node else None
        step = Step(
            operator, wires, outputs, attributes, domain, name or (origin.name if origin else "")
        )
        if not step.bodies and (self._node is None or self._node.op.pure):
            key = operator, tuple(wires), repr(attributes), len(types)
            if self._written.setdefault(key, outputs) is not outputs:
                return tuple(self._written[key])
        self._steps.append(step)
        return tuple(outputs)


def _check_types(operator: str, wires: Sequence[Wire | None], formals: list[_Formal]) -> None:
    for wire, formal in zip(wires, _for_each(formals, len(wires)), strict=True):
        if wire and spell_type(wire.type) not in formal.allowed:
            raise Refusal(_no(operator, wire))


def _no(operator: str, wire: Wire) -> str:
    found = dtypes.spell(wire.dtype) if isinstance(wire.type, TensorType) else wire.type
    return f"{operator} does not take {found}"
