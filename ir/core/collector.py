"""Keeping Python's garbage collector from going over a growing graph again and again."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_RARELY = 1_000_000  # new objects between two passes, in place of some hundreds


@contextmanager
def rare_collections() -> Iterator[None]:
    """The passes would take up to half the time. They are not stopped, so garbage stays bounded."""
    usual = gc.get_threshold()
    is_outermost = 0 < usual[0] < _RARELY
    if is_outermost:
        gc.set_threshold(_RARELY, *usual[1:])
    try:
        yield
    finally:
        if is_outermost:
            gc.set_threshold(*usual)
