"""Finding the backend that ``--backend`` names."""

from __future__ import annotations

import os
import pkgutil
import sys
from collections.abc import Mapping
from typing import Annotated, Any, cast

import typer
from onnx.backend.base import Backend

import frontend
import ir
from frontend.backends import BUILT_IN, require_extra
from frontend.cli.terminal import UsageError
from frontend.onnx_backend import Program

BACKENDS = "|".join([*BUILT_IN, "MODULE:NAME"])

Device = Annotated[str, typer.Option(help="The device to pass to the backend.")]


def program_on(backend: type[Backend], graph: ir.Graph, device: str) -> Program:
    """A backend that does not come from ``as_backend`` gets the graph as ONNX."""
    if not backend.supports_device(device):
        raise UsageError(f"the backend does not support the device {device!r}")
    if isinstance(backend, type) and issubclass(backend, frontend.backend):
        return backend.build(graph, device)
    prepared: Any = backend.prepare(frontend.to_onnx(graph), device)

    def program(feeds: Mapping[str, Any]) -> dict[str, Any]:
        results = prepared.run([feeds[name] for name in graph.inputs if name in feeds])
        return dict(zip(graph.outputs, results, strict=True))

    return program


def load_backend(reference: str) -> type[Backend]:
    """Import it as ``python -m`` would, with the current folder first on the path."""
    if reference in BUILT_IN:
        require_extra(reference)
        reference = BUILT_IN[reference]
    elif os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    module = reference.partition(":")[0]
    if module.endswith(".py") or "/" in module or "\\" in module:
        raise UsageError("--backend takes MODULE:NAME, as in my.backend:Backend, not a path")
    try:
        backend = pkgutil.resolve_name(reference)
    except Exception as error:  # importing runs the user's code
        cause = f"{type(error).__name__}: {error}"
        raise UsageError(f"the backend {reference!r} cannot be loaded: {cause}") from error
    for method in ("prepare", "supports_device"):
        if not callable(getattr(backend, method, None)):
            raise UsageError(
                f"{reference!r} is not an ONNX backend, as it has no {method}(); "
                "name a subclass of onnx.backend.base.Backend as MODULE:NAME"
            )
    return cast(type[Backend], backend)
