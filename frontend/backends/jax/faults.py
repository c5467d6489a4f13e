"""Checks on traced values. XLA cannot raise, so a run carries the number of its first fault."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from attrs import define
from jax import lax
from jax.experimental import checkify

import ir
from frontend.backends.jax.sizes import concrete, is_traced

NO_FAULT = np.int32(0)


@define
class Faults:
    """Those of one run, or of one subgraph of it, whose tracers may not leave it."""

    numbers: dict[str, int]
    """For each message. They count from 1."""
    first: Any = NO_FAULT
    place: str = ""
    """The node that is running."""
    is_eager: bool = False
    """Whether every value is known, so that a fault is raised where it happens."""

    def require(self, holds: Any, message: str) -> None:
        if jax.export.is_symbolic_dim(holds) or is_traced(holds):
            number = self.numbers.setdefault(message, len(self.numbers) + 1)
            self.merge(jnp.where(jnp.all(jnp.asarray(holds)), NO_FAULT, np.int32(number)))
        elif not np.all(concrete(holds)):
            raise ir.EvaluationError(message)

    def merge(self, later: Any) -> None:
        first = self.first
        self.first = later if first is NO_FAULT else jnp.where(first == 0, later, first)
        if not is_traced(self.first):
            self.throw(self.first)

    def throw(self, first: Any) -> Any:
        """It takes a batch of numbers too."""
        if number := int(np.max(concrete(first), initial=0)):
            raise ir.EvaluationError(list(self.numbers)[number - 1])
        return first

    def expose(self, outputs: Any, callback: bool) -> Any:
        """The outputs, spoiled if there was a fault."""
        first = self.first
        if not self.numbers or not is_traced(first):
            return outputs
        for message, number in self.numbers.items():
            checkify.debug_check(first != number, message.replace("{", "{{").replace("}", "}}"))
        if callback:
            first = lax.cond(first != 0, self._throw_on_host, lambda same: same, first)
        return jax.tree.map(lambda x: _spoiled(x, first != 0), outputs)

    def _throw_on_host(self, first: Any) -> Any:
        like = jax.ShapeDtypeStruct((), np.int32)
        return jax.pure_callback(self.throw, like, first, vmap_method="expand_dims")


_CURRENT: ContextVar[Faults] = ContextVar("faults")
current = _CURRENT.get


@contextmanager
def collecting(numbers: dict[str, int], first: Any = NO_FAULT) -> Iterator[Faults]:
    token = _CURRENT.set(faults := Faults(numbers, first))
    try:
        yield faults
    finally:
        _CURRENT.reset(token)


def require(holds: Any, message: str) -> None:
    """For kernels: the run fails unless ``holds`` is all true."""
    current().require(holds, f"{current().place}: {message}")


def shows_faults(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.floating) and np.isnan(np.array(np.nan).astype(dtype)))


def _spoiled(x: Any, failed: Any) -> Any:
    if shows_faults(x.dtype):  # a product, so that gradients are NaN too
        return x * jnp.where(failed, *np.array([np.nan, 1], x.dtype))
    if jnp.issubdtype(x.dtype, jnp.integer):
        limits = ml_dtypes.iinfo(x.dtype)
        return jnp.where(failed, np.array(limits.min or limits.max, x.dtype), x)
    return jnp.where(failed, np.zeros((), x.dtype), x)
