"""``convert --inputs --outputs``: the part of a model between some of its values."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from attrs import asdict, evolve, frozen
from onnx import GraphProto, helper

import ir
from frontend.cli.feeds import FeedOptions
from frontend.cli.options import ModelOptions, Policy
from frontend.cli.terminal import UsageError, say, warn
from frontend.cli.verification.resizing import MismatchError
from frontend.cli.verification.trials import plan_trials
from frontend.cli.verifying import random_outputs
from frontend.comparison.measuring import measure
from frontend.loading import OpenModel

_FOLDED = (ir.ops.Constant, ir.ops.Sizes)


def part_of(
    source: ModelOptions, inputs: Sequence[str], outputs: Sequence[str], is_rebatched: bool
) -> ModelOptions:
    """For ``--set-dim``, the model's own inputs only say which of them to change."""
    if inputs and is_rebatched:
        model = source.opened(False)
        if isinstance(model, OpenModel):
            own = [port.name for port in model.proto.graph.input]
        else:
            own = list(ir.load(model).inputs)
        inputs = [name if name in own else re.sub(r"=-?\d+$", "", name) for name in inputs]
        inputs = () if all(name in own for name in inputs) else inputs
    if not inputs and not outputs:
        return source
    return Part(**asdict(source, recurse=False), inputs=inputs, outputs=outputs)


@frozen
class Part(ModelOptions):
    """A model that converts to its part. ``outputs`` are the model's own if there are none."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()

    def convert(self, map_weights: bool = False) -> ir.Graph:
        whole, outputs = self._whole(map_weights)
        for name in self.inputs:
            if name in whole.outputs and isinstance(whole.outputs[name].producer.op, _FOLDED):
                raise UsageError(f"{name!r} cannot be an input, since it is a constant or a size")
        return ir.extract(whole, self.inputs or None, outputs)

    def _whole(self, map_weights: bool = False) -> tuple[ir.Graph, Sequence[str]]:
        """As outputs, the cut's values keep their names, and what follows them need not convert."""
        if not isinstance(model := self.opened(map_weights), OpenModel):
            return (whole := super().convert()), self.outputs or list(whole.outputs)
        graph = model.proto.graph
        _require_names(graph, [*self.inputs, *self.outputs])
        own = GraphProto(output=graph.output).output
        declared = {port.name: port for port in own}
        outputs = self.outputs or list(declared)
        graph.ClearField("output")
        for name in dict.fromkeys([*outputs, *self.inputs]):
            graph.output.append(declared.get(name) or helper.make_empty_tensor_value_info(name))
        try:
            return super().convert(map_weights), outputs
        finally:
            graph.ClearField("output")
            graph.output.extend(own)

    def verify(self, seed: int) -> None:
        """Raise unless the part, fed the values that the whole has, gives those that it has."""
        source = evolve(self, unsupported_dtypes=Policy.KEEP)
        whole, outputs = source._whole()
        part = ir.extract(whole, self.inputs or None, outputs)
        try:
            for trial in plan_trials(whole, source, FeedOptions(seed=seed), ()):
                values = _values_by_name(whole, trial.feeds, {*part.inputs, *part.outputs})
                found = ir.run(part, {name: values[name] for name in part.inputs}, optimize=False)
                for name in part.outputs.keys() - random_outputs(part):
                    if (difference := measure(values[name], found[name], None)).departs:
                        fault = f"the cut changes {name!r}: {difference.detail}"
                        raise MismatchError(f"nothing was written, since {fault}")
        except (ir.InputError, ir.EvaluationError) as error:
            warn(f"the cut was not held to the whole model on random inputs: {error.message}")
        else:
            say("the cut gives the values that the whole model has there, on random inputs")


def _require_names(graph: GraphProto, names: Sequence[str]) -> None:
    known = {name for node in graph.node for name in node.output if name}
    known.update([x.name for x in graph.input], [x.name for x in graph.initializer])
    for name in names:
        if name not in known:
            message = f"no value of the model is named {name!r}"
            if made := [x for node in graph.node if node.name == name for x in node.output]:
                message += f"; that node makes {made}"
            elif close := difflib.get_close_matches(name, sorted(known), 3):
                message += f"; the closest are {close}"
            raise UsageError(message)


def _values_by_name(
    graph: ir.Graph, feeds: Mapping[str, Any], names: Collection[str]
) -> dict[str, Any]:
    inner: dict[str, Any] = {}

    def keep(value: ir.Value, result: Any) -> None:
        if value.name and value.name in names:
            inner[value.name] = result

    outputs = ir.run(graph, feeds, observe=keep)
    return inner | outputs
