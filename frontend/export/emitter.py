"""Emitting single ONNX operators, checked against the schemas of one opset."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper

from frontend.export import schemas
from frontend.export.operators import Operator, source
from frontend.export.schemas import Formal
from ir import Graph, Node, TensorType, Type, Value
from ir.core import dtypes
from ir.core.dtypes import BOOL, INT64, INTEGERS, STRING, Array, DType
from ir.core.op import Constant
from ir.ops.convert import Cast

Operand: TypeAlias = Value | float | list[int] | None
"""A number takes the dtype of the first operand of its kind. A list is an int64 vector."""

ML = "ai.onnx.ml"
MICROSOFT = "com.microsoft"
DOMAIN_OPSETS = {ML: 3, MICROSOFT: 1}
_CHOICES = {"Max": "Greater", "Min": "Less"}


class OperatorEmitter:
    """Collects the nodes of one ONNX graph. A subgraph's shares its parent's constants."""

    def __init__(self, opset: int, parent: OperatorEmitter | None = None) -> None:
        self.opset = opset
        self.nodes: list[Node] = []
        self._constants: dict[Hashable, Value] = parent._constants if parent else {}
        self._written: dict[Hashable, tuple[Value, ...]] = {}
        self._node: Node | None = None

    def wire(self, x: Value) -> Value:
        """The ONNX value that stands for an operand."""
        return x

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
        name = dtypes.onnx_name(dtype)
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
        if self.opset < 12 and operator in _CHOICES:  # until then they took only floats
            first, *others = operands
            if isinstance(first, Value) and first.dtype in INTEGERS:
                for other in others:
                    wins = self(_CHOICES[operator], first, other, to=BOOL)
                    first = self("Where", wins, first, other)
                return first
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
            if x and x.dtype == main.dtype and f"tensor({dtypes.onnx_name(wide)})" in formal.allowed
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
        wires = [x and self.wire(x) for x in inputs]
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
