"""Finding the backend that ``--backend MODULE:NAME`` names."""

from __future__ import annotations

import os
import pkgutil
import sys
from typing import Annotated, cast

import typer
from onnx.backend.base import Backend

from frontend.cli.terminal import UsageError

Device = Annotated[str, typer.Option(help="The device to pass to the backend.")]


def load_backend(reference: str) -> type[Backend]:
    """Import it as ``python -m`` would, with the current folder first on the path."""
    if os.getcwd() not in sys.path:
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
