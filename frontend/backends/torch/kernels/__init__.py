"""The table of kernels, and the nodes that each serves. ``ir.legalize`` spells the rest in them."""

from __future__ import annotations

from functools import partial

import ir
from frontend.backends.torch.kernels import (
    casts,
    elementwise,
    layers,
    layout,
    recurrent,
    reductions,
    windows,
)
from frontend.backends.torch.kernels.unsigned import Kernel
from frontend.backends.torch.tensors import FLOATS, HELD_AS, SUB_BYTE, UNSIGNED, Placement

_ON_FLOATS = {
    **elementwise.ON_FLOATS,
    **layers.ON_FLOATS,
    **recurrent.ON_FLOATS,
    **reductions.ON_FLOATS,
    **windows.ON_FLOATS,
}
_KERNELS = {
    **elementwise.KERNELS,
    **layers.KERNELS,
    **layout.KERNELS,
    **reductions.KERNELS,
    **windows.KERNELS,
    **_ON_FLOATS,
}
_PLACED: dict[str, Kernel] = {
    "cast": casts.cast,
    "bitcast": casts.bitcast,
    "iota": layout.iota,
    "random_uniform": layout.random_uniform,
}
"""These are told the dtype of their result, or have no operand to take a device from."""


def kernels_for(placement: Placement) -> dict[str, Kernel]:
    return _KERNELS | {name: partial(kernel, placement) for name, kernel in _PLACED.items()}


def _serves(node: ir.Node) -> bool:
    op, x = node.op, node.inputs[0]
    if op.name in _ON_FLOATS and HELD_AS.get(x.dtype) not in FLOATS:
        return False
    match op:
        case ir.ops.Conv() | ir.ops.ConvTranspose() | ir.ops.IntegerConv():
            return x.rank <= 5
        case ir.ops.Normalize() | ir.ops.RmsNorm():
            return op.axis < x.rank
        case ir.ops.Attention():
            return op.softcap is None
        case ir.ops.Lstm() | ir.ops.Gru() | ir.ops.Rnn():
            return recurrent.is_plain(node)
        case ir.ops.Take() | ir.ops.TakeAlong():
            return x.type.shape is not None
        case ir.ops.Pow():
            return HELD_AS.get(x.dtype) not in UNSIGNED
        case ir.ops.Bitcast():
            return x.dtype not in SUB_BYTE and op.dtype not in SUB_BYTE
    return True


TARGET = ir.Target(dict.fromkeys([*_KERNELS, *_PLACED], _serves))
