"""Where in a module's tree each weight lives, so that its path is the model's name for it."""

from __future__ import annotations

import keyword
import re
from collections.abc import Collection, Iterable

_QUOTABLE = re.compile(r"[^\x00-\x1f\"'\\]+")


def paths_for(names: Collection[str], reserved: Collection[str]) -> dict[str, str]:
    """A name is its own path, unless PyTorch could not follow it: it then gets a numbered one.

    Between the dots, nothing may be empty, a keyword, ``reserved`` or awkward to quote in the
    Python that PyTorch generates, and no weight can be the module that holds another.
    """
    taken = {*names}

    def is_path(name: str) -> bool:
        parts = name.split(".")
        holders = (".".join(parts[:count]) for count in range(1, len(parts)))
        return taken.isdisjoint(holders) and all(
            _QUOTABLE.fullmatch(part) and not keyword.iskeyword(part) and part not in reserved
            for part in parts
        )

    return {name: name if is_path(name) else f"_renamed.{i}" for i, name in enumerate(names)}


def identifiers_for(names: Iterable[str]) -> list[str]:
    """Distinct names for the arguments of ``forward``."""
    made: dict[str, None] = {}
    for name in names:
        word = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
        while word in made or word in ("self", "__debug__") or keyword.iskeyword(word):
            word += "_"
        made[word] = None
    return list(made)
