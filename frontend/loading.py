"""Reading a model from a proto, bytes or a path."""

from __future__ import annotations

import io
import mmap
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError
from onnx import ModelProto, parser

from ir.formats.stored import container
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
_TOO_DEEP = "its subgraphs nest deeper than protobuf can read from a file, which is about 31 levels"


def load(model: Model) -> tuple[ModelProto, Path | None]:
    """The proto, without its external data, and the path that it was read from."""
    if isinstance(model, ModelProto):
        if not model.HasField("graph"):
            raise InvalidModelError("the model has no graph")
        return model, None
    if isinstance(model, bytes | bytearray | memoryview):
        return _parse_binary(memoryview(model), "the data"), None
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"a model is a ModelProto, bytes or a path, not {type(model).__name__}")
    path = Path(model)
    source = repr(str(path))
    if path.is_dir():
        raise InvalidModelError(f"{source} is a folder; name the model file inside it")
    if path.suffix.lower() in _TEXT_PARSERS:
        return parse_text(path.read_bytes(), path), path.absolute()
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size == 0:  # nothing to map: it is empty, or a pipe
            return _parse_binary(memoryview(file.read()), source), path.absolute()
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as map, memoryview(map) as data:
            return _parse_binary(data, source), path.absolute()


def _parse_binary(data: memoryview, source: str) -> ModelProto:
    proto = ModelProto()
    try:
        proto.ParseFromString(data)  # type: ignore[arg-type]
        if proto.HasField("graph"):
            return proto
        cause = "it has no graph" if data else "it is empty"
    except DecodeError as error:
        if "MaxDepth" in str(error):
            raise LimitError(f"{source} cannot be read: {_TOO_DEEP}") from None
        cause = "it is cut short, damaged or of another format"
    start = bytes(data[:256]).removeprefix(b"\xef\xbb\xbf").lstrip()
    cause = next((text for mark, text in _IMPOSTORS.items() if start.startswith(mark)), cause)
    if container.starts_right(bytes(data[:16])):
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
