"""A graph as a JAX function. Only the modules of this package import JAX."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ir
from frontend.backends import require_extra


def to_jax(
    graph: ir.Graph, *, mapped: bool = False, callback: bool | None = None
) -> tuple[Callable[..., dict[str, Any]], dict[str, Any]]:
    """A pure ``function(weights, feeds, key=None) -> outputs``, and its weights. All are dicts.

    With ``mapped``, the weights stay NumPy arrays, of which a file is read only where it is used.

    A traced run cannot raise, so a fault such as an index out of range makes every float output
    NaN. With ``callback`` the host raises it too, which is the default if no output holds floats.
    """
    require_extra("jax")
    from frontend.backends.jax.program import Program

    program = Program(graph, callback=callback)
    return program.function(), program.weights(mapped)
