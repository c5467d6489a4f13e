"""A model with its inputs and the outputs expected, as ONNX's own tests are stored."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import frozen
from onnx import ModelProto, ValueInfoProto, numpy_helper

from ir.core.errors import Error

_ENCODERS: Mapping[str | None, Any] = {
    "tensor_type": numpy_helper.from_array,
    "sequence_type": numpy_helper.from_list,
    "optional_type": numpy_helper.from_optional,
    "map_type": numpy_helper.from_dict,
}


class ComparisonError(Error):
    """A comparison cannot be made or saved."""


@frozen
class Case:
    model: ModelProto
    inputs: Mapping[str, Any]
    outputs: Mapping[str, Any]

    def save(self, folder: Path) -> None:
        require_unused(folder)
        data, graph = folder / "test_data_set_0", self.model.graph
        data.mkdir(parents=True)
        (folder / "model.onnx").write_bytes(self.model.SerializeToString())
        for index, port in enumerate(graph.input):
            (data / f"input_{index}.pb").write_bytes(_encode(port, self.inputs[port.name]))
        for index, port in enumerate(graph.output):
            (data / f"output_{index}.pb").write_bytes(_encode(port, self.outputs[port.name]))


def require_unused(folder: Path) -> None:
    """Files left from another case would be read as part of this one."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise ComparisonError(f"{folder} is in use; a test case needs a new or empty folder")


def _encode(port: ValueInfoProto, value: Any) -> bytes:
    data: bytes = _ENCODERS[port.type.WhichOneof("value")](value, port.name).SerializeToString()
    return data
