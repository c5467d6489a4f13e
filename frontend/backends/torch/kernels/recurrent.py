"""Recurrent layers, in the forms that PyTorch has kernels for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

import ir
from frontend.backends.torch.kernels.unsigned import Kernel
from frontend.backends.torch.tensors import Tensor


def is_plain(node: ir.Node) -> bool:
    """The usual activations, no clip, and samples of one length."""
    match op := node.op:
        case ir.ops.Lstm(clip=None, peepholes=False, coupled=False):
            usual, operands = ["Sigmoid", "Tanh", "Tanh"], 6
        case ir.ops.Gru(clip=None, linear_before_reset=True):
            usual, operands = ["Sigmoid", "Tanh"], 5
        case ir.ops.Rnn(clip=None):
            usual, operands = ["Tanh"], 5
        case _:
            return False
    functions = ([activation.function for activation in each] for each in op.activations)
    return len(node.inputs) == operands and all(found == usual for found in functions)


def _layer(
    kernel: Kernel, gates: Sequence[int], *operands: Tensor, backwards: Sequence[bool], **_: Any
) -> tuple[Tensor, ...]:
    """``gates`` lists the IR's in PyTorch's order."""
    x, w, r, biases, *states = operands
    if 0 in (*x.shape[:2], r.shape[2]):
        return x.new_zeros(x.shape[0], *states[0].shape), *map(torch.zeros_like, states)
    directions = []
    for i, is_backwards in enumerate(backwards):
        by_gate = (weight.chunk(len(gates)) for weight in (w[i], r[i], *biases[i].chunk(2)))
        weights = [torch.cat([parts[gate] for gate in gates]) for parts in by_gate]
        state = [initial[i : i + 1].contiguous() for initial in states]
        y, *last = kernel(
            x.flip(0) if is_backwards else x,
            state if len(state) > 1 else state[0],
            weights,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=False,
        )
        directions.append((y.flip(0) if is_backwards else y, *last))
    every, *finals = zip(*directions, strict=True)
    return torch.stack(every, 1), *map(torch.cat, finals)


ON_FLOATS: dict[str, Kernel] = {
    "lstm": partial(_layer, torch.lstm, (0, 2, 3, 1)),
    "gru": partial(_layer, torch.gru, (1, 0, 2)),
    "rnn": partial(_layer, torch.rnn_tanh, (0,)),
}
