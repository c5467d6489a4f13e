"""The IR's ops, a module to a family."""

import importlib
import pkgutil
from functools import cache


@cache
def import_ops() -> None:
    """Define every built-in op, for code that looks them up by name."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
