"""Each measurement runs in a process of its own, so that its peak memory is its own."""

from __future__ import annotations

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from multiprocessing.pool import Pool
from typing import Any, TypeVar

T = TypeVar("T")


def worker() -> Pool:
    """A spawned process would inherit this one's peak memory as its own."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([])
    return context.Pool(1)


def in_new_process(function: Callable[..., T], *arguments: Any) -> T:
    with worker() as pool:
        return pool.apply(function, arguments)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = action()
    elapsed = time.perf_counter() - start
    del result  # freeing a session is no part of making one
    return elapsed


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
