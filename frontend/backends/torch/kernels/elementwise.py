"""Arithmetic and activations."""

from __future__ import annotations

import math

import torch
from torch.nn import functional

from frontend.backends.torch.kernels import unsigned
from frontend.backends.torch.kernels.unsigned import Kernel, moving, ordering, ranking, wrapping
from frontend.backends.torch.tensors import UNSIGNED, Tensor, bits


def _div(x: Tensor, y: Tensor) -> Tensor:
    if x.is_floating_point():
        return x / y
    if x.dtype in UNSIGNED:
        return unsigned.div(x, y)
    negates = (y == -1) & x.dtype.is_signed  # the processor traps on the least integer over -1
    return torch.where(negates, -x, torch.div(x, y.masked_fill(negates, 1), rounding_mode="trunc"))


def _rem(x: Tensor, y: Tensor) -> Tensor:
    if x.is_floating_point():
        return torch.fmod(x, y)
    return (bits(x) - bits(_div(x, y)) * bits(y)).view(x.dtype)


def _tail_gelu(x: Tensor) -> Tensor:
    tail = torch.erfc(x * -math.sqrt(0.5))
    return torch.addcmul(x.new_zeros(()), x, tail, value=0.5)


def _swish(x: Tensor, alpha: float) -> Tensor:
    return functional.silu(x) if alpha == 1 else x * torch.sigmoid(alpha * x)


KERNELS: dict[str, Kernel] = {
    "abs": lambda x: x if x.dtype in UNSIGNED else x.abs(),
    "neg": wrapping(torch.neg),
    "floor": torch.floor,
    "round": torch.round,
    "sqrt": torch.sqrt,
    "exp": torch.exp,
    "expm1": torch.expm1,
    "log": torch.log,
    "log1p": torch.log1p,
    "sin": torch.sin,
    "cos": torch.cos,
    "tan": torch.tan,
    "asin": torch.asin,
    "acos": torch.acos,
    "atan": torch.atan,
    "atan2": torch.atan2,
    "sinh": torch.sinh,
    "cosh": torch.cosh,
    "tanh": torch.tanh,
    "asinh": torch.asinh,
    "acosh": torch.acosh,
    "atanh": torch.atanh,
    "erf": torch.erf,
    "add": wrapping(torch.add),
    "sub": wrapping(torch.sub),
    "mul": wrapping(torch.mul),
    "div": _div,
    "rem": _rem,
    "pow": torch.pow,
    "max": ordering(torch.maximum),
    "min": ordering(torch.minimum),
    "not": wrapping(torch.bitwise_not),
    "and": wrapping(torch.bitwise_and),
    "or": wrapping(torch.bitwise_or),
    "xor": wrapping(torch.bitwise_xor),
    "shl": wrapping(torch.bitwise_left_shift),
    "shr": lambda x, y: unsigned.shr(x, y) if x.dtype in UNSIGNED else x >> y,
    "eq": ranking(torch.eq),
    "lt": ranking(torch.lt),
    "le": ranking(torch.le),
    "select": moving(torch.where),
}

ON_FLOATS: dict[str, Kernel] = {
    "clip": torch.clamp,
    "relu": torch.relu,
    "leaky_relu": lambda x, alpha: functional.leaky_relu(x, alpha),
    "elu": functional.elu,
    "gelu": lambda x, approximate: functional.gelu(x, approximate=("none", "tanh")[approximate]),
    "torch_tail_gelu": _tail_gelu,
    "sigmoid": torch.sigmoid,
    "swish": _swish,
    "hard_swish": functional.hardswish,
    "softplus": lambda x: functional.softplus(x, threshold=40),  # where a double equals x
}
