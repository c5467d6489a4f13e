"""Decoding an image file."""

from __future__ import annotations

import io

import numpy as np
from attrs import frozen

from ir.core.dtypes import UINT8, Array
from ir.core.emitter import Emitter
from ir.core.errors import EvaluationError, Hint
from ir.core.graph import Value
from ir.core.op import Op
from ir.core.types import VARYING, TensorType, Type
from ir.ops.rules import common_dtype

_FORMATS = ("BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")


@frozen
class DecodeImage(Op):
    """The uint8 ``[height, width, channels]`` pixels, RGB or gray, of the file in a uint8 tensor.

    It reads BMP, JPEG, JPEG 2000, PNG, PNM, TIFF and WebP. Anything else has height and width 0.
    """

    expands = True

    gray: bool = False

    @property
    def channels(self) -> int:
        return 1 if self.gray else 3

    def infer(self, b: Emitter, file: Value) -> Type:
        common_dtype(file, among=[UINT8])
        return TensorType(UINT8, (VARYING, VARYING, self.channels))

    def evaluate(self, file: Array) -> Array:
        try:
            from PIL import Image
        except ImportError:
            hint = Hint("Install it with: pip install 'onnx-frontend[images]'")
            raise EvaluationError("decoding an image needs Pillow", hint) from None
        try:
            with Image.open(io.BytesIO(file.tobytes()), formats=_FORMATS) as opened:
                image: Image.Image = opened
                if image.mode.startswith("I"):  # Pillow would clip 16-bit gray, not scale it
                    image = Image.fromarray((np.asarray(image) >> 8).astype(UINT8))
                return np.atleast_3d(np.array(image.convert("L" if self.gray else "RGB")))
        except Image.DecompressionBombError as error:
            raise EvaluationError(f"the image is too large: {error}") from error
        except (OSError, EOFError, SyntaxError, ValueError):  # Pillow's ways to say "corrupt"
            return np.empty((0, 0, self.channels), UINT8)
