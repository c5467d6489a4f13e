"""A sequence that grows at its end in constant time, and yet never changes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any


class Prefix(Sequence[Any]):
    """The first items of a list that longer prefixes share. A run hands it out as a list."""

    def __init__(self, shared: list[Any]) -> None:
        self._shared = shared
        self._length = len(shared)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return islice(self._shared, self._length)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        return self._shared[range(self._length)[index]]

    @staticmethod
    def appended(items: Sequence[Any], item: Any) -> Prefix:
        longest = isinstance(items, Prefix) and len(items) == len(items._shared)
        shared = items._shared if isinstance(items, Prefix) and longest else list(items)
        shared.append(item)
        return Prefix(shared)
