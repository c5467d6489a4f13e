"""Elementwise kernels that write to a given block of floats, which may be one of the operands."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from attrs import frozen

from ir.core.dtypes import FLOAT32, FLOAT64, Array, DType
from ir.core.op import Op, read_only
from ir.ops import activations, elementwise
from ir.runtime.fast import erf
from ir.runtime.fast.exact_erf import ExactErf, exact_erf
from ir.runtime.fast.memory import Fused

LARGEST_BLOCK = 1 << 17

_ZEROS = {dtype: read_only(np.zeros(LARGEST_BLOCK, dtype)) for dtype in (FLOAT32, FLOAT64)}


class InPlace(NamedTuple):
    """``kernel(*operands, out, *spare)``, where each spare block may be written to."""

    kernel: Callable[..., Any]
    spare: int = 0


def _relu(x: Array, out: Array) -> None:
    # NumPy vectorises the maximum of two arrays, but not that of an array and a number.
    np.maximum(x, _ZEROS[x.dtype][: out.size].reshape(out.shape), out=out)


def _leaky_relu(alpha: float, x: Array, out: Array, spare: Array) -> None:
    np.maximum(x, np.multiply(x, alpha, spare), out=out)


def _sigmoid(x: Array, out: Array) -> None:
    np.exp(np.negative(x, out), out)
    np.divide(1, np.add(out, 1, out), out)


def _by_definition(op: Op, *arrays: Array) -> None:
    """The op's own kernel, whose temporary arrays are at least small enough to stay in cache."""
    *operands, out = arrays
    out[...] = op.evaluate(*operands)


_UFUNCS: dict[type[Op], Callable[..., Any]] = {
    elementwise.Add: np.add,
    elementwise.Sub: np.subtract,
    elementwise.Mul: np.multiply,
    elementwise.Div: np.divide,
    elementwise.Neg: np.negative,
    elementwise.Abs: np.abs,
    elementwise.Floor: np.floor,
    elementwise.Round: np.rint,
    elementwise.Sqrt: np.sqrt,
    elementwise.Exp: np.exp,
    elementwise.Log: np.log,
    elementwise.Sin: np.sin,
    elementwise.Cos: np.cos,
    elementwise.Tanh: np.tanh,
    elementwise.Max: lambda x, y, out: np.maximum(x, y, out=out),
    elementwise.Min: lambda x, y, out: np.minimum(x, y, out=out),
    activations.Clip: np.ndarray.clip,
    activations.Relu: _relu,
    activations.Sigmoid: _sigmoid,
}

ONE_PASS = frozenset({np.ndarray.clip, *(f for f in _UFUNCS.values() if isinstance(f, np.ufunc))})
"""These return ``out``, and on their own gain nothing from blocks."""

_WITH_TEMPORARIES = {
    activations.Elu,
    activations.Gelu,
    activations.HardSigmoid,
    activations.HardSwish,
    activations.LeakyRelu,
    activations.Prelu,
    activations.Softplus,
    activations.Swish,
}

SUPPORTED = frozenset({*_UFUNCS, *_WITH_TEMPORARIES, elementwise.Erf, ExactErf})
EXACT = SUPPORTED - {elementwise.Erf, activations.Gelu}


def in_place(op: Op, dtype: DType) -> InPlace:
    """The kernel for an op whose class is among ``SUPPORTED``."""
    match op:
        case ExactErf():
            return InPlace(exact_erf, 2)
        case elementwise.Erf() if dtype == FLOAT32:
            return InPlace(erf.erf, 2)
        case activations.Gelu(approximate=False) if dtype == FLOAT32:
            return InPlace(erf.gelu, 2)
        case activations.LeakyRelu(alpha=alpha) if 0 < alpha <= 1:
            return InPlace(partial(_leaky_relu, alpha), 1)
    return InPlace(_UFUNCS.get(type(op)) or partial(_by_definition, op))


@frozen
class OneBlock(Fused):
    """``plain`` by its kernel here, however small. To load SciPy's would delay the first run."""

    plain: Op

    def evaluate(self, x: Array) -> Array:
        kernel, spare = in_place(self.plain, x.dtype)
        out, *spares = (np.empty(x.shape, x.dtype) for _ in range(1 + spare))
        kernel(x, out, *spares)
        return out
