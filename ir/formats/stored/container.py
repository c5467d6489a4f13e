"""The safetensors container, written as a stream and read as a mapping.

The ``safetensors`` library does neither: it takes contiguous arrays, and hands out copies.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from ir.core import dtypes
from ir.core.dtypes import Array, DType
from ir.formats.signature import starts_right
from ir.formats.stored.errors import FormatError

DTYPES: dict[str, DType] = {
    "BOOL": dtypes.BOOL,
    "BF16": dtypes.BFLOAT16,
    **{f"F{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"I{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}
CODES = {dtype: code for code, dtype in DTYPES.items()}
METADATA = "__metadata__"

_PREFIX = 8
_LONGEST_HEADER = 100_000_000  # the library's limit
_ALIGNMENT = 64
_CHUNK = 1 << 20  # elements


def write(file: BinaryIO, metadata: Mapping[str, str], tensors: Mapping[str, Array]) -> None:
    """An array whose dtype has no code is written as a vector of bytes."""
    # No gaps are allowed, so the widest go first to keep every tensor aligned.
    ordered = sorted(tensors.items(), key=lambda item: -item[1].itemsize)
    header: dict[str, object] = {METADATA: metadata}
    end = 0
    for name, array in ordered:
        header[name] = {
            "dtype": CODES.get(array.dtype, "U8"),
            "shape": array.shape if array.dtype in CODES else [array.nbytes],
            "data_offsets": [end, end := end + array.nbytes],
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(_PREFIX + len(text)) % _ALIGNMENT)
    _require_short(len(text))
    file.write(len(text).to_bytes(_PREFIX, "little") + text)
    for _, array in ordered:
        elements = array.view(f"V{array.itemsize}")
        for chunk in np.nditer(
            elements, ("external_loop", "buffered", "zerosize_ok"), order="C", buffersize=_CHUNK
        ):
            file.write(np.asarray(chunk).tobytes())


def read(content: Array) -> tuple[Mapping[str, Any], dict[str, Array]]:
    """A file's metadata, and its tensors as views of ``content``."""
    if not starts_right(content[: _PREFIX + 1].tobytes()):
        raise FormatError("it is not a safetensors file" if content.size else "it is empty")
    length = int.from_bytes(content[:_PREFIX].tobytes(), "little")
    _require_short(length)
    _require_length(content, _PREFIX + length)
    header = parse_json(content[_PREFIX : _PREFIX + length].tobytes(), "its header")
    metadata = header.pop(METADATA, None)
    spans = sorted((*_span(name, entry), name) for name, entry in header.items())
    start = end = _PREFIX + length
    for first, last, name in spans:
        if start + first != end:
            raise FormatError(f"tensor {name!r} does not start where the one before it ends")
        end = start + last
    _require_length(content, end)
    if content.size > end:
        raise FormatError(f"it has {content.size - end:,} bytes after its last tensor")
    tensors = {name: _view(name, header[name], content[start:][a:b]) for a, b, name in spans}
    return metadata if isinstance(metadata, dict) else {}, tensors


def parse_json(text: str | bytes, what: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise FormatError(f"{what} is not valid JSON: {error}") from None
    except RecursionError:
        raise FormatError(f"{what} is nested too deeply") from None


def shaped(flat: Array, shape: Any, name: str) -> Array:
    most_axes = 64
    if len(shape) <= most_axes and min(shape, default=0) >= 0 and math.prod(shape) == flat.size:
        try:
            return flat.reshape(shape)
        except ValueError:  # it is empty, and its other sizes overflow
            pass
    raise FormatError(f"tensor {name!r} has {flat.size:,} elements, which do not fit its shape")


def _span(name: str, entry: Any) -> tuple[int, int]:
    match entry:
        case {"dtype": str(), "shape": [*shape], "data_offsets": [first, last]}:
            if all(type(number) is int for number in (*shape, first, last)) and first <= last:
                return first, last
    raise FormatError(f"the header's entry for tensor {name!r} is malformed")


def _view(name: str, entry: Mapping[str, Any], data: Array) -> Array:
    dtype = DTYPES.get(entry["dtype"])
    if dtype is None or data.size % dtype.itemsize:
        raise FormatError(f"the {data.size:,} bytes of {name!r} cannot be {entry['dtype']!r}")
    return shaped(data.view(dtype), entry["shape"], name)


def _require_short(length: int) -> None:
    if length > _LONGEST_HEADER:
        raise FormatError(
            f"its header takes {length:,} bytes, and safetensors allows {_LONGEST_HEADER:,}"
        )


def _require_length(content: Array, needed: int) -> None:
    if content.size < needed:
        raise FormatError(f"it is truncated: it has {content.size:,} bytes, and needs {needed:,}")
