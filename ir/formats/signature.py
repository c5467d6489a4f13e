"""Telling a stored graph from other files, without loading the code that reads one."""

from __future__ import annotations

from pathlib import Path

SUFFIX = ".safetensors"


def starts_right(start: bytes) -> bool:
    """Whether a file that starts with these bytes is safetensors, whole or cut short."""
    return start[5:9] == b"\0\0\0{"  # the top of the header's 64-bit length, and then its JSON


def is_stored(path: Path) -> bool:
    """Whether a file is meant as a stored graph, by its suffix or by how it starts."""
    if path.suffix.lower() == SUFFIX:
        return True
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return starts_right(file.read(16))
