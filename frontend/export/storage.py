"""Putting the weights in a model or beside it, and the model in its file."""

from __future__ import annotations

import filecmp
import gc
import os
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import BinaryIO

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from frontend.export.model import Unweighted
from frontend.export.notes import annotate
from frontend.export.serializing import serialize
from ir.core.dtypes import STRING, Array
from ir.core.files import atomic_write

LARGEST_FILE = 2**31 - 2**20
"""Protobuf's limit, less room for the framing of the tensors."""

_LARGEST_INLINE = 1024
"""Shape inference must be able to read sizes and axes, so small tensors stay in the model."""

_ALIGNMENT = 4096


def with_weights(unweighted: Unweighted, data: BinaryIO | None = None) -> ModelProto:
    """The finished model. If there is a ``data`` file, the large weights are written to that."""
    model, weights, notes = unweighted
    for name, array in weights.items():
        tensor = model.graph.initializer.add(name=name)
        annotate(tensor, notes[name])
        if array.dtype == STRING:
            tensor.MergeFrom(numpy_helper.from_array(array))
            continue
        tensor.dims.extend(array.shape)
        tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        if data is None or array.nbytes <= _LARGEST_INLINE:
            tensor.raw_data = bytes(_raw(array))
            continue
        data.write(bytes(-data.tell() % _ALIGNMENT))
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=Path(data.name).name)
        tensor.external_data.add(key="offset", value=str(data.tell()))
        tensor.external_data.add(key="length", value=str(data.write(_raw(array))))
    return model


def _raw(array: Array) -> bytes | memoryview:
    if array.dtype.isbuiltin != 1:  # it may need packing
        return numpy_helper.from_array(array).raw_data
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def save(
    unweighted: Unweighted, path: Path, approve: Callable[[Path], None] | None = None
) -> ModelProto:
    """Write the model all at once, provided that ``approve`` does not raise for a trial copy."""
    size = unweighted.model.ByteSize() + sum(x.nbytes for x in unweighted.weights.values())
    is_large = size > LARGEST_FILE
    # A large data file is moved into place, which is atomic only within one file system.
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent if is_large else None) as folder:
        trial = Path(folder, path.name)
        if is_large:
            model, data = _with_data_file(unweighted, trial, path.parent)
        else:
            model, data = with_weights(unweighted), None
        content = serialize(model, path)
        if approve:
            trial.write_bytes(content)
            with _unmapping():
                approve(trial)
        with atomic_write(path) as file:
            file.write(content)
            file.flush()
            if data and not path.with_name(data.name).exists():
                data.replace(path.with_name(data.name))
    return model


@contextmanager
def _unmapping() -> Iterator[None]:
    """Close the maps that the block made: Windows neither moves nor deletes a mapped file."""
    try:
        yield
    except BaseException as error:
        cause: BaseException | None = error
        while cause:
            traceback.clear_frames(cause.__traceback__)
            cause = cause.__context__
        raise
    finally:
        gc.collect()  # a graph has cycles, so its weights outlive the last reference to it


def _with_data_file(unweighted: Unweighted, trial: Path, home: Path) -> tuple[ModelProto, Path]:
    """The file gets a name that is free in ``home``: another model may need what is there."""
    data = trial.with_name(f"{trial.name}.data")
    with data.open("wb") as file:
        model = with_weights(unweighted, file)
    names = (f"{trial.name}.{n}.data" if n else data.name for n in count())
    name = next(name for name in names if _is_free(home / name, data))
    for tensor in model.graph.initializer:
        for location in tensor.external_data[:1]:
            location.value = name
    return model, data.rename(data.with_name(name))


def _is_free(place: Path, data: Path) -> bool:
    """A file of the same bytes serves as it is, but not a link: ONNX's loader refuses those."""
    if not os.path.lexists(place):
        return True
    is_link = place.is_symlink() or place.stat().st_nlink > 1
    return not is_link and filecmp.cmp(place, data, shallow=False)
