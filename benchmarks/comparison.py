"""Running the real models on the interpreter, onnxruntime and onnx.reference."""

from __future__ import annotations

import multiprocessing
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing.pool import Pool
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from benchmarks.models import MODELS, Feeds
from benchmarks.tables import Pair, heading, ms, row
from benchmarks.workers import peak_megabytes, seconds, worker

Session = Callable[[Feeds], Sequence[Any]]

_IDLE_SECONDS = 0.25
"""The threads of OpenBLAS and of onnxruntime spin for a while before they sleep."""

_RUNS_A_ROUND = 3
AVERAGED = ("minilm", "distilgpt2", "vit_static", "resnet50_static")


def _ours(path: Path) -> Session:
    import frontend
    import ir

    graph = frontend.convert(path)
    return lambda feeds: list(ir.run(graph, feeds).values())


def on_onnxruntime(path: Path) -> Session:
    import onnxruntime

    return partial(onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run, None)


def _reference(path: Path) -> Session:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(str(path))
    return lambda feeds: list(evaluator.run(None, feeds))


@dataclass(frozen=True)
class Side:
    """Its methods run in the side's own worker, which keeps the session between calls."""

    load: Callable[[Path], Session]
    name: str
    path: Path

    def first_run(self) -> tuple[float, Sequence[Any]]:
        run, outputs = _ready(self), []
        return seconds(lambda: outputs.extend(run())), outputs

    def warm_run(self, runs: int) -> float:
        return median(seconds(_ready(self)) for _ in range(runs))


@cache
def _ready(side: Side) -> Callable[[], Sequence[Any]]:
    return partial(side.load(side.path), MODELS[side.name].feeds())


@dataclass(frozen=True)
class Comparison:
    """With onnxruntime. ``baseline`` compares our warm runs with another checkout's."""

    distance: float
    first_run: Pair
    warm_run: Pair
    megabytes: Pair
    baseline: Pair | None


def compare(name: str, path: Path, rounds: int, baseline: Path | None = None) -> Comparison:
    """The sides take turns, so that a change in the machine's speed reaches all."""
    loaders = [(_ours, None), (on_onnxruntime, None), *([(_ours, baseline)] if baseline else [])]
    with ExitStack() as stack:
        sides = {stack.enter_context(worker(at)): Side(load, name, path) for load, at in loaders}

        def in_turn(method: Callable[..., Any], *arguments: Any) -> list[Any]:
            return [when_idle(pool, method, side, *arguments) for pool, side in sides.items()]

        first, outputs = zip(*in_turn(Side.first_run), strict=True)
        warm = [in_turn(Side.warm_run, _RUNS_A_ROUND) for _ in range(rounds)]
        memory = [pool.apply(peak_megabytes) for pool in sides]
    distance = float(np.max([relative_distance(*pair) for pair in zip(*outputs[:2], strict=True)]))
    earlier = Pair.of(warm, peer=2) if baseline else None
    return Comparison(distance, Pair.of([first]), Pair.of(warm), Pair.of([memory]), earlier)


def time_reference(name: str, path: Path, limit: float) -> tuple[float, float] | str:
    """The seconds of a second run and the peak megabytes, or why there are none."""
    side = Side(_reference, name, path)
    with worker() as pool:
        try:
            pool.apply_async(side.warm_run, [1]).get(limit)
        except multiprocessing.TimeoutError:
            return f"over {limit:g} s"
        except Exception as error:
            return f"fails: {type(error).__name__}"
        return pool.apply(side.warm_run, [1]), pool.apply(peak_megabytes)


def when_idle(pool: Pool, function: Callable[..., Any], *arguments: Any) -> Any:
    time.sleep(_IDLE_SECONDS)
    return pool.apply(function, arguments)


def relative_distance(found: Any, expected: Any) -> float:
    if found.shape != expected.shape:
        return np.inf
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def report(
    paths: Mapping[str, Path], rounds: int, baseline: Path | None, reference_limit: float
) -> list[str]:
    """Print the tables, and name the models whose outputs differ from onnxruntime's."""
    extra = ["Baseline", "Speed-up"] if baseline else []
    heading("Model", "Warm run, ms", "onnxruntime", "Ratio", *extra, "First run, ms", "Distance")
    results = {}
    for name, path in paths.items():
        result = results[name] = compare(name, path, rounds, baseline)
        warm, earlier = result.warm_run, result.baseline
        cells = [ms(warm.ours), ms(warm.theirs), f"{warm.ratio:.2f}"]
        cells += [ms(earlier.theirs), f"{1 / earlier.ratio:.2f}"] if earlier else []
        row(name, *cells, ms(result.first_run.ours), f"{result.distance:.0e}")
    if all(name in results for name in AVERAGED):
        averaged = [results[name] for name in AVERAGED]
        mean = geometric_mean(result.warm_run.ratio for result in averaged)
        print(f"\nGeometric mean of the ratios of {', '.join(AVERAGED)}: {mean:.2f}")
        if gains := [1 / result.baseline.ratio for result in averaged if result.baseline]:
            print(f"Geometric mean of their speed-ups: {geometric_mean(gains):.2f}")
    extra = ["onnx.reference", "Its run, ms"] if reference_limit else []
    heading("Model", "Peak memory, MB", "onnxruntime", *extra)
    for name, result in results.items():
        cells = [f"{result.megabytes.ours:.0f}", f"{result.megabytes.theirs:.0f}"]
        if reference_limit:
            slow = time_reference(name, paths[name], reference_limit)
            cells += ["", slow] if isinstance(slow, str) else [f"{slow[1]:.0f}", ms(slow[0])]
        row(name, *cells)
    return [n for n, result in results.items() if not result.distance <= MODELS[n].tolerance]
