"""The functions that a recurrent cell can apply to its gates."""

from __future__ import annotations

from enum import StrEnum
from typing import Any

from attrs import field, frozen

from ir.ops import activations as ops
from ir.ops.recurrent.algebra import Algebra


class Function(StrEnum):
    """Each value is the function's usual name."""

    RELU = "Relu"
    TANH = "Tanh"
    SIGMOID = "Sigmoid"
    AFFINE = "Affine"
    LEAKY_RELU = "LeakyRelu"
    THRESHOLDED_RELU = "ThresholdedRelu"
    SCALED_TANH = "ScaledTanh"
    HARD_SIGMOID = "HardSigmoid"
    ELU = "Elu"
    SOFTSIGN = "Softsign"
    SOFTPLUS = "Softplus"


@frozen(repr=False)
class Activation:
    """A function with its parameters: none, alpha, or alpha and beta."""

    function: Function = field(converter=Function)
    parameters: tuple[float, ...] = ()

    def __call__(self, m: Algebra, x: Any) -> Any:
        return _FORMULAS[self.function](m, x, *self.parameters)

    def __repr__(self) -> str:
        spelled = ", ".join(f"{parameter:.7g}" for parameter in self.parameters)
        return self.function.name.lower() + (spelled and f"({spelled})")


_SIGMOID = ops.Sigmoid()

_FORMULAS: dict[Function, Any] = {
    Function.RELU: lambda m, x: m.emit(ops.Relu(), x),
    Function.TANH: lambda m, x: m.tanh(x),
    Function.SIGMOID: lambda m, x: m.emit(_SIGMOID, x),
    Function.AFFINE: lambda m, x, alpha, beta: m.add(m.mul(x, alpha), beta),
    Function.LEAKY_RELU: lambda m, x, alpha: m.emit(ops.LeakyRelu(alpha), x),
    Function.THRESHOLDED_RELU: lambda m, x, alpha: m.select(m.ge(x, alpha), x, 0),
    Function.SCALED_TANH: lambda m, x, alpha, beta: m.mul(m.tanh(m.mul(x, beta)), alpha),
    Function.HARD_SIGMOID: lambda m, x, alpha, beta: m.emit(ops.HardSigmoid(alpha, beta), x),
    Function.ELU: lambda m, x, alpha: m.emit(ops.Elu(alpha), x),
    Function.SOFTSIGN: lambda m, x: m.div(x, m.add(m.abs(x), 1)),
    Function.SOFTPLUS: lambda m, x: m.emit(ops.Softplus(), x),
}
