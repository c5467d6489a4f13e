"""RNN, GRU and LSTM."""

from __future__ import annotations

from typing import Any

from frontend.export.inspecting import unless_zero
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Value
from ir.core.dtypes import INT32
from ir.ops import Gru, Lstm, Rnn

_DIRECTIONS = {(False,): "forward", (True,): "reverse", (False, True): "bidirectional"}
_DEFAULT_FUNCTIONS = {Rnn: ["Tanh"], Gru: ["Sigmoid", "Tanh"], Lstm: ["Sigmoid", "Tanh", "Tanh"]}


@spells(Rnn, Gru, Lstm)
def layer(w: Writer, op: Rnn | Gru | Lstm, *operands: Value) -> tuple[Value, ...]:
    given = op.named(operands)
    need(op.backwards in _DIRECTIONS and isinstance(given.r.shape[2], int) and op.clip != 0)
    activations = [activation for way in op.activations for activation in way]
    attributes: dict[str, Any] = {
        "hidden_size": given.r.shape[2],
        "direction": _DIRECTIONS[op.backwards],
        "clip": op.clip and float(op.clip),
    }
    functions = [activation.function.value for activation in activations]
    if functions != _DEFAULT_FUNCTIONS[type(op)] * len(op.backwards):
        attributes["activations"] = functions
    for index, name in enumerate(("activation_alpha", "activation_beta")):
        attributes[name] = [float(p) for a in activations for p in a.parameters[index:][:1]] or None
    if isinstance(op, Gru):
        attributes["linear_before_reset"] = int(op.linear_before_reset)
    if isinstance(op, Lstm):
        attributes["input_forget"] = int(op.coupled)
    lengths = given.lengths and w.cast(given.lengths, INT32)
    inputs = [given.x, given.w, given.r, unless_zero(given.bias), lengths]
    inputs += [*map(unless_zero, given.initial), *filter(None, [given.peepholes])]
    return w.several(type(op).__name__.upper(), inputs, [None] * (1 + op.states), **attributes)
