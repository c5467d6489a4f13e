"""Running a cell over time, in each direction: all that the recurrent layers have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from attrs import frozen

from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, INDICES, Array
from ir.core.emitter import Emitter
from ir.core.errors import EvaluationError, TypingError
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched, batch_merged
from ir.ops.control import scan
from ir.ops.recurrent.activation import Activation
from ir.ops.recurrent.algebra import Algebra, OnArrays
from ir.ops.rules import common_dtype, require_rank, require_shape

Step: TypeAlias = Callable[..., Sequence[Any]]
"""``(algebra, projected input, *state) -> state``. The first state is the step's output."""

_BAD_LENGTHS = "each sequence length must lie between 0 and the number of time steps"


class Weights(NamedTuple):
    """One direction's share of what a cell needs, as arrays or as values."""

    size: Size
    recurrence: Any
    """Transposed, so that a state multiplies it from the left."""
    input_bias: Any
    recurrence_bias: Any
    peepholes: Any
    activations: Sequence[Activation]


class Operands(NamedTuple):
    x: Any
    w: Any
    r: Any
    bias: Any
    initial: Sequence[Any]
    peepholes: Any
    lengths: Any


@frozen
class Recurrent(Composite):
    """A layer of ``G`` gates and ``H`` units that runs over ``T`` steps in ``D`` directions.

    The operands are ``x[T, B, I]``, ``w[D, G*H, I]``, ``r[D, G*H, H]``, the biases of both as
    ``[D, 2*G*H]``, each initial state as ``[D, B, H]``, any peepholes and, optionally, the
    samples' ``lengths[B]``. The results are the outputs ``[T, D, B, H]``, which are 0 past a
    sample's length, and each final state, which is 0 where the given length is 0.
    """

    widens = True
    gates: ClassVar[int]
    states: ClassVar[int] = 1

    backwards: tuple[bool, ...]
    """For each direction, whether it starts at a sample's last step."""
    activations: tuple[tuple[Activation, ...], ...]
    """For each direction."""
    clip: float | None = None
    """A bound on what goes into the gates' activations."""

    def cell(self, m: Algebra, weights: Weights) -> tuple[Any, Step]:
        """The bias to add to the projected input, and the step."""
        raise NotImplementedError

    @property
    def has_peepholes(self) -> bool:
        return False

    def named(self, operands: Sequence[Any]) -> Operands:
        """The operands by name; one that is absent is None."""
        x, w, r, bias, *rest = operands
        initial, rest = rest[: self.states], rest[self.states :]
        peepholes = rest.pop(0) if self.has_peepholes else None
        return Operands(x, w, r, bias, initial, peepholes, rest[0] if rest else None)

    def infer(self, b: Emitter, *operands: Value) -> tuple[Type, ...]:
        least = 4 + self.states + self.has_peepholes
        if len(operands) not in (least, least + 1):
            raise TypingError(f"{self.name} does not take {len(operands)} operands")
        x, w, r, bias, initial, peepholes, lengths = self.named(operands)
        dtype = common_dtype(*(v for v in operands if v is not lengths), among=FLOATS)
        require_rank(x, "the input", 3, 3)
        require_rank(r, "the recurrence weight", 3, 3)
        (steps, batch, features), size, ways = x.shape, r.shape[2], len(self.backwards)
        if len(self.activations) != ways:
            raise TypingError("each direction needs its activations")
        require_shape(b, r.shape, (ways, self.gates * size, size), "the recurrence weight")
        require_shape(b, w.shape, (ways, self.gates * size, features), "the input weight")
        require_shape(b, bias.shape, (ways, 2 * self.gates * size), "the bias")
        for state in initial:
            require_shape(b, state.shape, (ways, batch, size), "an initial state")
        if peepholes is not None:
            require_shape(b, peepholes.shape, (ways, 3 * size), "the peephole weight")
        if lengths is not None:
            common_dtype(lengths, among=INDICES)
            require_shape(b, lengths.shape, (batch,), "the vector of sequence lengths")
        final = [TensorType(dtype, (ways, batch, size))] * self.states
        return TensorType(dtype, (steps, ways, batch, size)), *final

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        features, size = operands[0].shape[2], results[0].shape[3]
        return 2 * dims.product(results[0].shape) * self.gates * (features + size)

    def evaluate(self, *operands: Array) -> tuple[Array, ...]:
        given = self.named(operands)
        (steps, batch, _), lengths = given.x.shape, given.lengths
        if lengths is not None and ((lengths < 0) | (lengths > steps)).any():
            raise EvaluationError(_BAD_LENGTHS)
        ways = range(len(self.backwards))
        outputs = np.zeros((steps, len(ways), batch, given.r.shape[2]), given.x.dtype)
        finals = [self._run(given, way, outputs[:, way]) for way in ways]
        states = [np.stack(state) for state in zip(*finals, strict=True)]
        if lengths is not None:
            states = [np.where(lengths[:, None] > 0, state, 0) for state in states]
        return outputs, *states

    def _run(self, given: Operands, way: int, outputs: Array) -> Sequence[Array]:
        """Fill in one direction's outputs, and return its final state."""
        m, (steps, batch, features) = OnArrays(), given.x.shape
        recurrence = given.r[way].T
        if batch > 1 and steps > 1:  # BLAS is faster on a few rows if nothing is transposed
            recurrence = np.ascontiguousarray(recurrence)
        bias, step = self._cell_for(m, given, way, recurrence, lambda x: x[way])
        projected = given.x.reshape(steps * batch, features) @ given.w[way].T
        projected += bias
        projected = projected.reshape(steps, batch, len(bias))
        lengths = np.full(batch, steps) if given.lengths is None else given.lengths
        shortest, longest = lengths.min(initial=steps), lengths.max(initial=0)
        state: Sequence[Array] = [initial[way] for initial in given.initial]
        for t in range(longest)[:: -1 if self.backwards[way] else 1]:
            new = step(m, projected[t], *state)
            if t < shortest:
                state, outputs[t] = new, new[0]
            else:
                active = (t < lengths)[:, None]
                state = [np.where(active, *pair) for pair in zip(new, state, strict=True)]
                np.copyto(outputs[t], new[0], where=active)
        return state

    def decompose(self, b: Emitter, *operands: Value) -> tuple[Value, ...]:
        given = self.named(operands)
        if given.lengths is not None:
            lengths = b.unsqueeze(b.cast(given.lengths, np.dtype(np.int64)), 1)
            b.check(b.and_(b.le(0, lengths), b.le(lengths, given.x.shape[0])), _BAD_LENGTHS)
            given = given._replace(lengths=lengths)
        ways = [self._scan(b, given, way) for way in range(len(self.backwards))]
        *finals, outputs = zip(*ways, strict=True)
        states = [b.stack(final, 0) for final in finals]
        if given.lengths is not None:
            states = [b.select(b.gt(given.lengths, 0), state, 0) for state in states]
        return b.stack(outputs, 1), *states

    def _scan(self, b: Emitter, given: Operands, way: int) -> list[Value]:
        """One direction's final state, and then its outputs."""

        def share(x: Value) -> Value:
            return b.take(x, way, 0)

        def in_order(x: Value) -> Value:
            return b.reverse(x, 0) if self.backwards[way] else x

        def whole_batch(inner: Emitter, *arguments: Value) -> list[Value]:
            *state, x = arguments
            new = step(inner, x, *state)
            return [*new, new[0]]

        def active_samples(inner: Emitter, *arguments: Value) -> list[Value]:
            *state, x, t = arguments
            new, active = step(inner, x, *state), inner.lt(t, given.lengths)
            kept = [inner.select(active, *pair) for pair in zip(new, state, strict=True)]
            return [*kept, inner.select(active, new[0], 0)]

        bias, step = self._cell_for(b, given, way, b.transpose(share(given.r), [1, 0]), share)
        projected = b.add(b.matmul(given.x, b.transpose(share(given.w), [1, 0])), bias)
        initial, scanned = list(map(share, given.initial)), [in_order(projected)]
        if given.lengths is None:
            *final, outputs = scan(b, whole_batch, initial, scanned)
        else:
            times = in_order(b.iota(given.x.shape[0]))
            *final, outputs = scan(b, active_samples, initial, [*scanned, times])
        return [*final, in_order(outputs)]

    def _cell_for(
        self, m: Algebra, given: Operands, way: int, recurrence: Any, share: Callable[[Any], Any]
    ) -> tuple[Any, Step]:
        size = given.r.shape[2]
        first, second = m.split(share(given.bias), -1, [self.gates * size] * 2)
        peepholes = None if given.peepholes is None else share(given.peepholes)
        weights = Weights(size, recurrence, first, second, peepholes, self.activations[way])
        return self.cell(m, weights)

    def gate(self, m: Algebra, activation: Activation, x: Any) -> Any:
        return activation(m, x if self.clip is None else m.clamp(x, -self.clip, self.clip))

    def batch(self, b: Emitter, *operands: Batched) -> tuple[Batched, ...] | None:
        states = [1] * self.states
        axes = [1, None, None, None, *states, *[None] * self.has_peepholes, 0]
        return batch_merged(self, b, operands, axes[: len(operands)], [2, *states])
