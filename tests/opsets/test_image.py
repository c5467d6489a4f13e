import io
import sys

import numpy as np
import pytest
from PIL import Image

import ir
from tests.support import Fed, check, every_version, run

PIXELS = np.uint8([[[255, 0, 0], [0, 255, 0], [0, 0, 255]], [[9, 9, 9], [0, 0, 0], [90, 90, 90]]])
LUMA = np.uint8([[76, 150, 29], [9, 0, 90]])


def encoded(pixels, format="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format)
    return np.frombuffer(file.getvalue(), np.uint8)


@every_version("ImageDecoder")
@pytest.mark.parametrize(
    ("pixel_format", "expected"),
    [("RGB", PIXELS), ("BGR", PIXELS[..., ::-1]), ("Grayscale", LUMA[..., None])],
)
def test_pixel_formats(version, pixel_format, expected):
    file = Fed(encoded(PIXELS), ("N",))
    check("ImageDecoder", version, [file], expected, pixel_format=pixel_format)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (np.dstack([PIXELS, LUMA]), PIXELS),
        (LUMA, np.dstack([LUMA] * 3)),
        (LUMA * np.uint16(257), np.dstack([LUMA] * 3)),
    ],
    ids=["alpha", "gray", "16 bits"],
)
def test_any_file_gives_three_bytes_to_a_pixel(stored, expected):
    check("ImageDecoder", 20, [encoded(stored)], expected)


@pytest.mark.parametrize(
    "file", [np.uint8([]), np.uint8([1, 2, 3]), encoded(PIXELS)[:45], encoded(PIXELS, "GIF")]
)
def test_what_cannot_be_decoded_is_empty(file):
    check("ImageDecoder", 20, [file], np.empty((0, 0, 3), np.uint8))


def test_a_missing_pillow_is_explained(monkeypatch):
    file = encoded(PIXELS)
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(ir.EvaluationError, match=r"(?s)needs Pillow.*onnx-frontend\[images\]"):
        run("ImageDecoder", 20, [file])
