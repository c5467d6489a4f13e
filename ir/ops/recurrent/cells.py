"""The equations of the three recurrent cells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from attrs import frozen

from ir.ops.recurrent.algebra import Algebra
from ir.ops.recurrent.layer import Recurrent, Step, Weights


class Rnn(Recurrent):
    """``h = f(x @ w.T + h @ r.T + biases)`` at each of ``T`` steps, in ``D`` directions.

    The operands are ``x[T, B, I]``, ``w[D, H, I]``, ``r[D, H, H]``, both biases as ``[D, 2*H]``,
    the initial ``h[D, B, H]`` and, optionally, the samples' ``lengths[B]``. The results are every
    ``h`` as ``[T, D, B, H]``, with 0 past a sample's length, and the last one, or 0 for length 0.
    ``backwards`` and ``activations`` have an entry for each direction. Unless ``clip`` is None,
    what goes into a gate is clipped to that magnitude.
    """

    gates = 1

    def cell(self, m: Algebra, weights: Weights) -> tuple[Any, Step]:
        (f,) = weights.activations

        def step(m: Algebra, x: Any, h: Any) -> Sequence[Any]:
            return (self.gate(m, f, m.add(x, m.matmul(h, weights.recurrence))),)

        return m.add(weights.input_bias, weights.recurrence_bias), step


@frozen
class Gru(Recurrent):
    """A gated recurrent unit. It is laid out as ``rnn``, with the gates update, reset and hidden.

    With ``linear_before_reset``, the reset gate scales the state's product rather than the state.
    """

    gates = 3

    linear_before_reset: bool = False

    def cell(self, m: Algebra, weights: Weights) -> tuple[Any, Step]:
        (f, g), size = weights.activations, weights.size
        halves = [2 * size, size]

        def gates(m: Algebra, x: Any, recurred: Any) -> Sequence[Any]:
            return m.split(self.gate(m, f, m.add(x, recurred)), -1, [size, size])

        def blend(m: Algebra, update: Any, candidate: Any, h: Any) -> Sequence[Any]:
            fresh = m.mul(m.sub(1, update), self.gate(m, g, candidate))
            return (m.add(fresh, m.mul(update, h)),)

        def reset_after(m: Algebra, x: Any, h: Any) -> Sequence[Any]:
            recurred = m.add(m.matmul(h, weights.recurrence), weights.recurrence_bias)
            (x_gates, x_hidden), (h_gates, h_hidden) = (
                m.split(v, -1, halves) for v in (x, recurred)
            )
            update, reset = gates(m, x_gates, h_gates)
            return blend(m, update, m.add(x_hidden, m.mul(reset, h_hidden)), h)

        def reset_before(m: Algebra, x: Any, h: Any) -> Sequence[Any]:
            x_gates, x_hidden = m.split(x, -1, halves)
            update, reset = gates(m, x_gates, m.matmul(h, r_gates))
            return blend(m, update, m.add(x_hidden, m.matmul(m.mul(reset, h), r_hidden)), h)

        if self.linear_before_reset:
            return weights.input_bias, reset_after
        r_gates, r_hidden = m.split(weights.recurrence, -1, halves)
        return m.add(weights.input_bias, weights.recurrence_bias), reset_before


@frozen
class Lstm(Recurrent):
    """Long short-term memory. It is laid out as ``rnn``; the gates are input, output, forget, cell.

    The initial cell state follows the initial ``h``, and the final one is the last result. With
    ``peepholes``, the next operand is ``[D, 3*H]``: the cell state's weights in the first three
    gates. With ``coupled``, the forget gate is 1 less the input gate.
    """

    gates = 4
    states = 2

    peepholes: bool = False
    coupled: bool = False

    @property
    def has_peepholes(self) -> bool:
        return self.peepholes

    def cell(self, m: Algebra, weights: Weights) -> tuple[Any, Step]:
        (f, g, squash), size = weights.activations, weights.size

        def advance(m: Algebra, admit: Any, forget: Any, candidate: Any, c: Any) -> Any:
            kept = m.mul(m.sub(1, admit) if self.coupled else forget, c)
            return m.add(kept, m.mul(admit, self.gate(m, g, candidate)))

        def plain(m: Algebra, x: Any, h: Any, c: Any) -> Sequence[Any]:
            sums = m.add(x, m.matmul(h, weights.recurrence))
            gates, candidate = m.split(sums, -1, [3 * size, size])
            admit, emit, forget = m.split(self.gate(m, f, gates), -1, [size] * 3)
            c = advance(m, admit, forget, candidate, c)
            return m.mul(emit, squash(m, c)), c

        def peeping(m: Algebra, x: Any, h: Any, c: Any) -> Sequence[Any]:
            *sums, candidate = m.split(m.add(x, m.matmul(h, weights.recurrence)), -1, [size] * 4)

            def gate(index: int, c: Any) -> Any:
                return self.gate(m, f, m.add(sums[index], m.mul(peepholes[index], c)))

            c = advance(m, gate(0, c), gate(2, c), candidate, c)
            return m.mul(gate(1, c), squash(m, c)), c

        peepholes = m.split(weights.peepholes, -1, [size] * 3) if self.peepholes else []
        bias = m.add(weights.input_bias, weights.recurrence_bias)
        return bias, peeping if self.peepholes else plain
