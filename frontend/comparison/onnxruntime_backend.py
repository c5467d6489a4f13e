"""onnxruntime as a backend that runs each node as it is written."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from onnx import ModelProto
from onnx.backend import base

from frontend.comparison.cases import ComparisonError
from ir.core.errors import Hint, Option

_FATAL_ONLY = 4


class Session(base.BackendRep):
    """``model`` is a file, or its bytes."""

    def __init__(self, model: bytes | Path, optimize: bool = False) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _FATAL_ONLY
        self.runtime = f"onnxruntime {onnxruntime.__version__}"
        self._session = onnxruntime.InferenceSession(
            model, options, providers=["CPUExecutionProvider"]
        )

    def run(self, inputs: Sequence[Any], **_: Any) -> tuple[Any, ...]:
        names = [port.name for port in self._session.get_inputs()]
        return tuple(self.by_name(dict(zip(names, inputs, strict=True))).values())

    def by_name(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        given = {name: _as_fed(x) for name, x in feeds.items() if x is not None}
        results = zip(self._session.run(None, given), self._session.get_outputs(), strict=True)
        # It returns this one dtype as raw bytes.
        return {
            port.name: x.view(ml_dtypes.float8_e4m3fn) if port.type == "tensor(float8e4m3fn)" else x
            for x, port in results
        }


def _as_fed(value: Any) -> Any:
    """It takes a map's values only as Python's own numbers."""
    if isinstance(value, dict):
        return {key: np.asarray(item).item() for key, item in value.items()}
    return list(map(_as_fed, value)) if isinstance(value, list) else value


class _Backend(base.Backend):
    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **_: Any) -> Session:
        return Session(model.SerializeToString())

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU"


def is_installed() -> bool:
    return find_spec("onnxruntime") is not None


def onnxruntime_backend() -> type[base.Backend]:
    if not is_installed():
        raise ComparisonError(
            "onnxruntime is not installed.",
            Hint(
                "Run pip install 'onnx-frontend[onnxruntime]', or name another backend with {}.",
                (Option("backend"),),
            ),
        )
    return _Backend
