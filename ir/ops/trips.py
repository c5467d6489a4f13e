"""Which trip each running loop is on, so that a seeded random op can draw anew on each."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_TRIPS: ContextVar[tuple[int, ...]] = ContextVar("trips", default=())


def current_trips() -> tuple[int, ...]:
    """Outermost loop first."""
    return _TRIPS.get()


@contextmanager
def on_trip(trip: int) -> Iterator[None]:
    token = _TRIPS.set((*_TRIPS.get(), trip))
    try:
        yield
    finally:
        _TRIPS.reset(token)
