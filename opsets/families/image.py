"""Image decoding."""

from __future__ import annotations

from ir import Builder, Value
from ir.ops.image import DecodeImage
from opsets import Node, translates

_GRAY_AND_REVERSED = {"RGB": (False, False), "BGR": (False, True), "Grayscale": (True, False)}


@translates("ImageDecoder", 20)
def image_decoder(b: Builder, node: Node) -> Value:
    gray, is_reversed = node.choice("pixel_format", _GRAY_AND_REVERSED)
    pixels = b.emit(DecodeImage(gray), *node.inputs)
    return b.reverse(pixels, 2) if is_reversed else pixels
