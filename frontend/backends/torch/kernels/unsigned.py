"""Kernels on the dtypes that PyTorch stores but does not compute with, by way of their bits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch

from frontend.backends.torch.tensors import FLOAT8, SIGNED, UNSIGNED, Tensor, bits

Kernel: TypeAlias = Callable[..., Any]


def _on_bits(
    kernel: Kernel, dtypes: set[Any], ordered: bool = False, keeps_dtype: bool = True
) -> Kernel:
    """Run a kernel on ``dtypes`` as signed integers. Flipping the top bit keeps their order."""

    def run(*operands: Any, **attributes: Any) -> Any:
        lacking = [getattr(x, "dtype", None) in dtypes for x in operands]
        if not any(lacking):
            return kernel(*operands, **attributes)
        dtype = operands[lacking.index(True)].dtype
        flip = torch.iinfo(SIGNED[dtype.itemsize]).min if ordered else 0
        signed = [bits(x) ^ flip if it else x for x, it in zip(operands, lacking, strict=True)]
        y = kernel(*signed, **attributes)
        return (y ^ flip).view(dtype) if keeps_dtype else y

    return run


moving = partial(_on_bits, dtypes=UNSIGNED | FLOAT8)
wrapping = partial(_on_bits, dtypes=UNSIGNED)
ordering = partial(_on_bits, dtypes=UNSIGNED, ordered=True)
ranking = partial(ordering, keeps_dtype=False)


def combining(kernel: Kernel) -> Kernel:
    """The kernel on any dtype. What that takes depends on the combiner."""
    adapters = {None: moving, "sum": wrapping, "prod": wrapping, "max": ordering, "min": ordering}
    adapted = {combiner: adapt(kernel) for combiner, adapt in adapters.items()}
    return lambda *operands, **attributes: adapted[attributes["combiner"]](*operands, **attributes)


def _halved(x: Tensor) -> Tensor:
    """The bits shifted right once, which leaves them not negative."""
    return (bits(x) >> 1) & torch.iinfo(bits(x).dtype).max


def shr(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(bits(y) == 0, bits(x), _halved(x) >> (bits(y) - 1)).view(x.dtype)


def div(x: Tensor, y: Tensor) -> Tensor:
    """Dividing half of ``x`` gives all of the quotient but its last bit."""
    most = torch.where(bits(y) < 0, 0, _halved(x) // bits(y) * 2)
    rest = (bits(x) - most * bits(y)).view(x.dtype)
    return (most + ranking(torch.ge)(rest, y)).view(x.dtype)
