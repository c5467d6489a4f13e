"""``onnx-frontend diff``."""

from __future__ import annotations

import math
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import Annotated

import typer
from attrs import evolve

import ir
from frontend.cli.diffing.interfaces import IncomparableError, common_inputs, interface_differences
from frontend.cli.diffing.results import Results
from frontend.cli.diffing.tracing import Departure
from frontend.cli.feeds import FeedOptions
from frontend.cli.options import ModelOptions, Policy
from frontend.cli.terminal import UsageError, counted, errors_as_messages, say
from frontend.cli.verification.trials import plan_trials
from frontend.comparison.measuring import Difference
from frontend.requirements import input_symbols
from ir.passes.constraints import why_narrow

_MOST_DRAWS = 8


class Verdict(IntEnum):
    """The exit status, as that of the ``diff`` for text."""

    SAME = 0
    DIFFERENT = 1
    UNDECIDED = 2


def diff(
    first: Annotated[Path, typer.Argument(metavar="A", help="An ONNX model, or a stored graph.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="The one to hold to it.")],
    feeding: FeedOptions,
    tolerance: Annotated[
        float | None,
        typer.Option(min=0, help="The error allowed in floats, as a part of the largest value."),
    ] = None,
) -> None:
    with errors_as_messages(Verdict.UNDECIDED):
        verdict = _verdict(first, second, feeding, tolerance)
    raise typer.Exit(verdict)


def _verdict(first: Path, second: Path, feeding: FeedOptions, tolerance: float | None) -> Verdict:
    if tolerance is not None and not math.isfinite(tolerance):
        raise UsageError(f"the tolerance must be finite, not {tolerance}")
    sources = [ModelOptions(path, unsupported_dtypes=Policy.KEEP) for path in (first, second)]
    results = Results(_read("A", sources[0]), _read("B", sources[1]), tolerance)
    differences = interface_differences(results.first, results.second)
    for line in differences:
        say(line, "red")
    try:
        common = common_inputs(results.first, results.second)
        if not results.outputs:
            raise IncomparableError("they share no output")
        _run(results, common, sources[0], feeding)
    except (IncomparableError, ir.InputError) as error:
        if not differences:
            raise
        say(f"different: the interfaces differ, and no results were compared: {error}", "red")
        return Verdict.DIFFERENT

    inputs = "the given inputs" if feeding.inputs else f"random inputs (seed {feeding.seed})"
    if results.differ:
        for line in _explain(results.departure) if results.departure else [str(results.failure)]:
            say(line, "red")
        what = "the interfaces and the results" if differences else "the results"
        say(f"different: {what} differ, with {inputs}{results.last and results.last.at()}", "red")
        return Verdict.DIFFERENT
    gaps = [*results.gaps(), *results.unequal_tables(), *_sizes_left_out(common, results)]
    for sizes, message in results.shared_failures.items():
        say(f"both fail{sizes}: {message}", "yellow")
    for gap in gaps:
        say(f"not compared: {gap}", "yellow")
    if differences:
        say("different: the interfaces differ", "red")
    elif gaps:
        say("undecided: the interfaces agree, but not all results were compared", "yellow")
    else:
        say(f"same interface and results: {counted(len(results.outputs), 'output')}", "green")
    if results.agreeing:
        say(
            f"  on the interpreter, with {inputs}, the largest error is {results.largest_error:.2g}"
        )
        for sizes in dict.fromkeys(str(trial) for trial in results.agreeing if trial.sizes):
            say(f"  at {sizes}")
    return Verdict.DIFFERENT if differences else Verdict.UNDECIDED if gaps else Verdict.SAME


def _read(label: str, source: ModelOptions) -> ir.Graph:
    try:
        return source.convert()
    except ir.Error as error:
        raise UsageError(f"{label}: {error.message}") from error


def _run(results: Results, common: ir.Graph, source: ModelOptions, feeding: FeedOptions) -> None:
    """Draws again while other inputs might reach what these did not."""
    for draw in range(1 if feeding.inputs else _MOST_DRAWS):
        for trial in plan_trials(common, source, evolve(feeding, seed=feeding.seed + draw), ()):
            results.add(trial)
            if results.differ:
                return
        if not any(results.gaps()):
            return


def _sizes_left_out(common: ir.Graph, results: Results) -> Iterator[str]:
    for name in input_symbols(common):
        tried = {trial.sizes[name] for trial in results.agreeing}
        if len(tried) == 1 and not why_narrow(common, name):
            yield f"size {name} was tried only at {min(tried)}"


def _explain(departure: Departure) -> Iterator[str]:
    def how(difference: Difference) -> str:
        size = f" by {difference.error:.2g}" if math.isfinite(difference.error) else ""
        return f"departs{size}: {difference.detail.replace('the reference', 'A')}"

    yield f"output {departure.output!r} of B {how(departure.of_output)}"
    if not departure.is_narrowed_down:
        yield "the models share no names of values before it, so the fault may lie earlier"
        return
    place = departure.value.producer.place
    yield f"the first value that departs is {departure.name!r}, from {place}"
    if departure.name != departure.output:
        yield f"  it {how(departure.of_value)}"
    yield from (f"  its weight {name!r} differs" for name in departure.weights)
