"""onnxruntime as a backend that runs each node as it is written."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import ml_dtypes
from onnx import ModelProto
from onnx.backend import base

from frontend.comparison.cases import ComparisonError
from ir.core.errors import Hint, Option

_FATAL_ONLY = 4


class _Session(base.BackendRep):
    def __init__(self, model: ModelProto) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _FATAL_ONLY
        self._inputs = [item.name for item in model.graph.input]
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )

    def run(self, inputs: Sequence[Any], **_: Any) -> tuple[Any, ...]:
        feeds = {n: x for n, x in zip(self._inputs, inputs, strict=True) if x is not None}
        results = zip(self._session.run(None, feeds), self._session.get_outputs(), strict=True)
        # It returns this one dtype as raw bytes.
        return tuple(
            x.view(ml_dtypes.float8_e4m3fn) if port.type == "tensor(float8e4m3fn)" else x
            for x, port in results
        )


class _Backend(base.Backend):
    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **_: Any) -> _Session:
        return _Session(model)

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
