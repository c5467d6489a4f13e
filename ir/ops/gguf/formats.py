"""Each format's fields, in order, and how they make the elements of a block.

Layouts are spelled as NumPy spells dtypes: "16u1" is 16 unsigned bytes, and "f2" a float16. ``d``
is the scale of the whole block, and ``q`` holds the codes. Floats round at every step, so the order
of the products is part of a format.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from attrs import frozen

from ir.core.dtypes import FLOAT16, DType
from ir.ops.gguf import tables
from ir.ops.gguf.lanes import Lanes, join
from ir.ops.gguf.tables import codebook

_Decoder: TypeAlias = Callable[..., Lanes]


@frozen
class Format:
    elements: int
    layout: DType
    decode: _Decoder


FORMATS: dict[str, Format] = {}


def _format(name: str, elements: int, **fields: str) -> Callable[[_Decoder], _Decoder]:
    def register(decode: _Decoder) -> _Decoder:
        FORMATS[f"gguf:{name}"] = Format(elements, np.dtype(list(fields.items())), decode)
        return decode

    return register


# One scale to a block.


@_format("q1_0", 128, d="f2", q="16u1")
def _q1_0(d: Lanes, q: Lanes) -> Lanes:
    return d * (q.split(1) * 2 - 1)


@_format("q2_0", 64, d="f2", q="16u1")
def _q2_0(d: Lanes, q: Lanes) -> Lanes:
    return d * (q.split(2) - 1)


@_format("q4_0", 32, d="f2", q="16u1")
def _q4_0(d: Lanes, q: Lanes) -> Lanes:
    return d * (q.split(4, across=16) - 8)


@_format("q4_1", 32, d="f2", least="f2", q="16u1")
def _q4_1(d: Lanes, least: Lanes, q: Lanes) -> Lanes:
    return d * q.split(4, across=16) + least


@_format("q5_0", 32, d="f2", high="4u1", q="16u1")
def _q5_0(d: Lanes, high: Lanes, q: Lanes) -> Lanes:
    return d * ((q.split(4, across=16) | high.split(1) << 4) - 16)


@_format("q5_1", 32, d="f2", least="f2", high="4u1", q="16u1")
def _q5_1(d: Lanes, least: Lanes, high: Lanes, q: Lanes) -> Lanes:
    return d * (q.split(4, across=16) | high.split(1) << 4) + least


@_format("q8_k", 256, d="f4", q="256i1", cached_sums="16i2")
@_format("q8_1", 32, d="f2", cached_sum="f2", q="32i1")
@_format("q8_0", 32, d="f2", q="32i1")
def _q8(d: Lanes, q: Lanes, **_: Lanes) -> Lanes:
    return d * q


@_format("tq1_0", 256, q="52u1", d="f2")
def _tq1_0(q: Lanes, d: Lanes) -> Lanes:
    """A byte is a fraction of 256, and the codes are its leading digits in base 3."""
    runs = ((q[:32], 5), (q[32:48], 5), (q[48:], 4))
    fractions = join(*(run * 3**place & 255 for run, digits in runs for place in range(digits)))
    return d * ((fractions * 3 >> 8) - 1)


@_format("tq2_0", 256, q="64u1", d="f2")
def _tq2_0(q: Lanes, d: Lanes) -> Lanes:
    return d * (q.split(2, across=32) - 1)


# Four-bit floats.


@_format("mxfp4", 32, scale="u1", q="16u1")
def _mxfp4(scale: Lanes, q: Lanes) -> Lanes:
    return scale.look_up(tables.HALVED_E8M0) * q.split(4, across=16).look_up(tables.DOUBLED_E2M1)


@_format("nvfp4", 64, scales="4u1", q="32u1")
def _nvfp4(scales: Lanes, q: Lanes) -> Lanes:
    return scales.look_up(tables.HALVED_E4M3) * q.split(4, across=8).look_up(tables.DOUBLED_E2M1)


# K-quants: each run of 16 or 32 elements has an integer scale of its own.


@_format("q2_k", 256, scales="16u1", q="64u1", d="f2", d_offset="f2")
def _q2_k(scales: Lanes, q: Lanes, d: Lanes, d_offset: Lanes) -> Lanes:
    return d * (scales & 15) * q.split(2, across=32) - d_offset * (scales >> 4)


@_format("q3_k", 256, high="32u1", q="64u1", scales="8u1", high_scales="4u1", d="f2")
def _q3_k(high: Lanes, q: Lanes, scales: Lanes, high_scales: Lanes, d: Lanes) -> Lanes:
    scales = scales.split(4, across=8) | high_scales.split(2, across=4) << 4
    codes = q.split(2, across=32) | high.split(1, across=32) << 2
    return d * (scales - 32) * (codes - 4)


@_format("q5_k", 256, d="f2", d_offset="f2", scales="12u1", high="32u1", q="128u1")
@_format("q4_k", 256, d="f2", d_offset="f2", scales="12u1", q="128u1")
def _q4_k(d: Lanes, d_offset: Lanes, scales: Lanes, q: Lanes, high: Lanes | None = None) -> Lanes:
    def six_bit_numbers(whole: Lanes, nibbles: Lanes) -> Lanes:
        """Four fill the low bits of ``whole``, whose spare bits complete the other four."""
        return join(whole & 63, nibbles | whole >> 6 << 4)

    codes = q.split(4, across=32)
    if high is not None:
        codes |= high.split(1, across=32) << 4
    factors = six_bit_numbers(scales[:4], scales[8:] & 15)
    offsets = six_bit_numbers(scales[4:8], scales[8:] >> 4)
    return d * factors * codes - d_offset * offsets


@_format("q6_k", 256, q="128u1", high="64u1", scales="16i1", d="f2")
def _q6_k(q: Lanes, high: Lanes, scales: Lanes, d: Lanes) -> Lanes:
    return d * scales * ((q.split(4, across=64) | high.split(2, across=32) << 4) - 32)


# I-quants: a code picks a level, or a whole row of a codebook.


@_format("iq4_nl", 32, d="f2", q="16u1")
def _iq4_nl(d: Lanes, q: Lanes) -> Lanes:
    return d * q.split(4, across=16).look_up(tables.NONLINEAR)


@_format("iq4_xs", 256, d="f2", high_scales="2u1", scales="4u1", q="128u1")
def _iq4_xs(d: Lanes, high_scales: Lanes, scales: Lanes, q: Lanes) -> Lanes:
    return _iq4_nl(d * ((scales.split(4) | high_scales.split(2) << 4) - 32), q)


@_format("iq3_xxs", 256, d="f2", q="64u1", extras="8u4")
def _iq3_xxs(d: Lanes, q: Lanes, extras: Lanes) -> Lanes:
    signs = extras.split(7, 4).look_up(tables.EVEN_SIGNS)
    return d * ((extras >> 28 & 15) + 0.5) * 0.5 * q.look_up(codebook("iq3xxs")) * signs


@_format("iq3_s", 256, d="f2", q="64u1", high="8u1", signs="32u1", scales="4u1")
def _iq3_s(d: Lanes, q: Lanes, high: Lanes, signs: Lanes, scales: Lanes) -> Lanes:
    rows = (q | high.split(1) << 8).look_up(codebook("iq3s"))
    return d * (scales.split(4) * 2 + 1) * rows * signs.look_up(tables.SIGNS)


def _iq2(d: Lanes, scales: Lanes, rows: Lanes, signs: Lanes) -> Lanes:
    return d * (scales + 0.5) * 0.25 * rows * signs


@_format("iq2_xxs", 256, d="f2", words="16u4")
def _iq2_xxs(d: Lanes, words: Lanes) -> Lanes:
    rows, extras = words[0::2].split(8, 4).look_up(codebook("iq2xxs")), words[1::2]
    return _iq2(d, extras >> 28 & 15, rows, extras.split(7, 4).look_up(tables.EVEN_SIGNS))


@_format("iq2_xs", 256, d="f2", q="32u2", scales="8u1")
def _iq2_xs(d: Lanes, q: Lanes, scales: Lanes) -> Lanes:
    rows = (q & 511).look_up(codebook("iq2xs"))
    return _iq2(d, scales.split(4), rows, (q >> 9).look_up(tables.EVEN_SIGNS))


@_format("iq2_s", 256, d="f2", q="32u1", signs="32u1", high="8u1", scales="8u1")
def _iq2_s(d: Lanes, q: Lanes, signs: Lanes, high: Lanes, scales: Lanes) -> Lanes:
    rows = (q | high.split(2) << 8).look_up(codebook("iq2s"))
    return _iq2(d, scales.split(4), rows, signs.look_up(tables.SIGNS))


def _iq1(d: Lanes, scales: Lanes, indices: Lanes, shifts_down: Lanes) -> Lanes:
    shifts = shifts_down.look_up(np.array([0.125, -0.125]))
    return d * (scales * 2 + 1) * (indices.look_up(codebook("iq1s")) + shifts)


@_format("iq1_s", 256, d="f2", q="32u1", extras="8u2")
def _iq1_s(d: Lanes, q: Lanes, extras: Lanes) -> Lanes:
    return _iq1(d, extras >> 12 & 7, q | extras.split(3, 4) << 8, extras >> 15)


@_format("iq1_m", 256, q="32u1", high="16u1", scales="4u2")
def _iq1_m(q: Lanes, high: Lanes, scales: Lanes) -> Lanes:
    """``d`` is scattered over the top nibbles of the four words of scales."""
    d, nibbles = (scales >> 12).merge(4, 4).read_as(FLOAT16), high.split(4)
    return _iq1(d, scales.split(3, 4), q | (nibbles & 7) << 8, nibbles >> 3)
