"""``onnx-frontend conformance``. The suite is slow to import, so that waits until it is run."""

from __future__ import annotations

import signal
import sys
import textwrap
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

import frontend
from frontend.backends import BUILT_IN, require_extra, skip_list_of
from frontend.cli.backends import BACKENDS, Device, load_backend
from frontend.cli.options import Json, TargetFile
from frontend.cli.terminal import UsageError, counted, flag_hint, say, say_json, say_table, warn
from frontend.target_file import read_target

if TYPE_CHECKING:
    from frontend.conformance import Report, Result, Suite

_INTERPRETER = (None, "frontend:backend", "frontend.backend", "frontend.onnx_backend:Backend")
_FAILURES_SHOWN = 40
_OPS_SHOWN = 20
_LONGEST_REASON = 200
_PROGRESS_LINES = 10


def conformance(
    match: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Run only the tests that match. Repeatable."),
    ] = None,
    skip_list: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="By default the backend's own, or none for MODULE:NAME."),
    ] = None,
    backend: Annotated[
        str | None,
        typer.Option(metavar=BACKENDS, help="An ONNX backend to test, not the interpreter."),
    ] = None,
    device: Device = "CPU",
    update: Annotated[
        bool, typer.Option("--update", help="Write the skip list from this run.")
    ] = False,
    jobs: Annotated[
        int,
        typer.Option(
            "--jobs", "-j", min=0, help="How many processes run tests. 0 runs them in this one."
        ),
    ] = 1,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a test may take in a process.")
    ] = 300,
    export: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the tests as stored graphs, with their data."),
    ] = None,
    target: TargetFile = None,
    json: Json = False,
    verbose: Annotated[
        bool,
        typer.Option("--verbose", "-v", help="Name each test as it ends, and show tracebacks."),
    ] = False,
) -> None:
    from frontend.conformance import Report, SkipList, Suite, exporting, run_suite
    from frontend.conformance.editing import Editor, require_editable
    from frontend.conformance.running import rejudge
    from frontend.conformance.skip_list import built_in_path
    from frontend.conformance.workers import Pool

    if not timeout > 0:
        raise UsageError(f"--timeout must be more than 0, not {timeout:g}")
    if target and not export:
        raise UsageError("--target needs --export")
    if export and (backend or update):
        raise UsageError("--export tests no backend, and takes neither --backend nor --update")
    if backend in BUILT_IN:
        require_extra(backend)
        skip_list = skip_list or skip_list_of(backend)
    path = skip_list or (built_in_path() if backend in _INTERPRETER else None)
    if update:
        if path is None:
            raise UsageError("--update needs a list.", flag_hint("Name one with {}.", "skip_list"))
        require_editable(path)
    listed = SkipList.read(path) if path and (path.exists() or not update) else SkipList()
    make_suite: Callable[[], Suite] = partial(_suite_on, backend, device)
    if export:
        exporting.require_unused(export)
        if target:
            read_target(target)  # to refuse it now; each worker reads its own
        make_suite = partial(_exporting_suite, export, target)

    with redirect_stdout(sys.stderr):  # what a backend prints must not spoil the report
        say("loading the suite...", "dim", stderr=True)
        suite = Suite(frontend.backend) if jobs else make_suite()
        names = suite.select(match or ())
        if export:
            export.mkdir(exist_ok=True)
        if jobs:
            pool = Pool(make_suite, jobs, timeout)
            coming = pool.run(names, listed.assign(suite.names), listed.strict)
        else:
            coming = run_suite(suite, listed, names)
        results = _gather(coming, names, verbose)
    not_run = len(names) - len(results)
    if update and path and not not_run:
        editor = Editor(path, suite.names)
        editor.update(results)
        editor.save()
        listed = editor.skip_list
        results = rejudge(results, listed, suite.names)
        say(f"updated {path}", stderr=True)
    if not listed.strict:
        warn(f"the skip list describes onnx {listed.onnx}; with another release it is not strict")
    report = Report(results, listed.stale(suite.names), listed.strict, not_run)
    written = exporting.write_index(export, results) if export else 0
    if json:
        say_json(report.as_json())
    elif export:
        _print_missing_ops(report, verbose)
        say(f"wrote {counted(written, 'test')} to {export}, and left out {len(results) - written}")
    else:
        _print_report(report, verbose)
    if not_run:
        unchanged = f"; {path} is unchanged" if update else ""
        say(f"interrupted: {counted(not_run, 'test')} did not run{unchanged}", "red", stderr=json)
        raise typer.Exit(128 + signal.SIGINT)
    raise typer.Exit(0 if (written if export else report.ok) else 1)


def _suite_on(backend: str | None, device: str) -> Suite:
    from frontend.conformance import Suite

    return Suite(load_backend(backend) if backend else frontend.backend, device)


def _exporting_suite(folder: Path, target: Path | None) -> Suite:
    from frontend.conformance.exporting import ExportingSuite

    return ExportingSuite(folder, read_target(target) if target else None)


def _gather(coming: Generator[Result], names: Sequence[str], verbose: bool) -> list[Result]:
    """The results in the suite's order: all of them, or those that came before an interruption."""
    found: dict[str, Result] = {}
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), closing(coming):
            for result in _with_progress(coming, len(names), verbose):
                found[result.name] = result
    finally:
        signal.signal(signal.SIGTERM, before)
    return [found[name] for name in names if name in found]


def _with_progress(results: Iterable[Result], count: int, verbose: bool) -> Iterator[Result]:
    """A bar on a terminal; in a log, a few lines."""
    from rich.progress import track

    console = Console(stderr=True)
    bar = console.is_terminal and not verbose
    if bar:  # with no thread of its own, which a fork would catch holding a lock
        results = track(
            results, "testing", total=count, auto_refresh=False, console=console, transient=True
        )
    for done, result in enumerate(results, 1):
        yield result
        if verbose:
            say(f"{result.name} {result.outcome}", stderr=True)
        elif not bar and done * _PROGRESS_LINES % count < _PROGRESS_LINES:
            say(f"{done}/{count} tests", stderr=True)


def _print_report(report: Report, verbose: bool) -> None:
    from frontend.conformance import Outcome

    failed = [result for result in report.results if result.outcome is Outcome.FAILED]
    shown = failed if verbose else failed[:_FAILURES_SHOWN]
    for result in shown:
        say(f"FAILED {result.name}: {textwrap.shorten(result.reason, _LONGEST_REASON)}", "red")
        if verbose and result.failure:
            say(result.failure.traceback)
    if len(failed) > len(shown):
        say(f"...and {counted(len(failed) - len(shown), 'more failure')}; --verbose shows all")
    for entry in report.stale:
        say(f"STALE {entry}: this entry of the skip list matches no test", "red")
    if failed or report.stale:
        say()
    _print_missing_ops(report, verbose)
    counts = ", ".join(f"{count} {outcome}" for outcome, count in report.counts.items())
    say(counts, "green" if report.ok else "red")


def _print_missing_ops(report: Report, verbose: bool) -> None:
    ops = report.missing_ops if verbose else report.missing_ops[:_OPS_SHOWN]
    say_table(("missing op", "unlocks", "needed by"), ((o.op, o.unlocks, o.needed_by) for o in ops))
