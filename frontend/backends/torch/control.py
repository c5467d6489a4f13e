"""Branches and loops that the data steers, as the operators behind ``torch.cond`` and its kin."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

import ir
from frontend.backends.torch.tensors import FLOATS, Tensor

_OPERATORS = torch.ops.higher_order


def keeps_shapes(node: ir.Node) -> bool:
    """Whether it handles only tensors, of shapes that the branch or the trips do not decide."""
    if not all(isinstance(x.type, ir.TensorType) for x in (*node.inputs, *node.outputs)):
        return False
    found, *others = ([x.type for x in graph.outputs.values()] for graph in node.op.subgraphs)
    if isinstance(node.op, ir.ops.While):
        initial = [x.type for x in node.inputs[: node.op.states]]
        return found[:-1] == initial == [x.type for x in node.outputs]
    return [found] == others


def decides_its_end(loop: ir.Node) -> bool:
    """Whether the body computes the next trip's condition."""
    return [*loop.op.subgraphs[0].outputs.values()][-1].constant is None


def branch(condition: Tensor, then: Any, otherwise: Any) -> Sequence[Tensor]:
    operands, over = _captured(then, otherwise)
    return list(
        _OPERATORS.cond(
            condition != 0,
            lambda *tensors: _fresh(over(then, tensors)()),
            lambda *tensors: _fresh(over(otherwise, tensors)()),
            operands,
        )
    )


def while_loop(
    body: Any, state: Sequence[Tensor], condition: Tensor, limit: Tensor
) -> Sequence[Tensor]:
    operands, over = _captured(body)

    def step(trip: Tensor, _: Tensor, limit: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
        new, _, again = over(body, rest[len(state) :])(trip, rest[: len(state)])
        return _fresh([trip + 1, torch.zeros_like(trip) + again != 0, limit, *new])

    def goes_on(trip: Tensor, again: Tensor, limit: Tensor, *_: Tensor) -> Tensor:
        return again & (trip < limit)

    # PyTorch passes no gradient from trip to trip through a state that starts without one.
    if trained := [x for x in (*state, *operands) if x.requires_grad]:
        zero = trained[0].reshape(-1)[:0].sum()
        state = [x - zero.to(x.dtype) if x.dtype in FLOATS else x for x in state]
    carried = _fresh([torch.zeros_like(limit), condition != 0, limit, *state])
    return list(_OPERATORS.while_loop(goes_on, step, carried, operands)[3:])


def _captured(*bodies: Any) -> tuple[tuple[Tensor, ...], Callable[..., Any]]:
    """The tensors that the bodies read, once each, and a way to have a body read others."""
    distinct = {id(x): x for body in bodies for x in body.captures}
    positions = {key: position for position, key in enumerate(distinct)}

    def over(body: Any, tensors: Sequence[Tensor]) -> Any:
        return body.over([tensors[positions[id(x)]] for x in body.captures])

    return _fresh([*distinct.values()]), over


def _fresh(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """These operators refuse tensors that share memory, or whose strides change."""
    return tuple(x.clone(memory_format=torch.contiguous_format) for x in tensors)
