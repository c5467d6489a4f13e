"""The recipes, a module to a family of operators."""

from tests.differential.families import (
    control,
    elementwise,
    indexing,
    layout,
    linear,
    normalization,
    quantization,
    recurrent,
    reductions,
    sampling,
    signal,
    sizes,
    windows,
)

__all__ = [
    "control",
    "elementwise",
    "indexing",
    "layout",
    "linear",
    "normalization",
    "quantization",
    "recurrent",
    "reductions",
    "sampling",
    "signal",
    "sizes",
    "windows",
]
