"""The ONNX spelling of each op, a module to a family. Importing them fills the table."""

from frontend.export.spellings import (
    bits,
    containers,
    control,
    elementwise,
    indexing,
    layout,
    linear,
    maps,
    normalization,
    quantization,
    recurrent,
    reductions,
    sampling,
    sizes,
    text,
    windows,
)

__all__ = [
    "bits",
    "containers",
    "control",
    "elementwise",
    "indexing",
    "layout",
    "linear",
    "maps",
    "normalization",
    "quantization",
    "recurrent",
    "reductions",
    "sampling",
    "sizes",
    "text",
    "windows",
]
