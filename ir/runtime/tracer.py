"""How a backend runs a graph on tensors whose elements, or sizes, are not known yet."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ir.core.dims import Kind
from ir.core.dims.polynomial import FUNCTIONS
from ir.core.dtypes import DType
from ir.core.errors import EvaluationError
from ir.core.graph import Node


class Tracer:
    """Override what the backend can do. Where a method gives None, the executor does the work.

    A *size* is an ``int`` or anything of the backend's with ``+`` and ``*``: a symbolic size, or a
    traced scalar. A condition is a size that is 0 or 1.

    A branch or a body has ``captures``, which lists what it reads besides its arguments, and
    ``over(captures)``, which is the same body reading others.
    """

    def is_traced(self, tensor: Any) -> bool:
        """Whether the tensor cannot be downloaded."""
        return False

    def sizes(self, tensor: Any) -> Sequence[Any]:
        """The elements of a traced tensor of integers or bools, in row-major order."""
        return list(tensor.reshape(-1))

    def tensor(self, sizes: Sequence[Any], shape: tuple[int, ...], dtype: DType) -> Any:
        """The inverse of ``sizes``. The executor can upload only sizes that are ints."""
        return None

    def compute(self, function: str, *sizes: Any) -> Any:
        """A function of sizes that are not all ints. By default, it compares them as Python does.

        ``min``, ``max`` and ``broadcast`` take any number, and ``floordiv`` gives 0 for a divisor
        of 0. ``if_equal`` and ``if_at_most`` take ``left, right, then, otherwise``.
        """
        return FUNCTIONS[Kind(function)](*sizes)

    def check(self, holds: Any, message: str) -> None:
        """The run must fail unless ``holds``, a condition or a traced tensor, is all true."""
        raise EvaluationError(f"a traced run cannot check this: {message}")

    def perform(self, node: Node, step: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        """``step()`` runs the node. Override this to know which node a kernel is serving."""
        return step()

    def branch(
        self,
        node: Node,
        condition: Any,
        then: Callable[[], list[Any]],
        otherwise: Callable[[], list[Any]],
    ) -> Sequence[Any] | None:
        """The results of one of the branches. It is asked only if the condition is no int."""
        return None

    def scan(
        self,
        node: Node,
        body: Callable[[Any, Sequence[Any], Sequence[Any]], tuple[list[Any], list[Any]]],
        state: list[Any],
        scanned: list[Any],
    ) -> tuple[Sequence[Any], Sequence[Any]] | None:
        """The last state and the stacked items. ``body(trip, state, slices)`` gives both anew."""
        return None

    def while_loop(
        self,
        node: Node,
        body: Callable[[Any, Sequence[Any]], tuple[list[Any], list[Any], Any]],
        state: list[Any],
        condition: Any,
        limit: Any,
    ) -> tuple[Sequence[Any], Sequence[Any]] | None:
        """As ``scan``. ``body(trip, state)`` gives the state, the items and the next condition.

        ``trip`` is a scalar tensor of the dtype of the node's limit.
        """
        return None

    def seed(self, seed: int | None, key: Any, site: int, trips: tuple[Any, ...]) -> Any:
        """What the kernel of ``random_uniform`` gets as its ``seed``.

        ``seed`` is the model's, and ``key`` the caller's. ``site`` numbers the graph's random
        nodes, and ``trips`` has the trip of each enclosing loop, outermost first.
        """
        if seed is None or not any(trips):
            return seed
        return int(np.random.SeedSequence([seed, *trips]).generate_state(1)[0])


def may_hold(truth: Any, tracer: Tracer, message: Callable[[], str]) -> bool:
    """False if the condition is known to fail. If that is not known, the tracer is to check it."""
    if isinstance(truth, int):
        return truth != 0
    tracer.check(truth, message())
    return True
