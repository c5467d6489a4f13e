"""A graph as a PyTorch module."""

from __future__ import annotations

from typing import Any

import ir
from frontend.backends import require_extra


def to_torch(graph: ir.Graph) -> Any:
    """A ``torch.nn.Module``: ``module(*inputs)`` gives a tensor, or a tuple if there are several.

    Float weights are its parameters and the others its buffers, under the model's names.
    """
    require_extra("torch")
    from frontend.backends.torch.module import module_for
    from frontend.backends.torch.program import Program

    return module_for(Program(graph))
