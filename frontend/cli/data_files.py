"""Values in .npy, .npz and ONNX .pb files."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import MapProto, OptionalProto, SequenceProto, TensorProto, numpy_helper

import ir
from frontend.cli.terminal import UsageError
from ir.core import dtypes
from ir.core.dtypes import Array
from ir.core.files import atomic_write
from opsets.engine.external import external_files

_DAMAGE = (ValueError, TypeError, EOFError, KeyError, DecodeError, zipfile.BadZipFile, zlib.error)


def suffix_of(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in (".npy", ".npz", ".pb"):
        raise UsageError(f"{path} must be a .npy, .npz or .pb file")
    return suffix


def read_archive(path: Path) -> dict[str, Array]:
    with _reading(path, "a .npz archive of arrays"), zipfile.ZipFile(path) as archive:
        return {
            member.removesuffix(".npy"): np.lib.format.read_array(archive.open(member))
            for member in archive.namelist()
        }


def read_array(path: Path) -> Array:
    if suffix_of(path) == ".pb":
        with _reading(path, "an ONNX tensor"):
            return numpy_helper.to_array(
                TensorProto.FromString(path.read_bytes()), str(path.parent)
            )
    with _reading(path, "a .npy array"), path.open("rb") as file:
        array: Array = np.lib.format.read_array(file)
        return array


def read_value(path: Path, type: ir.Type) -> Any:
    """A .pb file does not say which kind of message it holds, so the type decides."""
    if isinstance(type, ir.TensorType) or suffix_of(path) != ".pb":
        return read_array(path)
    with _reading(path, f"an ONNX {type}"):
        data = path.read_bytes()
        if isinstance(type, ir.SequenceType):
            return numpy_helper.to_list(SequenceProto.FromString(data))
        if isinstance(type, ir.MapType):
            entries = numpy_helper.to_dict(MapProto.FromString(data)).items()
            return {key.decode() if isinstance(key, bytes) else key: x for key, x in entries}
        return numpy_helper.to_optional(OptionalProto.FromString(data))


def stored_name(path: Path) -> str:
    """The name inside a .pb file, if it is a tensor's and has one."""
    return _stored_tensor(path).name


def files_behind(path: Path) -> Iterator[Path]:
    """The file, and the one that its tensor's data is in, if that is another."""
    yield path
    if path.is_file():  # a pipe can be read only once
        yield from external_files(_stored_tensor(path), path.parent)


def _stored_tensor(path: Path) -> TensorProto:
    try:
        return TensorProto.FromString(path.read_bytes() if suffix_of(path) == ".pb" else b"")
    except DecodeError:
        return TensorProto()


@contextmanager
def _reading(path: Path, expected: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        pickled = "allow_pickle" in str(error)
        cause = "it holds Python objects; save strings with dtype=str" if pickled else error
        raise UsageError(f"{path} cannot be read as {expected}: {cause}") from None


def check_format(path: Path, types: Mapping[str, ir.Type]) -> None:
    """Refuse, before any work, a file that cannot hold values of these types."""
    one_tensor = [isinstance(type, ir.TensorType) for type in types.values()] == [True]
    if suffix_of(path) != ".npz" and not one_tensor:
        found = ", ".join(f"{name!r} ({type})" for name, type in types.items())
        raise UsageError(f"{path} can hold one tensor, but the outputs are {found}; use .npz")


def write_values(path: Path, values: Mapping[str, Any]) -> None:
    arrays: dict[str, Array] = {}
    for name, array in (entry for item in values.items() for entry in flatten(*item)):
        if name in arrays or "\0" in name:
            raise UsageError(f"{path} cannot hold an array under the name {name!r}")
        arrays[name] = array
    with atomic_write(path) as file:
        if suffix_of(path) == ".npz":
            # np.savez takes names as keywords, and so cannot save one called "file".
            with zipfile.ZipFile(file, "w") as archive:
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, _portable(array), allow_pickle=False)
            return
        ((name, array),) = arrays.items()
        if suffix_of(path) == ".pb":
            file.write(numpy_helper.from_array(array, name).SerializeToString())
        else:
            np.save(file, _portable(array), allow_pickle=False)


def flatten(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """A value's arrays: ``name/0`` for an item, ``name/keys`` and ``name/values`` for a map."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from flatten(f"{name}/{index}", item)
    elif isinstance(value, dict):
        yield f"{name}/keys", np.array(list(value))
        yield f"{name}/values", np.array(list(value.values()))
    elif value is not None:
        yield name, np.asarray(value)


def _portable(array: Array) -> Array:
    """The same values, in a dtype that NumPy reads back without pickle or ml_dtypes."""
    if array.dtype == dtypes.STRING:
        return array.astype(str)
    if array.dtype in dtypes.SUB_BYTE_INTEGERS:
        return array.astype(np.int8)
    return (
        array.astype(np.float32) if array.dtype in dtypes.MINIFLOATS | {dtypes.BFLOAT16} else array
    )
