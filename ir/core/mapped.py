"""Weights that stay in their files, in this process and in any that a graph is sent to."""

from __future__ import annotations

import mmap
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ir.core.dtypes import UINT8, Array, DType
from ir.core.errors import Error


class _MappedFile(mmap.mmap):
    path: Path
    stamp: tuple[int, int]


_OPEN: WeakValueDictionary[tuple[object, ...], _MappedFile] = WeakValueDictionary()


def map_bytes(path: Path) -> Array:
    """A file's bytes, read-only. Nothing is read until it is used."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if status.st_size == 0:
            return np.empty(0, UINT8)
        stamp = status.st_size, status.st_mtime_ns
        key = path, status.st_ino, stamp
        if (mapped := _OPEN.get(key)) is None:
            mapped = _OPEN[key] = _MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
            mapped.path, mapped.stamp = path, stamp
    return np.frombuffer(mapped, UINT8)


def is_mapped(array: Array) -> bool:
    """Whether reading the array would read a file."""
    return _file_of(array) is not None


def _file_of(array: Array) -> _MappedFile | None:
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return owner if isinstance(owner, _MappedFile) else None


class Portable:
    """Pickles as its array or, if that is mapped, as the place where the array is stored."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __reduce__(self) -> tuple[Any, ...]:
        array = self._array
        file = _file_of(array)
        if file is None:
            return _unpickled, (array,)
        offset = array.ctypes.data - np.frombuffer(file, UINT8).ctypes.data
        return _map_again, (file.path, file.stamp, offset, array.dtype, array.shape, array.strides)


def _unpickled(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _map_again(
    path: Path,
    stamp: tuple[int, int],
    offset: int,
    dtype: DType,
    shape: Sequence[int],
    strides: Sequence[int],
) -> Array:
    try:
        content = map_bytes(path)
    except OSError as error:
        raise Error(f"the graph's data file {str(path)!r} is lost: {error.strerror}") from None
    file = _file_of(content)
    if file is None or file.stamp != stamp:
        raise Error(f"the data file {str(path)!r} has changed since the model was converted")
    return np.ndarray(shape, dtype, content, offset, strides)
