"""Calling a translator: the checks around it, and the answers that need not be worked out again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeAlias

from attrs import define, field

from ir import Builder, Op, Type, Value
from ir.ops.control import has_cases
from opsets.engine.departures import Departures
from opsets.engine.node import Attribute, Node, Surroundings
from opsets.engine.ordering import place_of
from opsets.engine.ranks import Slots, at_each_rank
from opsets.engine.registry import AsOp, Translation
from opsets.engine.schema import Schema, spell_type
from opsets.engine.steps import Step
from opsets.errors import InvalidModelError, UnsupportedError

_Kinds: TypeAlias = tuple[str | None, ...]


@define
class _Checked:
    """What the schema made of operands of some kinds, and of the last results that they gave."""

    attribute_departures: list[str]
    bound: dict[str, str] = field(factory=dict)
    results: _Kinds | None = None
    result_departures: list[str] = field(factory=list)


class Translating:
    """Translates the nodes of one form, in one walk over a graph."""

    def __init__(
        self,
        translation: Translation,
        attributes: Mapping[str, Attribute],
        surroundings: Surroundings,
        departures: Departures,
    ) -> None:
        self._translation = translation
        self._attributes = attributes
        self._surroundings = surroundings
        self._departures = departures
        self._is_repeatable = translation.is_standard
        self._checked: dict[_Kinds, _Checked] = {}
        self._accepted: set[tuple[Type | None, ...]] = set()
        self._answers: dict[tuple[Value | None, ...], tuple[Slots, int]] = {}

    def results(self, b: Builder, step: Step, operands: Slots) -> Slots:
        for operand in operands:
            if operand and has_cases(operand):
                return at_each_rank(b, operands, partial(self._translate, step), step.proto)
        if type(translator := self._translation.translator) is AsOp:
            return self._as_op(b, step, operands, translator.op)
        # Most nodes of a model with open sizes compute a size that an earlier layer computed.
        key, revision = tuple(operands), b.revision
        if answer := self._answers.get(key):
            results, worked_out_at = answer
            if worked_out_at == revision or not b.is_symbolic(results[0]):  # type: ignore[arg-type]
                return results
        results = self._translate(step, b, operands)
        is_single = len(step.outputs) == len(results) == 1
        if self._is_repeatable and is_single and results[0] and b.is_shared(results[0]):
            self._answers[key] = results, revision
        return results

    def _as_op(self, b: Builder, step: Step, operands: Slots, op: Op) -> Slots:
        """Operands of types that have passed the checks go straight to the builder."""
        if (types := tuple([x.type if x else None for x in operands])) in self._accepted:
            return b.apply(op, *operands)  # type: ignore[arg-type]
        results = self._translate(step, b, operands)
        if self._is_repeatable:
            self._accepted.add(types)
        return results

    def _translate(self, step: Step, b: Builder, operands: Slots) -> Slots:
        schema, outputs = self._translation.schema, step.outputs
        kinds = _kinds_of(operands)
        if schema and kinds not in self._checked:
            self._checked[kinds] = self._check_inputs(schema, step, operands)
        node = Node(operands, self._attributes, outputs, schema, self._surroundings)
        made = self._translation.translator(b, node)
        if isinstance(made, Value):
            results: Slots = [made]
        elif isinstance(made, Sequence):
            results = made[: len(outputs)]
        else:
            operator, found = step.form.operator, type(made).__name__
            raise TypeError(f"the translator of {operator} gives a {found}, not an ir.Value")
        for lost in node._unread():
            what = f"attribute {lost!r}" if isinstance(lost, str) else f"input {lost}"
            raise UnsupportedError(f"{what} is not supported")
        departures = node._departures
        if schema:
            checked = self._checked[kinds]
            if checked.results != (result_kinds := _kinds_of(results)):
                checked.result_departures = _check_outputs(schema, step, results, checked.bound)
                checked.results = result_kinds
            departures = checked.attribute_departures + checked.result_departures + departures
        for what in departures:
            self._departures.note(f"{step.form.operator}: {what}", place_of(step.proto))
            self._is_repeatable = False  # the warning names every place
        return results

    def _check_inputs(self, schema: Schema, step: Step, operands: Slots) -> _Checked:
        protos = {name: given.proto for name, given in self._attributes.items()}
        schema.inputs.check_count(len(operands), len(step.inputs))
        schema.inputs.check_given(operands)
        schema.outputs.check_count(step.form.outputs_given, len(step.outputs))
        schema.check_attributes(protos)
        checked = _Checked(list(schema.departures(protos)))
        schema.inputs.check_types(operands, checked.bound)
        return checked


def _check_outputs(schema: Schema, step: Step, results: Slots, bound: dict[str, str]) -> list[str]:
    try:
        schema.outputs.check_types(results, dict(bound))
    except InvalidModelError:
        if step.form.operator != "Constant":  # exporters wrote integers before opset 9
            raise
        return ["this element type is not standard at its opset"]
    return []


def _kinds_of(values: Slots) -> _Kinds:
    """All that a schema asks of them."""
    return tuple([spell_type(value.type) if value else None for value in values])
