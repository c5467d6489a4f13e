"""What goes wrong with a stored graph."""

from __future__ import annotations

from ir.core.errors import Error


class FormatError(Error):
    """A file is not a stored graph that this release can read, or a graph cannot be stored."""


class MisfitError(FormatError):
    """A value is not what its place needs. ``path`` grows as the error leaves each container."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.path: list[str | int] = []

    def explain(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path[::-1])
        return ": ".join(filter(None, ["".join(steps).lstrip("."), self.message]))
