"""A graph as a StableHLO module, through ``jax.export``."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import ir
from frontend.backends import require_extra
from ir.core.files import atomic_write, require_folder

SUFFIX = ".mlir"


def to_stablehlo(
    graph: ir.Graph, path: str | os.PathLike[str], *, external_weights: bool = False
) -> dict[str, Any]:
    """Write a module whose ``main`` has the graph's inputs and outputs, in their order.

    It is MLIR's text. With ``external_weights``, the weights are further arguments, after the
    inputs. The result has those arguments, in order, by name.
    """
    require_extra("jax")
    from frontend.backends.jax.exporting import export

    require_folder(Path(path))
    module, weights = export(graph, external_weights)
    with atomic_write(Path(path)) as file:  # without locations, which are paths on this machine
        module.operation.print(file=file, binary=True, enable_debug_info=False)
    return weights
