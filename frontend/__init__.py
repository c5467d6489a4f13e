"""The way from ONNX into the IR, and out again. ``api`` lists the names for type checkers.

Each name loads on first use, so that ``onnx-frontend --help`` does not wait for onnx, nor
``convert`` for the exporter and the backends.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from frontend.api import *  # noqa: F403
else:
    _HOMES = {
        "ConversionError": "opsets.errors",
        "InvalidModelError": "opsets.errors",
        "LimitError": "opsets.errors",
        "UnsupportedError": "opsets.errors",
        "as_backend": "frontend.onnx_backend",
        "backend": "frontend.onnx_backend",
        "compare": "frontend.comparison",
        "convert": "frontend.conversion",
        "replace_weights": "frontend.replacing",
        "to_jax": "frontend.backends.jax",
        "to_onnx": "frontend.export",
        "to_stablehlo": "frontend.backends.stablehlo",
        "to_torch": "frontend.backends.torch",
    }
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'frontend' has no attribute {name!r}")
        found = getattr(_import_module(_HOMES[name]), "Backend" if name == "backend" else name)
        return globals().setdefault(name, found)

    def __dir__():
        return __all__
