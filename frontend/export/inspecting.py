"""Looking back at how a value was made."""

from __future__ import annotations

from ir import Op, Value
from ir.building.symbolic_values import stated_formulas
from ir.core.dims import Size
from ir.core.dtypes import Array
from ir.ops import Broadcast, Input, Reshape


def made_by(value: Value, op: type[Op]) -> tuple[Value, ...]:
    """The operands of the op that made a value, or none if it is another op."""
    return value.producer.inputs if type(value.producer.op) is op else ()


def sole_number(value: Value) -> Array | None:
    """The scalar that every element is known to be, if there is one."""
    while source := made_by(value, Broadcast) or made_by(value, Reshape):
        value = source[0]
    array = value.constant
    if array is None or not array.size or not (array == array[(0,) * array.ndim]).all():
        return None
    return array.reshape(-1)[0, ...]


def is_all(value: Value, number: float) -> bool:
    return bool(sole_number(value) == number)


def is_fixed(value: Value) -> bool:
    """Whether it is computed from constants alone."""
    seen, waiting = set(), [value.producer]
    while waiting:
        node = waiting.pop()
        if isinstance(node.op, Input):
            return False
        if node not in seen:
            seen.add(node)
            waiting += [operand.producer for operand in node.inputs]
    return True


def unless_zero(value: Value) -> Value | None:
    return None if is_all(value, 0) else value


def formulas_of(value: Value) -> list[Size] | None:
    """The elements of an integer tensor that is a constant or holds formulas."""
    formulas = stated_formulas(value)
    return None if formulas is None else list(formulas.ravel())
