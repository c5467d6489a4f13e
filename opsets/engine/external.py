"""Finding a tensor's external data, which may only be in the model's own folder or its cache."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from google.protobuf.message import Message
from onnx import TensorProto

from ir.core.dtypes import Array
from ir.core.errors import Hint
from ir.core.mapped import map_bytes
from opsets.errors import InvalidModelError


def tensors_in(message: Message) -> Iterator[TensorProto]:
    """Every tensor, wherever in a model it is."""
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for item in [value] if isinstance(value, Message) else value:
                yield from tensors_in(item)


def external_files(message: Message, folder: Path) -> set[Path]:
    """The data files that a model or a tensor in ``folder`` names, whether or not they exist."""
    entries = (entry for tensor in tensors_in(message) for entry in tensor.external_data)
    locations = {str(entry.value) for entry in entries if entry.key == "location"}
    return {folder.joinpath(*PureWindowsPath(location).parts) for location in locations}


def external_bytes(tensor: TensorProto, needed: int, model_path: Path | None) -> Array:
    """The ``needed`` bytes of the tensor, mapped."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    if model_path is None:
        raise InvalidModelError(
            f"its data is in the file {location!r}, and a proto or bytes has no folder to look in.",
            Hint("Convert the model from its path, or load its external data first."),
        )
    offset, length = _count(entries, "offset", 0), _count(entries, "length", needed)
    if length != needed:
        raise InvalidModelError(f"its shape needs {needed} bytes, but its length is {length}")
    try:
        content = map_bytes(_locate(location, model_path))
    except OSError as error:
        message = f"its data file {location!r} cannot be read: {error.strerror}"
        raise InvalidModelError(message) from None
    if offset + needed > content.size:
        raise InvalidModelError(
            f"its data file {location!r} is too short: "
            f"it has {content.size} bytes, and the tensor ends at {offset + needed}"
        )
    return content[offset : offset + needed]


def _count(entries: dict[str, str], key: str, default: int) -> int:
    text = entries.get(key, str(default))
    if not (isinstance(text, str) and text.isdecimal() and len(text) < 20):
        raise InvalidModelError(f"the {key} of its external data is {text!r}, not a byte count")
    return int(text)


def _locate(location: str, model_path: Path) -> Path:
    if not location or not isinstance(location, str) or "\0" in location:
        raise InvalidModelError(f"the location of its external data is {location!r}")
    outside = InvalidModelError(f"its data file {location!r} is outside the model's folder")
    relative = PureWindowsPath(location)  # it splits at either kind of slash
    if relative.anchor or ".." in relative.parts:
        raise outside
    try:
        path = model_path.parent.joinpath(*relative.parts).resolve(strict=True)
    except RuntimeError:
        raise InvalidModelError(f"its data file {location!r} is a loop of links") from None
    if not (
        path.is_relative_to(model_path.parent.resolve())
        or path.parent == model_path.resolve().parent
        or any(_is_blob_of(repository, path) for repository in _cached_repositories(model_path))
    ):
        raise outside
    if not path.is_file():
        raise InvalidModelError(f"its data file {location!r} is not a regular file")
    return path


def _cached_repositories(model_path: Path) -> Iterator[Path]:
    """Each ``<cache>/models--<name>`` of Hugging Face's whose snapshot the model is or links to."""
    folder = model_path.parent.resolve()
    for parent in folder.parents:
        if parent.name == "snapshots" and re.fullmatch(r"[a-z]+s--.+", parent.parent.name):
            yield parent.parent
    if model_path.is_symlink():
        yield from _cached_repositories(folder / model_path.readlink())


def _is_blob_of(repository: Path, path: Path) -> bool:
    """A blob is in the repository's own store, or in the one that the whole cache shares."""
    is_shared = path.parent.parent == repository.parent / "blobs" and re.fullmatch(
        r"[0-9a-f]{2}/[0-9a-f]+", f"{path.parent.name}/{path.name}"
    )
    return bool(is_shared) or path.parent == repository / "blobs"
