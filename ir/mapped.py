"""Weights that stay in their files."""

from __future__ import annotations

import mmap

import numpy as np

from ir.dtypes import Array


def is_mapped(array: Array) -> bool:
    """Whether reading the array would read a file."""
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap)
