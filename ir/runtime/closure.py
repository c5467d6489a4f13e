"""A branch or a loop's body, as a tracer is handed it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from attrs import frozen

from ir.runtime.plan import Run


@frozen(eq=False)
class Closure:
    """Some frameworks trace a body only if every tensor that it reads is among its arguments."""

    _function: Callable[..., Any]
    _run: Run
    _operands: Sequence[Any]

    def __call__(self, *arguments: Any) -> Any:
        return self._function(self._run, self._operands, *arguments)

    @property
    def captures(self) -> list[Any]:
        """All that it may read besides its arguments."""
        return [*self._operands, *self._run.constants.values()]

    def over(self, captures: Sequence[Any]) -> Closure:
        """The same body, reading these in the place of ``self.captures``."""
        count = len(self._operands)
        constants = dict(zip(self._run.constants, captures[count:], strict=True))
        return Closure(self._function, self._run._replace(constants=constants), captures[:count])
