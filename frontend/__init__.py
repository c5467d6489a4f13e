"""The way from ONNX into the IR, and out again. ``api`` lists the names.

They load on first use, so that ``onnx-frontend --help`` does not wait for onnx.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from frontend.api import *  # noqa: F403
else:

    def __getattr__(name):
        api = _import_module("frontend.api")
        globals().update({public: getattr(api, public) for public in ["__all__", *api.__all__]})
        if name not in globals():
            raise AttributeError(f"module 'frontend' has no attribute {name!r}")
        return globals()[name]

    def __dir__():
        return __getattr__("__all__")
