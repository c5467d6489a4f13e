"""Making, arranging and indexing tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from frontend.backends.torch.kernels.unsigned import Kernel, combining, moving
from frontend.backends.torch.tensors import DType, Placement, Tensor


def iota(placement: Placement, length: Any) -> Tensor:
    return torch.arange(length, device=placement.device)


def random_uniform(
    placement: Placement, shape: Sequence[Any], dtype: DType, seed: int | None
) -> Tensor:
    device = placement.device
    seeded = {} if seed is None else {"generator": torch.Generator(device).manual_seed(seed)}
    return torch.rand(shape, dtype=placement.dtype(dtype), device=device, **seeded)


def _slice(
    x: Tensor,
    starts: Sequence[Any],
    sizes: Sequence[Any],
    axes: Sequence[int],
    steps: Sequence[int],
) -> Tensor:
    for axis, start, size, step in zip(axes, starts, sizes, steps, strict=True):
        if size == 0:
            x = x.narrow(axis, 0, 0)
        elif step == 1 or size == 1:  # a huge step would overflow the stride
            x = x.narrow(axis, start, size)
        else:
            x = x.narrow(axis, start, (size - 1) * step + 1)
            x = x[(*[slice(None)] * axis, slice(None, None, step))]
    return x


def _pad(x: Tensor, fill: Tensor, before: Sequence[Any], after: Sequence[Any]) -> Tensor:
    for axis, counts in enumerate(zip(before, after, strict=True)):
        if not all(isinstance(count, int) and count == 0 for count in counts):
            first, last = (fill.expand(*x.shape[:axis], n, *x.shape[axis + 1 :]) for n in counts)
            x = torch.cat([first, x, last], axis)
    return x


def _gather(x: Tensor, *indices: Tensor, axis: int = 0) -> Tensor:
    """PyTorch reads an index of rank 0 on the host, which a trace cannot do."""
    whole = [slice(None)] * axis
    if all(index.ndim for index in indices):
        return x[(*whole, *indices)]
    vectors = [index.unsqueeze(0) for index in torch.broadcast_tensors(*indices)]
    return x[(*whole, *vectors)].squeeze(axis)


def _take_along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return x.gather(axis, torch.where(indices < 0, indices + x.shape[axis], indices).long())


def _scatter(x: Tensor, updates: Tensor, *indices: Tensor, combiner: str | None) -> Tensor:
    leading, row = x.shape[: len(indices)], x.shape[len(indices) :]
    rows = x.reshape(math.prod(leading), math.prod(row))
    places = torch.arange(rows.shape[0], device=x.device).reshape(leading)
    targets = _gather(places, *indices).reshape(-1)
    updates = updates.reshape(targets.shape[0], rows.shape[1])
    if combiner is None:
        # PyTorch does not say which of two writes wins, so all but the last go to a spare row.
        order = torch.arange(targets.shape[0], device=x.device)
        last = order.new_zeros(rows.shape[0]).scatter_reduce(0, targets, order, "amax")
        targets = torch.where(last[targets] == order, targets, rows.shape[0])
        spared = torch.cat([rows, rows.new_zeros(1, rows.shape[1])])
        return spared.index_put_((targets,), updates)[:-1].reshape(x.shape)
    how = {"max": "amax", "min": "amin"}.get(combiner, combiner)
    return rows.scatter_reduce(0, targets[:, None].expand_as(updates), updates, how).view(x.shape)


KERNELS: dict[str, Kernel] = {
    "reshape": torch.reshape,
    "broadcast": torch.broadcast_to,
    "transpose": lambda x, order: x.permute(order),
    "reverse": moving(lambda x, axes: x.flip(axes)),
    "concat": moving(lambda *parts, axis: torch.cat(parts, axis)),
    "slice": _slice,
    "pad": moving(_pad),
    "gather": moving(_gather),
    "take": moving(_gather),
    "take_along": moving(_take_along),
    "scatter": combining(_scatter),
    "nonzero": lambda mask: mask.nonzero()[:, 0],
}
