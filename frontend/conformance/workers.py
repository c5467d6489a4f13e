"""Running tests in other processes, so that a crash or a hang costs one test."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from attrs import frozen

from frontend.conformance.running import Failure, Result, judge, run_test
from frontend.conformance.skip_list import ConformanceError, Group
from frontend.conformance.suite import Suite
from ir import Error

# A fork has the suite already, which takes seconds to generate. It is safe only on Linux.
_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
_SECONDS_TO_START = 300
_SECONDS_TO_EXIT = 2


@frozen
class Pool:
    """Each worker calls ``make_suite``, so the backend is never loaded in this process."""

    make_suite: Callable[[], Suite]
    jobs: int
    timeout: float

    def run(
        self, names: Sequence[str], groups: Mapping[str, Group], strict: bool
    ) -> Generator[Result]:
        """The results, as they come."""
        waiting, workers = deque(names), list[_Worker]()
        try:
            while waiting or any(worker.test for worker in workers):
                while len(workers) < min(self.jobs, len(waiting)):
                    workers.append(_Worker(self.make_suite))
                for worker in workers:
                    if waiting and worker.is_idle:
                        name = waiting.popleft()
                        worker.begin(name, groups.get(name), strict, self.timeout)
                busy = [worker for worker in workers if not worker.is_idle]
                soonest = min(worker.deadline for worker in busy) - time.monotonic()
                signs = [sign for worker in busy for sign in worker.signs]
                wait(signs, min(max(soonest, 0), 1))
                for worker in busy:
                    test, news = worker.test, worker.news()
                    if isinstance(news, Failure):
                        workers.remove(worker)
                        worker.stop()
                        if test is None:
                            raise ConformanceError(f"while it was being loaded, {news.message}")
                        yield judge(test, news, groups.get(test), strict)
                    elif news:
                        yield news
        finally:
            for worker in workers:
                worker.stop()


class _Worker:
    def __init__(self, make_suite: Callable[[], Suite]) -> None:
        self._pipe, theirs = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_serve, args=(make_suite, theirs))
        self._process.start()
        theirs.close()
        self.signs = self._pipe, self._process.sentinel
        self._expect(None, _SECONDS_TO_START)

    def _expect(self, test: str | None, seconds: float) -> None:
        self.test, self.is_idle = test, False
        self._seconds, self.deadline = seconds, time.monotonic() + seconds

    def begin(self, name: str, group: Group | None, strict: bool, seconds: float) -> None:
        self._expect(name, seconds)
        with suppress(OSError):  # it has died, as ``news`` will tell
            self._pipe.send((name, group, strict))

    def news(self) -> Result | Failure | None:
        """The result of its test, or why it is lost, if either is known yet."""
        is_alive = self._process.is_alive()
        if self._pipe.poll():
            try:
                reply: Result | BaseException | None = self._pipe.recv()
            except (EOFError, OSError):
                return self._crash()
            if isinstance(reply, BaseException):
                raise reply
            self.test, self.is_idle = None, True
            return reply
        if not is_alive:
            return self._crash()
        if time.monotonic() < self.deadline:
            return None
        return _lost("timed out", f"the backend timed out after {self._seconds:g} s")

    def _crash(self) -> Failure:
        self._process.join(_SECONDS_TO_EXIT)
        status = self._process.exitcode or 0
        how = signal.strsignal(-status) if status < 0 else f"it exited with status {status}"
        return _lost("crashed", f"the backend crashed: {how}")

    def stop(self) -> None:
        """End the process, and any that its backend has started."""
        if self.is_idle:
            with suppress(OSError):
                self._pipe.send(None)
            wait([self._process.sentinel], _SECONDS_TO_EXIT)
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _lost(cause: str, message: str) -> Failure:
    return Failure(cause, message, "", frozenset())


def _serve(make_suite: Callable[[], Suite], pipe: Connection) -> None:
    if sys.platform != "win32":
        os.setsid()  # which also keeps Ctrl-C for the parent
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(2, 1)  # what a backend prints must not spoil the report
    parent: Any = multiprocessing.parent_process()
    try:
        suite = make_suite()
        pipe.send(None)
        while pipe in wait([pipe, parent.sentinel]) and (task := pipe.recv()):
            pipe.send(run_test(suite, *task))
    except (Error, KeyboardInterrupt) as error:
        pipe.send(error)
