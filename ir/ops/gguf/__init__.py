"""Decoding the block-quantized formats of GGUF."""

from ir.ops.gguf.dequantize import DequantizePacked
from ir.ops.gguf.formats import FORMATS

__all__ = ["FORMATS", "DequantizePacked"]
