"""The real models on JAX under ``jit`` and on PyTorch, beside onnxruntime and native networks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from benchmarks import native
from benchmarks.comparison import (
    AVERAGED,
    Session,
    Side,
    on_onnxruntime,
    relative_distance,
    when_idle,
)
from benchmarks.models import MODELS, Feeds
from benchmarks.tables import Pair, heading, ms, row
from benchmarks.workers import worker

_RUNS_A_ROUND = 3


def _jitted(function: Callable[..., Any], weights: Any) -> Callable[[Feeds], Any]:
    import jax

    compiled, weights = jax.jit(function), jax.device_put(weights)
    return lambda feeds: jax.tree.map(np.asarray, compiled(weights, feeds))


def _without_gradients(module: Callable[..., Any]) -> Session:
    import torch

    def run(feeds: Feeds) -> list[Any]:
        with torch.inference_mode():
            return [module(*map(torch.from_numpy, feeds.values())).numpy()]

    return run


def _on_jax(path: Path) -> Session:
    import frontend

    graph = frontend.convert(path)
    run = _jitted(*frontend.to_jax(graph))
    return lambda feeds: list(map(run(feeds).get, graph.outputs))


def _on_torch(path: Path) -> Session:
    import frontend

    return _without_gradients(frontend.to_torch(frontend.convert(path)))


def _native_jax(path: Path) -> Session:
    run = _jitted(*native.IN_JAX[path.parent.name]())
    return lambda feeds: [run(feeds)]


def _native_torch(path: Path) -> Session:
    return _without_gradients(native.IN_TORCH[path.parent.name]())


def _measure(name: str, path: Path, rounds: int) -> tuple[list[list[float]], float]:
    """Each round's times, in the order of ``loaders``, and our distance from onnxruntime."""
    loaders: list[Callable[[Path], Session]] = [on_onnxruntime, _on_jax, _on_torch]
    if name in native.IN_JAX:
        loaders += [_native_jax, _native_torch]
    with ExitStack() as stack:
        sides = {stack.enter_context(worker()): Side(load, name, path) for load in loaders}
        starting = [pool.apply_async(side.first_run) for pool, side in sides.items()]
        expected, *found = [started.get()[1] for started in starting][:3]
        times = [
            [when_idle(pool, side.warm_run, _RUNS_A_ROUND) for pool, side in sides.items()]
            for _ in range(rounds)
        ]
    pairs = (pair for outputs in found for pair in zip(outputs, expected, strict=True))
    return times, float(np.max([relative_distance(*pair) for pair in pairs]))


def report(paths: Mapping[str, Path], rounds: int) -> list[str]:
    """Print the table, and name the models whose outputs differ from onnxruntime's."""
    columns = ["JAX", "Ratio", "To native", "PyTorch", "Ratio", "To native"]
    heading("Model", "onnxruntime, ms", *columns, "Distance")
    ratios, wrong = [], []
    for name in filter(paths.__contains__, AVERAGED):
        times, apart = _measure(name, paths[name], rounds)
        pairs, cells = [Pair.of([each[i:] + each[:1] for each in times], -1) for i in (1, 2)], []
        for i, pair in enumerate(pairs, 1):
            own = Pair.of([each[i:] for each in times], 2) if name in native.IN_JAX else None
            cells += [ms(pair.ours), f"{pair.ratio:.2f}", f"{own.ratio:.2f}" if own else ""]
        row(name, ms(pairs[0].theirs), *cells, f"{apart:.0e}")
        ratios.append([pair.ratio for pair in pairs])
        wrong += [] if apart <= MODELS[name].tolerance else [name]
    if len(ratios) == len(AVERAGED):
        on_jax, on_torch = (f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
        row("Geometric mean", "", "", on_jax, "", "", on_torch, "", "")
    return wrong
