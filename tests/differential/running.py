"""Many seeds, in a process of their own, since onnxruntime can crash it."""

import faulthandler
import gc
import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple

from attrs import Factory, define

BATCH = 50
PATIENCE = 120
"""Seconds after which a batch is taken to hang."""


class Verdict(NamedTuple):
    """Of one graph. ``readings`` has an entry for each run in which one applied."""

    runs: int = 0
    operators: frozenset = frozenset()
    readings: tuple = ()
    difference: str | None = None


@define
class Tally:
    graphs: int = 0
    runs: int = 0
    operators: Counter = Factory(Counter)
    readings: Counter = Factory(Counter)
    differences: dict = Factory(dict)
    crashes: list = Factory(list)
    """The seeds whose own nodes crash onnxruntime, so that there is nothing to compare with."""

    def add(self, seed, verdict):
        if verdict is None:
            self.crashes.append(seed)
            return
        self.graphs += 1
        self.runs += verdict.runs
        self.operators.update(verdict.operators)
        self.readings.update(verdict.readings)
        if verdict.difference:
            self.differences[seed] = verdict.difference


def verdicts(seeds, judge, draw):
    """Each seed with its verdict, or with None if onnxruntime crashes on the drawn graph itself."""
    with _Worker() as worker:
        for start in range(0, len(seeds), BATCH):
            batch = seeds[start : start + BATCH]
            found = worker.call(_judge_all, judge, batch)
            yield from zip(
                batch, found or (_alone(worker, judge, draw, s) for s in batch), strict=True
            )


def _alone(worker, judge, draw, seed):
    if found := worker.call(_judge_all, judge, [seed]):
        return found[0]
    return (
        Verdict(difference="a path crashed or hung") if worker.call(_survives, draw, seed) else None
    )


def _judge_all(judge, seeds):
    return list(map(judge, seeds))


def _survives(draw, seed):
    draw(seed)
    return True


def _watched(function, *arguments):
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    try:
        return function(*arguments)
    finally:
        faulthandler.cancel_dump_traceback_later()


def _collect_less():
    """The collector would otherwise take a fifth of the time."""
    gc.freeze()
    gc.set_threshold(50_000)


class _Worker:
    _pool = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._pool:
            self._pool.shutdown()
        self._pool = None

    def call(self, function, *arguments):
        """None if the process dies. The next call starts another."""
        if not self._pool:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _collect_less)
        try:
            return self._pool.submit(_watched, function, *arguments).result()
        except BrokenProcessPool:
            self.__exit__()
            return None
