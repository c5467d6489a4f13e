"""Carrying a graph to another framework. Each is an extra, imported only where it is used."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

from ir.core.errors import Error, Hint

BUILT_IN = {name: f"frontend.backends.{name}.backend:Backend" for name in ("jax", "torch")}
"""What ``--backend NAME`` stands for. Each name is that of an extra, and of its package."""


class MissingExtraError(Error, ImportError):
    """A framework is not installed."""


def skip_list_of(name: str) -> Path:
    """The tests of ONNX's suite that a built-in backend does not pass."""
    return Path(__file__).parent / name / "skip_list.toml"


def require_extra(name: str) -> None:
    if find_spec(name) is None:
        hint = Hint(f"Install it with: pip install 'onnx-frontend[{name}]'")
        raise MissingExtraError(f"{name} is needed, but is not installed", hint)
