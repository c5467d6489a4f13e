"""The graph's arrays, as the container's tensors."""

from __future__ import annotations

import json
from collections.abc import Hashable, Mapping

import numpy as np
from attrs import frozen

from ir.core import dtypes
from ir.core.dtypes import STRING, UINT8, Array, DType
from ir.core.op import read_only
from ir.formats.stored import container
from ir.formats.stored.errors import MisfitError
from ir.formats.text import printable


@frozen
class Reference:
    """A tensor of the container, and what it holds."""

    tensor: str
    dtype: DType
    shape: tuple[int, ...]


class TensorWriter:
    def __init__(self) -> None:
        self.tensors: dict[str, Array] = {}
        self._seen: dict[Hashable, tuple[Reference, Array]] = {}

    def add(self, array: Array, label: str) -> Reference:
        """Arrays that show the same memory in the same way are one tensor."""
        key = array.ctypes.data, array.dtype, array.shape, array.strides
        if key not in self._seen:
            name = printable(label)
            while not name or name in self.tensors or name == container.METADATA:
                name = f"{name}.{len(self.tensors)}"
            self.tensors[name] = _as_json(array) if array.dtype == STRING else array
            # The array is kept, so that no other can take its address.
            self._seen[key] = Reference(name, array.dtype, array.shape), array
        return self._seen[key][0]


class TensorReader:
    def __init__(self, tensors: Mapping[str, Array]) -> None:
        self._tensors = tensors
        self._arrays: dict[str, Array] = {}

    def get(self, reference: Reference) -> Array:
        name = reference.tensor
        if name not in self._arrays:
            self._arrays[name] = read_only(self._decode(reference))
        array = self._arrays[name]
        if (array.dtype, array.shape) != (reference.dtype, reference.shape):
            raise MisfitError(
                f"tensor {name!r} is {_spell(array)}, but the graph needs {_spell(reference)}"
            )
        return array

    def _decode(self, reference: Reference) -> Array:
        name, dtype = reference.tensor, reference.dtype
        if (tensor := self._tensors.get(name)) is None:
            raise MisfitError(f"the file has no tensor {name!r}")
        if dtype in container.CODES or tensor.dtype != UINT8 or tensor.ndim != 1:
            return tensor
        if dtype == STRING:
            texts = container.parse_json(tensor.tobytes(), f"tensor {name!r}")
            if not isinstance(texts, list) or set(map(type, texts)) - {str}:
                raise MisfitError(f"tensor {name!r} is not a list of strings")
            return container.shaped(np.array(texts, STRING), reference.shape, name)
        if tensor.size % dtype.itemsize:
            return tensor
        return container.shaped(tensor.view(dtype), reference.shape, name)


def _as_json(strings: Array) -> Array:
    texts = strings.ravel().tolist()
    if not all(isinstance(text, str) for text in texts):
        raise MisfitError("a tensor of strings holds something else")
    return np.frombuffer(json.dumps(texts, separators=(",", ":")).encode(), UINT8)


def _spell(tensor: Array | Reference) -> str:
    return f"{dtypes.onnx_name(tensor.dtype)}{list(tensor.shape[:64])}"
