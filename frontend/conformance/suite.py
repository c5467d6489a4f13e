"""The tests of ``onnx.backend.test.BackendTest``, each of which either passes or raises."""

from __future__ import annotations

import copy
import difflib
import os
import tempfile
import unittest
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence, Sized
from contextlib import contextmanager, nullcontext
from typing import Any, TypeAlias, cast
from unittest import mock

from onnx import ModelProto
from onnx.backend.base import Backend
from onnx.backend.test import BackendTest

from frontend.conformance.skip_list import ConformanceError, bare, matching

KINDS = ("node", "simple", "real")

OnPass: TypeAlias = Callable[[Sequence[Any], float, float], None]
"""Is given the expected outputs, rtol and atol of each run that passes."""


class DeclinedError(Exception):
    """The backend will not try the test."""


class WrongResultError(AssertionError):
    """The backend's outputs are not the stored ones."""


class Suite:
    """The suite, bound to a backend. The first one in a process waits for onnx to generate it."""

    def __init__(
        self, backend: type[Backend], device: str = "CPU", *, on_pass: OnPass | None = None
    ) -> None:
        if not backend.supports_device(device):
            raise ConformanceError(f"the backend does not support the device {device!r}")
        with warnings.catch_warnings(action="ignore"):  # the generators overflow on purpose
            classes = _Runner(_Candid(backend, device), on_pass).test_cases
        self._tests = {
            bare(name): (kind, test)
            for kind in KINDS
            for name, test in vars(
                classes.get(f"OnnxBackend{kind.title()}ModelTest", object)
            ).items()
            if name.startswith("test_") and name.endswith("_cpu")
        }
        self.names: Sequence[str] = tuple(self._tests)

    def select(self, globs: Collection[str] = (), kinds: Collection[str] = KINDS) -> list[str]:
        """The tests of these kinds that match any glob, or all of them if there is no glob."""
        if unknown := sorted(set(kinds) - set(KINDS)):
            raise ConformanceError(f"there is no kind {unknown[0]!r}; the kinds are {KINDS}")
        names = [name for name, (kind, _) in self._tests.items() if kind in kinds]
        chosen = set().union(*(require_matches(names, glob) for glob in globs))
        return [name for name in names if name in chosen or not globs]

    def run(self, name: str) -> None:
        kind, test = self._tests[bare(name)]
        with _scratch_models_folder() if kind == "real" else nullcontext():
            test(None)


def require_matches(names: Collection[str], glob: str) -> set[str]:
    if found := matching(names, glob):
        return found
    close = difflib.get_close_matches(glob, names, n=1)
    suggestion = f"; did you mean {close[0]!r}?" if close else ""
    raise ConformanceError(f"no test matches {glob!r}{suggestion}")


@contextmanager
def _scratch_models_folder() -> Iterator[None]:
    """onnx writes the inputs of its real models to disk, by default in the home folder."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, ONNX_MODELS=folder):
        yield


class _Candid:
    """Stands in for a backend, since onnx's runner reports a declined test as passed."""

    def __init__(self, backend: type[Backend], device: str) -> None:
        self._backend = backend
        self._device = device

    def supports_device(self, device: str) -> bool:
        return True

    def prepare(self, model: ModelProto, _: str) -> _CandidModel:
        own = ModelProto()  # the suite's models outlive the test, and some backends edit theirs
        own.CopyFrom(model)
        with _declining():
            is_compatible = getattr(self._backend, "is_compatible", None)
            if is_compatible and not is_compatible(own, self._device):
                raise DeclinedError("is_compatible returned False")
            return _CandidModel(self._backend.prepare(own, self._device))


class _CandidModel:
    def __init__(self, prepared: Any) -> None:
        self._prepared = prepared

    def run(self, inputs: Any) -> Any:
        with _declining():
            return self._prepared.run(copy.deepcopy(inputs))  # likewise its inputs


@contextmanager
def _declining() -> Iterator[None]:
    try:
        yield
    except unittest.SkipTest as error:
        raise DeclinedError(str(error)) from error


class _Runner(BackendTest):
    def __init__(self, backend: _Candid, on_pass: OnPass | None) -> None:
        self._on_pass = on_pass
        super().__init__(cast(Any, backend))

    def assert_similar_outputs(  # type: ignore[override]
        self, ref_outputs: Sequence[Any], outputs: Sequence[Any], rtol: float, atol: float, **_: Any
    ) -> None:
        _require_similar(ref_outputs, outputs, rtol, atol)
        if self._on_pass:
            self._on_pass(ref_outputs, rtol, atol)


def _require_similar(
    ref_outputs: Sequence[Any], outputs: Sequence[Any], rtol: float, atol: float
) -> None:
    """Sequences are compared here, item by item, and tensors by onnx.

    onnx's own code accepts a sequence that is cut short, and raises on an item of rank 0.
    """
    if not isinstance(outputs, Sized) or len(outputs) != len(ref_outputs):
        found = len(outputs) if isinstance(outputs, Sized) else outputs
        raise WrongResultError(f"expected {len(ref_outputs)} values, but found {found}")
    for expected, found in zip(ref_outputs, outputs, strict=True):
        is_sequence = isinstance(expected, list | tuple)
        if is_sequence != isinstance(found, list | tuple):
            kind = "a sequence" if is_sequence else "a tensor"
            raise WrongResultError(f"expected {kind}, but found a {type(found).__name__}")
        if is_sequence:
            _require_similar(expected, found, rtol, atol)
            continue
        try:
            BackendTest.assert_similar_outputs([expected], [found], rtol, atol)
        except (AssertionError, AttributeError, TypeError) as error:
            raise WrongResultError(str(error)) from None
