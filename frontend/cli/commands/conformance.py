"""``onnx-frontend conformance``. The suite is slow to import, so that waits until it is run."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

import frontend
from frontend.cli.backends import Device, load_backend
from frontend.cli.options import Json
from frontend.cli.terminal import UsageError, counted, flag_hint, say, say_json, say_table, warn

if TYPE_CHECKING:
    from frontend.conformance import Report, Result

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
        typer.Option(
            metavar="FILE", help="By default the interpreter's own, or none with --backend."
        ),
    ] = None,
    backend: Annotated[
        str | None,
        typer.Option(metavar="MODULE:NAME", help="An ONNX backend to test, not the interpreter."),
    ] = None,
    device: Device = "CPU",
    update: Annotated[
        bool, typer.Option("--update", help="Write the skip list from this run.")
    ] = False,
    json: Json = False,
    verbose: Annotated[
        bool,
        typer.Option("--verbose", "-v", help="Name each test as it starts, and show tracebacks."),
    ] = False,
) -> None:
    from frontend.conformance import Report, SkipList, Suite, run_suite
    from frontend.conformance.editing import Editor, require_editable
    from frontend.conformance.running import rejudge
    from frontend.conformance.skip_list import built_in_path

    with redirect_stdout(sys.stderr):  # what a backend prints must not spoil the report
        tested = load_backend(backend) if backend else frontend.backend
        path = skip_list or (built_in_path() if tested is frontend.backend else None)
        if update:
            if path is None:
                raise UsageError(
                    "--update needs a list.", flag_hint("Name one with {}.", "skip_list")
                )
            require_editable(path)
        listed = SkipList.read(path) if path and (path.exists() or not update) else SkipList()
        say("loading the suite...", "dim", stderr=True)
        suite = Suite(tested, device)
        names = suite.select(match or ())
        results = list(_with_progress(run_suite(suite, listed, names), names, verbose))
    if update and path:
        editor = Editor(path, suite.names)
        editor.update(results)
        editor.save()
        listed = editor.skip_list
        results = rejudge(results, listed, suite.names)
        say(f"updated {path}", stderr=True)
    if not listed.strict:
        warn(f"the skip list describes onnx {listed.onnx}; with another release it is not strict")
    report = Report(results, listed.stale(suite.names), listed.strict)
    if json:
        say_json(report.as_json())
    else:
        _print_report(report, verbose)
    raise typer.Exit(0 if report.ok else 1)


def _with_progress(
    results: Iterator[Result], names: Sequence[str], verbose: bool
) -> Iterator[Result]:
    """A bar on a terminal; in a log, a few lines."""
    from rich.progress import track

    console = Console(stderr=True)
    bar = console.is_terminal and not verbose
    for done, name in enumerate(
        track(names, "testing", console=console, transient=True) if bar else names, 1
    ):
        if verbose:
            say(name, stderr=True)
        yield next(results)
        if not bar and not verbose and done * _PROGRESS_LINES % len(names) < _PROGRESS_LINES:
            say(f"{done}/{len(names)} tests", stderr=True)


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
    ops = report.missing_ops if verbose else report.missing_ops[:_OPS_SHOWN]
    say_table(("missing op", "unlocks", "needed by"), ((o.op, o.unlocks, o.needed_by) for o in ops))
    counts = ", ".join(f"{count} {outcome}" for outcome, count in report.counts.items())
    say(counts, "green" if report.ok else "red")
