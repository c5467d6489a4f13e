"""Each measurement runs in a process of its own, so that its peak memory is its own."""

from __future__ import annotations

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from multiprocessing.pool import Pool
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


def worker(checkout: Path | None = None) -> Pool:
    """It imports the product from ``checkout``, if one is given, and the benchmarks from here."""
    context = multiprocessing.get_context("forkserver")  # a spawned one inherits our peak memory
    context.set_forkserver_preload([])
    return context.Pool(1, _prepare, [checkout])


def _prepare(checkout: Path | None) -> None:
    sys.dont_write_bytecode = False  # an installed package is not compiled on each import
    if checkout:
        sys.path.insert(0, str(checkout.absolute()))


def in_new_process(function: Callable[..., T], *arguments: Any, checkout: Path | None = None) -> T:
    with worker(checkout) as pool:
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
