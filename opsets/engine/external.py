"""Finding a tensor's external data, which may only be in the model's own folder."""

from __future__ import annotations

from pathlib import Path, PureWindowsPath

from onnx import TensorProto

from ir.core.dtypes import Array
from ir.core.errors import Hint
from ir.core.mapped import map_bytes
from opsets.errors import InvalidModelError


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
    # In a Hugging Face cache, the model and its data are both links into one other folder.
    beside_the_real_model = path.parent == model_path.resolve().parent
    if not (path.is_relative_to(model_path.parent.resolve()) or beside_the_real_model):
        raise outside
    if not path.is_file():
        raise InvalidModelError(f"its data file {location!r} is not a regular file")
    return path
