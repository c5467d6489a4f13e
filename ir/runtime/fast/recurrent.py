"""The usual LSTM and GRU, whose steps cost more in NumPy calls than in arithmetic.

So all directions step together, each gate is one run of memory, and no step allocates.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen

from ir.core.dtypes import FLOAT32, FLOAT64, Array
from ir.core.graph import Node, Value
from ir.ops.recurrent import Gru, Lstm
from ir.ops.recurrent.activation import Activation, Function
from ir.runtime.fast.builder import PlanBuilder
from ir.runtime.fast.memory import Fused

_USUAL = tuple(map(Activation, (Function.SIGMOID, Function.TANH, Function.TANH)))

_LARGEST_PRODUCT = 1 << 19
"""In multiplications for a step of one direction. Beyond it, the calls' cost does not matter."""

_FEWEST_STEPS = 4
"""Fewer do not repay the arranging of the operands."""


@frozen
class LockstepRecurrence(Fused):
    """``plain``, if every sample has the full length."""

    plain: Lstm | Gru

    def evaluate(self, *operands: Array) -> tuple[Array, ...]:
        x, w, r, bias, initial, _, lengths = self.plain.named(operands)
        (steps, batch, _), (ways, _, size) = x.shape, r.shape
        is_ragged = lengths is not None and (lengths != steps).any()
        if is_ragged or steps < _FEWEST_STEPS or not 0 < batch * r[0].size <= _LARGEST_PRODUCT:
            return self.plain.evaluate(*operands)
        input_bias, recurrence_bias = bias.reshape(ways, 2, -1).swapaxes(0, 1)
        by_gate = r.reshape(ways, -1, size, size).transpose(1, 0, 3, 2)
        if batch > 1:  # BLAS is faster on a few rows if nothing is transposed
            by_gate = np.ascontiguousarray(by_gate)
        states = np.empty((steps + 1, ways, batch, size), x.dtype)
        states[0] = initial[0]
        if isinstance(self.plain, Lstm):
            projected = self._projected(x, w, input_bias + recurrence_bias)
            others = [_lstm(projected, by_gate, states, initial[1])]
        else:
            recurrence_bias = recurrence_bias.reshape(ways, 3, 1, size).swapaxes(0, 1)
            others = []
            _gru(self._projected(x, w, input_bias), by_gate, states, recurrence_bias)
        outputs = [states[1:, way][order] for way, order in enumerate(self._orders)]
        return np.stack(outputs, 1), states[-1].copy(), *others

    @property
    def _orders(self) -> list[slice]:
        return [slice(None, None, -1 if back else 1) for back in self.plain.backwards]

    def _projected(self, x: Array, w: Array, bias: Array) -> Array:
        """``[steps, gates, directions, batch, size]``, in each direction's own order."""
        (steps, batch, features), gates = x.shape, self.plain.gates
        result = np.empty((steps, gates, len(w), batch, w.shape[1] // gates), x.dtype)
        rows = x.reshape(steps * batch, features)
        for way, order in enumerate(self._orders):
            sums = rows @ w[way].T
            sums += bias[way]
            result[order, :, way] = sums.reshape(steps, batch, gates, -1).swapaxes(1, 2)
        return result


def _sigmoid(x: Array, ones: Array) -> None:
    np.reciprocal(np.add(np.exp(np.negative(x, x), x), ones, x), x)


def _lstm(projected: Array, r: Array, states: Array, initial: Array) -> Array:
    """Fill in ``states`` from the first, and return the last cell state."""
    sums, c = np.empty_like(projected[0]), initial.copy()
    gates, (admit, emit, forget, candidate) = sums[:3], sums
    ones = np.ones_like(gates)
    for x, h, new in zip(projected, states, states[1:], strict=False):
        np.add(np.matmul(h, r, sums), x, sums)
        _sigmoid(gates, ones)
        np.multiply(np.tanh(candidate, candidate), admit, candidate)
        np.add(np.multiply(c, forget, c), candidate, c)
        np.multiply(np.tanh(c, new), emit, new)
    return c


def _gru(projected: Array, r: Array, states: Array, bias: Array) -> None:
    sums = np.empty_like(projected[0])
    gates, (update, reset, candidate) = sums[:2], sums
    ones, bias = np.ones_like(gates), np.broadcast_to(bias, sums.shape).copy()
    one, steps = ones[0], zip(projected[:, :2], projected[:, 2], states, states[1:], strict=False)
    for x_gates, x_hidden, h, new in steps:
        np.add(np.matmul(h, r, sums), bias, sums)
        _sigmoid(np.add(gates, x_gates, gates), ones)
        np.add(np.multiply(candidate, reset, candidate), x_hidden, candidate)
        np.multiply(np.tanh(candidate, candidate), np.subtract(one, update, new), candidate)
        np.add(np.multiply(update, h, new), candidate, new)


def in_lockstep(b: PlanBuilder, node: Node) -> Sequence[Value] | None:
    op: Any = node.op
    is_basic = not (op.peepholes or op.coupled) if isinstance(op, Lstm) else op.linear_before_reset
    is_usual = op.clip is None and all(own == _USUAL[: len(own)] for own in op.activations)
    if not is_basic or not is_usual or node.inputs[0].dtype not in (FLOAT32, FLOAT64):
        return None
    return b.keep(
        Node(LockstepRecurrence(op), node.inputs, [y.type for y in node.outputs], node.origin)
    )
