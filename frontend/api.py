"""What the package exports."""

from frontend.backends.jax import to_jax
from frontend.backends.stablehlo import to_stablehlo
from frontend.backends.torch import to_torch
from frontend.comparison import compare
from frontend.conversion import convert
from frontend.export import to_onnx
from frontend.onnx_backend import Backend as backend  # noqa: N813
from frontend.onnx_backend import as_backend
from frontend.replacing import replace_weights
from opsets.errors import ConversionError, InvalidModelError, LimitError, UnsupportedError

__all__ = [
    "ConversionError",
    "InvalidModelError",
    "LimitError",
    "UnsupportedError",
    "as_backend",
    "backend",
    "compare",
    "convert",
    "replace_weights",
    "to_jax",
    "to_onnx",
    "to_stablehlo",
    "to_torch",
]
