"""Reading a model from a proto, bytes or a path."""

from __future__ import annotations

import io
import mmap
import os
from collections.abc import Callable, Mapping
from itertools import accumulate
from pathlib import Path
from typing import TypeAlias

import numpy as np
from attrs import field, frozen
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError
from onnx import ModelProto, parser

from ir.core.dtypes import Array
from ir.core.mapped import map_bytes
from ir.formats.signature import starts_right
from opsets.engine.framing import Weights, cut_weights, with_weights
from opsets.errors import InvalidModelError, LimitError

Model: TypeAlias = ModelProto | bytes | str | os.PathLike[str]

_TEXT_PARSERS: dict[str, Callable[[str], ModelProto]] = {
    **dict.fromkeys([".onnxtxt", ".onnxtext"], parser.parse_model),
    **dict.fromkeys(
        [".txtpb", ".textproto", ".prototxt", ".pbtxt"],
        lambda text: text_format.Parse(text, ModelProto()),
    ),
    **dict.fromkeys([".json", ".onnxjson"], lambda text: json_format.Parse(text, ModelProto())),
}
_TEXT_ERRORS = (parser.ParseError, text_format.ParseError, json_format.ParseError, DecodeError)

# What is often found under a model's name. These only explain a failure to parse.
_IMPOSTORS = {
    b"version https://git-lfs": "it is a Git LFS pointer; fetch the model with `git lfs pull`",
    b"<": "it is an HTML page; download the model file itself",
    b"PK\x03\x04": "it is a zip archive, such as a PyTorch checkpoint; export that to ONNX first",
    b"\x80": "it is a pickle, such as a PyTorch checkpoint; export that to ONNX first",
}
_ALIGNMENT = 64
_TOO_DEEP = "its subgraphs nest deeper than protobuf can read from a file, which is about 31 levels"


@frozen
class OpenModel:
    """A parsed model, without its external data. ``weights`` are those cut out of ``proto``."""

    proto: ModelProto
    path: Path | None = None
    weights: Weights = field(factory=dict)


def load(model: Model) -> tuple[ModelProto, Path | None]:
    """The proto with its inline weights, and the path that it was read from."""
    opened = open_model(model, map_weights=True)
    proto = with_weights(opened.proto, opened.weights) if opened.weights else opened.proto
    return proto, opened.path


def open_model(model: Model, map_weights: bool = False) -> OpenModel:
    """Weights are copied once, into one buffer, unless they are to stay mapped in their file."""
    if isinstance(model, ModelProto):
        if not model.HasField("graph"):
            raise InvalidModelError("the model has no graph")
        return OpenModel(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return _from_memory(memoryview(model).cast("B"), "the data", None)
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"a model is a ModelProto, bytes or a path, not {type(model).__name__}")
    path = Path(model)
    source, absolute = repr(str(path)), path.absolute()
    if path.is_dir():
        raise InvalidModelError(f"{source} is a folder; name the model file inside it")
    if path.suffix.lower() in _TEXT_PARSERS:
        return OpenModel(parse_text(path.read_bytes(), path), absolute)
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size == 0:  # nothing to map: it is empty, or a pipe
            return _from_memory(memoryview(file.read()), source, absolute)
        if map_weights:
            content = map_bytes(absolute)
            proto, spans = _parse_binary(content.data, source)
            return OpenModel(proto, absolute, {token: content[at] for token, at in spans.items()})
        # The map is gone before the weights are read, so that its pages do not add to the peak.
        view = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        proto, spans = _parse_binary(memoryview(view), source)
        del view
        weights = _aligned_room(spans)
        for token, span in spans.items():
            file.seek(span.start)
            if file.readinto(weights[token].data) < weights[token].size:
                raise InvalidModelError(f"{source} was cut short while it was being read")
    return OpenModel(proto, absolute, weights)


def _from_memory(data: memoryview, source: str, path: Path | None) -> OpenModel:
    proto, spans = _parse_binary(data, source)
    weights = _aligned_room(spans)
    for token, span in spans.items():
        weights[token].data[:] = data[span]
    return OpenModel(proto, path, weights)


def _aligned_room(spans: Mapping[bytes, slice]) -> dict[bytes, Array]:
    """A tensor starts at any byte of a file, and BLAS takes only aligned ones."""
    sizes = {token: span.stop - span.start for token, span in spans.items()}
    *starts, end = accumulate((size + -size % _ALIGNMENT for size in sizes.values()), initial=0)
    # NumPy would ask for huge pages, which a virtual machine can be five times as slow to supply.
    buffer = np.frombuffer(mmap.mmap(-1, end or 1, access=mmap.ACCESS_COPY), np.uint8)
    return {token: buffer[at : at + sizes[token]] for token, at in zip(sizes, starts, strict=True)}


def _parse_binary(data: memoryview, source: str) -> tuple[ModelProto, dict[bytes, slice]]:
    proto, (rest, spans) = ModelProto(), cut_weights(data)
    try:
        proto.ParseFromString(rest)  # type: ignore[arg-type]
        if proto.HasField("graph"):
            return proto, spans
        cause = "it has no graph" if data else "it is empty"
    except DecodeError as error:
        if "MaxDepth" in str(error):
            raise LimitError(f"{source} cannot be read: {_TOO_DEEP}") from None
        cause = "it is cut short, damaged or of another format"
    start = bytes(data[:256]).removeprefix(b"\xef\xbb\xbf").lstrip()
    cause = next((text for mark, text in _IMPOSTORS.items() if start.startswith(mark)), cause)
    if starts_right(bytes(data[:16])):
        cause = "it is a safetensors file; if it stores a graph, pass its path to ir.load"
    raise InvalidModelError(f"{source} is not an ONNX model: {cause}")


def parse_text(content: bytes, path: Path) -> ModelProto:
    """The model that a file of this name and content holds."""
    source = repr(str(path))
    invalid = f"{source} is not an ONNX model in the text format of {path.suffix} files"
    try:
        proto = _TEXT_PARSERS[path.suffix.lower()](
            io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
        )
    except UnicodeDecodeError:
        raise InvalidModelError(f"{invalid}: it is not UTF-8 text") from None
    except (*_TEXT_ERRORS, IndexError, RuntimeError, ValueError) as error:
        (detail, *_) = error.args or ("",)
        text = detail.decode(errors="replace") if isinstance(detail, bytes) else str(detail)
        if isinstance(error, RecursionError) or "MaxDepth" in text or "too deep" in text:
            raise LimitError(f"{source} cannot be read: {_TOO_DEEP}") from None
        raise InvalidModelError(f"{invalid}: {text[:400]}") from None
    if not proto.HasField("graph"):
        raise InvalidModelError(f"{invalid}: it has no graph")
    return proto
