"""What runs a written file: the interpreter, and onnxruntime where it can."""

from __future__ import annotations

import io
import pickle
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from attrs import frozen

import ir
from frontend.cli.verification import onnxruntime_process
from frontend.cli.verification.resizing import MismatchError, Values
from frontend.comparison import onnxruntime_backend
from frontend.loading import load
from ir.core import dtypes
from ir.formats.stored import is_stored
from opsets.engine.external import external_files

# Another runtime sums in another order, and a rounding that tips moves all that follows.
_FLOAT_TOLERANCE = 1e-3
_NARROW_TOLERANCE = 2**-5
_QUANTIZED_TOLERANCE = 5e-2

_ITS_OWN_LIMITS = "NOT_IMPLEMENTED", "Current official support", "Unsupported model IR version"
"""How onnxruntime says that it lacks a kernel, an opset or an IR version."""


class UnusableError(Exception):
    """onnxruntime cannot run a file that may well be right."""


@frozen
class Runtime:
    name: str
    results: Iterable[Values]
    """The outputs of each run, in turn."""
    tolerance: float | None
    """For floats. None is each dtype's own default."""
    mode: str = ""

    def __str__(self) -> str:
        return self.name + self.mode


def runtimes_for(
    written: ir.Graph, path: Path, runs: Sequence[Values], tolerance: float | None
) -> Iterator[Runtime]:
    """Each one's results are to be read before the next is asked for."""
    narrow = _NARROW_TOLERANCE if _has_narrow_floats(written) else None
    own = narrow if tolerance is None else tolerance
    yield Runtime("the interpreter", (ir.run(written, feeds) for feeds in runs), own)
    if is_stored(path) or not onnxruntime_backend.is_installed():
        return
    for value in (*written.inputs.values(), *written.outputs.values()):
        if value.dtype.isbuiltin != 1 or value.dtype.kind == "c":
            raise UnusableError(
                f"onnxruntime cannot exchange {dtypes.onnx_name(value.dtype)} tensors"
            )
    tolerance = _between_runtimes(written) if tolerance is None else tolerance
    process = _Process(path, runs)
    name = f"onnxruntime {process.step('onnxruntime cannot be started')['version']}"
    for mode in ("", " with its optimisations"):
        process.step(f"onnxruntime{mode} cannot load the file")
        results = map(process.step, [f"the file fails on {name}{mode}"] * len(runs))
        yield Runtime(name, results, tolerance, mode)


class _Process:
    def __init__(self, path: Path, runs: Sequence[Values]) -> None:
        model, _ = load(path)
        has_data = any(external_files(model, path.parent))
        job = pickle.dumps((str(path) if has_data else model.SerializeToString(), runs))
        command = [sys.executable, "-P", onnxruntime_process.__file__]
        done = subprocess.run(command, input=job, capture_output=True, check=False)
        self._steps, self._status = io.BytesIO(done.stdout), done.returncode

    def step(self, failure: str) -> Any:
        try:
            result = pickle.load(self._steps)
        except (EOFError, pickle.UnpicklingError):
            result = f"it crashes, with status {self._status}"
        if not isinstance(result, str):
            return result
        is_its_own = any(phrase in result for phrase in _ITS_OWN_LIMITS)
        raise (UnusableError if is_its_own else MismatchError)(f"{failure}: {result}")


def _between_runtimes(graph: ir.Graph) -> float:
    if any(isinstance(node.op, ir.ops.Quantize) for node in graph.walk()):
        return _QUANTIZED_TOLERANCE
    return _NARROW_TOLERANCE if _has_narrow_floats(graph) else _FLOAT_TOLERANCE


def _has_narrow_floats(graph: ir.Graph) -> bool:
    """Whether it computes in them. Weights that are only stored so add no rounding."""
    computed = (x for node in graph.walk() if node.inputs for x in node.outputs)
    return any(x.dtype in dtypes.NARROW_FLOATS for x in computed)
