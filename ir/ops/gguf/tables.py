"""The lookup tables of the formats. They are ggml's, under the MIT licence: see NOTICE."""

from __future__ import annotations

import tomllib
from functools import cache
from importlib import resources

import numpy as np

from ir.core.dtypes import Array

_BYTES = np.arange(256)

NONLINEAR = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])

# The four-bit floats are doubled and their scales halved, so that the greatest scale is finite.
DOUBLED_E2M1 = np.outer([1, -1], [0, 1, 2, 3, 4, 6, 8, 12]).ravel()
HALVED_E8M0 = np.ldexp(0.5, _BYTES - 127)


def _halved_unsigned_e4m3() -> Array:
    """The top bit is not read, and the byte that would be NaN is 0."""
    exponent, mantissa = _BYTES >> 3 & 15, _BYTES & 7
    values = np.ldexp((exponent > 0) + mantissa / 8, np.maximum(exponent, 1) - 8)
    return np.where(_BYTES == 0x7F, 0, values)


HALVED_E4M3 = _halved_unsigned_e4m3()

SIGNS = 1 - 2 * (_BYTES[:, None] >> np.arange(8) & 1)
"""Eight signs for each byte: a set bit is a minus."""

EVEN_SIGNS = np.column_stack([SIGNS[:128, :7], SIGNS[:128].prod(axis=1)])
"""Eight signs for seven bits: the last makes the number of minuses even."""


@cache
def codebook(name: str) -> Array:
    text = resources.files(__package__).joinpath("codebooks.toml").read_text(encoding="utf-8")
    book = tomllib.loads(text)[name]
    return np.array([[book["levels"][int(digit)] for digit in row] for row in book["rows"].split()])
