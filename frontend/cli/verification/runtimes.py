"""What runs a written file: the interpreter, and onnxruntime where it can."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from attrs import frozen

import ir
from frontend.cli.verification.resizing import MismatchError, Runner, Values
from frontend.comparison import onnxruntime_backend
from frontend.loading import load
from ir.core import dtypes
from ir.formats.stored import is_stored
from opsets.engine.external import external_files

# Another runtime sums in another order, and a rounding that tips moves all that follows.
_FLOAT_TOLERANCE = 1e-3
_NARROW_TOLERANCE = 2e-2
_QUANTIZED_TOLERANCE = 5e-2

_ITS_OWN_LIMITS = "NOT_IMPLEMENTED", "Current official support", "Unsupported model IR version"
"""How onnxruntime says that it lacks a kernel, an opset or an IR version."""


class UnusableError(Exception):
    """onnxruntime cannot run a file that may well be right."""


@frozen
class Runtime:
    name: str
    run: Runner
    tolerance: float | None
    """For floats. None is each dtype's own default."""
    mode: str = ""

    def __str__(self) -> str:
        return self.name + self.mode


def runtimes_for(written: ir.Graph, path: Path, tolerance: float | None) -> Iterator[Runtime]:
    """Made one by one, since each holds the weights."""
    yield Runtime("the interpreter", partial(ir.run, written), tolerance)
    if is_stored(path) or not onnxruntime_backend.is_installed():
        return
    for value in (*written.inputs.values(), *written.outputs.values()):
        if value.dtype.isbuiltin != 1 or value.dtype.kind == "c":
            raise UnusableError(f"onnxruntime cannot exchange {dtypes.spell(value.dtype)} tensors")
    tolerance = _between_runtimes(written) if tolerance is None else tolerance
    yield from (_onnxruntime(path, tolerance, optimize) for optimize in (False, True))


def _onnxruntime(path: Path, tolerance: float, optimize: bool) -> Runtime:
    model, _ = load(path)
    source = path if any(external_files(model, path.parent)) else model.SerializeToString()
    mode = " with its optimisations" * optimize
    try:
        session = onnxruntime_backend.Session(source, optimize)
    except Exception as error:  # its errors have no other common base
        raise _failure(f"onnxruntime{mode} cannot load the file", error) from None

    def run(feeds: Values) -> Values:
        try:
            return session.by_name(feeds)
        except Exception as error:
            raise _failure(f"the file fails on {session.runtime}{mode}", error) from None

    return Runtime(session.runtime, run, tolerance, mode)


def _failure(what: str, error: Exception) -> Exception:
    message = f"{what}: {' '.join(str(error).split())}"
    is_its_own = any(phrase in message for phrase in _ITS_OWN_LIMITS)
    return UnusableError(message) if is_its_own else MismatchError(message)


def _between_runtimes(graph: ir.Graph) -> float:
    nodes = list(graph.walk())
    if any(isinstance(node.op, ir.ops.Quantize) for node in nodes):
        return _QUANTIZED_TOLERANCE
    is_narrow = any(x.dtype in dtypes.NARROW_FLOATS for node in nodes for x in node.outputs)
    return _NARROW_TOLERANCE if is_narrow else _FLOAT_TOLERANCE
