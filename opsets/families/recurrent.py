"""RNN, GRU and LSTM."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ir import Builder, Value
from ir.core import dims
from ir.ops.recurrent import Activation, Function, Gru, Lstm, Recurrent, Rnn
from opsets import Node, translates
from opsets.common import of_rank
from opsets.errors import InvalidModelError

BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
_FUNCTIONS = {function.value.lower(): function for function in Function}
_DEFAULT_PARAMETERS = {
    Function.AFFINE: (1.0, 0.0),
    Function.LEAKY_RELU: (0.01,),
    Function.THRESHOLDED_RELU: (1.0,),
    Function.SCALED_TANH: (1.0, 1.0),
    Function.HARD_SIGMOID: (0.2, 0.5),
    Function.ELU: (1.0,),
}


@translates("RNN", 1, 7, 14, 22)
def rnn(b: Builder, node: Node) -> list[Value]:
    return _layer(b, node, Rnn, ["Tanh"])


@translates("GRU", 1, 3, 7, 14, 22)
def gru(b: Builder, node: Node) -> list[Value]:
    make = partial(Gru, linear_before_reset=node.flag("linear_before_reset"))
    return _layer(b, node, make, ["Sigmoid", "Tanh"])


@translates("LSTM", 1, 7, 14, 22)
def lstm(b: Builder, node: Node) -> list[Value]:
    make = partial(
        Lstm, peepholes=node.optional("P") is not None, coupled=node.flag("input_forget")
    )
    return _layer(b, node, make, ["Sigmoid", "Tanh", "Tanh"])


def _layer(
    b: Builder, node: Node, make: Callable[..., Recurrent], functions: Sequence[str]
) -> list[Value]:
    node.ignore("output_sequence")  # it only says whether Y may be left out
    # GRU-1 misspells its default.
    backwards = node.choice("direction", BACKWARDS) if node.has("direction") else (False,)
    op = make(backwards, read_activations(node, functions, len(backwards)), read_clip(node))
    batch_first = node.flag("layout")

    def swapped(x: Value) -> Value:
        x = of_rank(b, x, 3, "an input or a state")
        return b.transpose(x, [1, 0, 2]) if batch_first else x

    def optional(name: str, rank: int) -> Value | None:
        given = node.optional(name)
        return given and of_rank(b, given, rank, f"input {name!r}")

    x, w, r = (of_rank(b, node.input(name), 3, f"input {name!r}") for name in "XWR")
    x, size = swapped(x), _hidden_size(b, node, r)
    bias = optional("B", 2) or b.full([len(backwards), 2 * op.gates * size], 0, x.dtype)
    initial = [
        swapped(state) if state else b.full([len(backwards), x.shape[1], size], 0, x.dtype)
        for state in map(node.optional, ["initial_h", "initial_c"][: op.states])
    ]
    extras = filter(None, [optional("P", 2), optional("sequence_lens", 1)])
    y, *final = b.apply(op, x, w, r, bias, *initial, *extras)
    return [b.move_axis(y, 2, 0) if batch_first else y, *map(swapped, final)]


def _hidden_size(b: Builder, node: Node, r: Value) -> dims.Size:
    if node.has("hidden_size"):
        size = node.integer("hidden_size")
        b.require(dims.equal(r.shape[2], size), f"'hidden_size' is {size}, but 'R' is {r.type}")
    return b.simplify(r.shape[2])


def read_clip(node: Node) -> float | None:
    clip = node.number("clip") if node.has("clip") else None
    if clip is not None and not clip >= 0:
        raise InvalidModelError(f"attribute 'clip' is {clip}, and must not be negative")
    return clip


def read_activations(
    node: Node, defaults: Sequence[str], ways: int
) -> tuple[tuple[Activation, ...], ...]:
    """The alphas and the betas go, in order, to those functions that take one."""
    each = len(defaults)
    names = (node.texts("activations") if node.has("activations") else ()) or [*defaults] * ways
    # RNN's own default names two functions, whatever the direction.
    if len(names) not in (each * ways, 2 if each == 1 else each * ways):
        raise InvalidModelError(f"'activations' has {len(names)} entries, and needs {each * ways}")
    supplies = [iter(node.numbers(name, ())) for name in ("activation_alpha", "activation_beta")]

    def activation(name: str) -> Activation:
        if (function := _FUNCTIONS.get(name.lower())) is None:
            known = ", ".join(function.value for function in Function)
            raise InvalidModelError(f"activation {name!r} is not one of {known}")
        return Activation(
            function, tuple(map(next, supplies, _DEFAULT_PARAMETERS.get(function, ())))
        )

    found = tuple(map(activation, names))
    return tuple(found[way * each :][:each] for way in range(ways))
