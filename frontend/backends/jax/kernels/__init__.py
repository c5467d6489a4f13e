"""The table of kernels, and the nodes that each serves. ``ir.legalize`` spells the rest in them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp

import ir
from frontend.backends.jax.kernels import convolution, elementwise, layers, moving, reductions

KERNELS: dict[str, Callable[..., Any]] = {
    **elementwise.KERNELS,
    **moving.KERNELS,
    **reductions.KERNELS,
    **layers.KERNELS,
    **convolution.KERNELS,
}

_ONLY_FLOATS = {"pow", "conv", "top_k"}
_IN_HALVES = {"matmul", "conv", "conv_transpose", "einsum"}
"""These take 16-bit floats as they are, for an accelerator's sake, and sum them in float32."""


def _serves(name: str, node: ir.Node) -> bool:
    widths = [x.dtype.itemsize for x in node.inputs if jnp.issubdtype(x.dtype, jnp.floating)]
    if not widths:
        return name not in _ONLY_FLOATS
    if node.op.widens and min(widths) < (2 if name in _IN_HALVES else 4):
        return False
    return not isinstance(node.op, ir.ops.TopK) or node.op.largest


TESTS = {name: partial(_serves, name) for name in KERNELS}
