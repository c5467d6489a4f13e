"""Timing one real model on the interpreter, onnxruntime and onnx.reference."""

from __future__ import annotations

import multiprocessing
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing.pool import Pool
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.models import MODELS, Feeds
from benchmarks.workers import peak_megabytes, seconds, worker

Session = Callable[[Feeds], Sequence[Any]]

_IDLE_SECONDS = 0.25
"""The threads of OpenBLAS and of onnxruntime spin for a while before they sleep."""

_RUNS_A_ROUND = 3
_LOADS = 5


def _ours(path: Path) -> Session:
    import frontend
    import ir

    graph = frontend.convert(path)
    return lambda feeds: list(ir.run(graph, feeds).values())


def _onnxruntime(path: Path) -> Session:
    import onnxruntime

    return partial(onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run, None)


def _reference(path: Path) -> Session:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(str(path))
    return lambda feeds: list(evaluator.run(None, feeds))


@dataclass(frozen=True)
class _Side:
    """Its methods run in the side's own worker, which keeps the session between calls."""

    load: Callable[[Path], Session]
    name: str
    path: Path

    def first_run(self) -> tuple[float, Sequence[Any]]:
        run, outputs = _ready(self), []
        return seconds(lambda: outputs.extend(run())), outputs

    def warm_run(self, runs: int) -> float:
        return median(seconds(_ready(self)) for _ in range(runs))

    def load_again(self) -> float:
        return seconds(partial(self.load, self.path))


@cache
def _ready(side: _Side) -> Callable[[], Sequence[Any]]:
    return partial(side.load(side.path), MODELS[side.name].feeds())


@dataclass(frozen=True)
class Pair:
    """Our figure and onnxruntime's: two medians, and the median of each round's ratio."""

    ours: float
    theirs: float
    ratio: float

    @staticmethod
    def of(rounds: Sequence[Sequence[float]]) -> Pair:
        ours, theirs = zip(*rounds, strict=True)
        return Pair(median(ours), median(theirs), median(a / b for a, b in rounds))


@dataclass(frozen=True)
class Comparison:
    distance: float
    first_run: Pair
    warm_run: Pair
    megabytes: Pair
    load: Pair


def compare(name: str, path: Path, rounds: int) -> Comparison:
    """The two sides take turns, so that a change in the machine's speed reaches both."""
    with worker() as ours, worker() as theirs:
        sides = {ours: _Side(_ours, name, path), theirs: _Side(_onnxruntime, name, path)}

        def in_turn(method: Callable[..., Any], *arguments: Any) -> list[Any]:
            return [_when_idle(pool, method, side, *arguments) for pool, side in sides.items()]

        first, outputs = zip(*in_turn(_Side.first_run), strict=True)
        warm = [in_turn(_Side.warm_run, _RUNS_A_ROUND) for _ in range(rounds)]
        memory = [pool.apply(peak_megabytes) for pool in sides]
        loads = [in_turn(_Side.load_again) for _ in range(_LOADS)]
    distance = float(np.max([_distance(*pair) for pair in zip(*outputs, strict=True)]))
    return Comparison(distance, *map(Pair.of, ([first], warm, [memory], loads)))


def time_reference(name: str, path: Path, limit: float) -> tuple[float, float] | str:
    """The seconds of a second run and the peak megabytes, or why there are none."""
    side = _Side(_reference, name, path)
    with worker() as pool:
        try:
            pool.apply_async(side.warm_run, [1]).get(limit)
        except multiprocessing.TimeoutError:
            return f"over {limit:g} s"
        except Exception as error:
            return f"fails: {type(error).__name__}"
        return pool.apply(side.warm_run, [1]), pool.apply(peak_megabytes)


def _when_idle(pool: Pool, function: Callable[..., Any], *arguments: Any) -> Any:
    time.sleep(_IDLE_SECONDS)
    return pool.apply(function, arguments)


def _distance(found: Any, expected: Any) -> float:
    if found.shape != expected.shape:
        return np.inf
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
