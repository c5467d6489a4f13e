"""``convert --verify``: a written file against its original, at several sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import networkx
from attrs import define, evolve, field

import frontend
import ir
from frontend.cli.feeds import FeedOptions
from frontend.cli.options import ModelOptions, Policy
from frontend.cli.terminal import flag_hint, say, warn
from frontend.cli.verification.resizing import MismatchError, Resizing, Runner, Values
from frontend.cli.verification.runtimes import Runtime, UnusableError, runtimes_for
from frontend.cli.verification.trials import Trial, plan_trials
from frontend.comparison.measuring import cast, measure
from frontend.requirements import input_symbols
from ir.core import dtypes
from ir.passes.constraints import why_narrow

__all__ = ["Resizing", "random_outputs", "verify_file"]

_OTHER_SAMPLES = flag_hint(
    "Give it others with {} or {}. If it holds for one batch size only, re-batch it with {}.",
    *("input", "dim", "set_dim"),
)


def verify_file(
    source: ModelOptions,
    resizings: Sequence[Resizing],
    feeding: FeedOptions,
    tolerance: float | None,
    path: Path,
    reference: ir.Graph | None = None,
    rounding: float | None = None,
) -> None:
    """Raise unless the file agrees with ``reference``, by default the source, once resized.

    ``rounding`` replaces the default tolerances of floats.
    """
    written = frontend.convert(path, unsupported_dtypes="keep")
    original = reference or evolve(source, unsupported_dtypes=Policy.KEEP).convert()
    run_original: Runner = partial(_run_as, original, written)
    for resizing in resizings:
        run_original = partial(resizing.expected, run_original)
    verdict = _Verdict(written, random_outputs(original), tolerance)
    try:
        for trial in plan_trials(written, source, feeding, resizings):
            verdict.expect(trial, run_original, is_asked=bool(feeding.inputs or feeding.dim))
        runs = [trial.feeds for trial, _ in verdict.cases]
        for runtime in runtimes_for(
            written, path, runs, rounding if tolerance is None else tolerance
        ):
            verdict.judge(runtime)
    except UnusableError as error:
        verdict.gaps.append(str(error))
    except MismatchError as error:
        raise MismatchError(f"nothing was written, since {error.message}", error.hint) from None
    verdict.say("the given inputs" if feeding.inputs else f"random inputs (seed {feeding.seed})")


@define
class _Verdict:
    written: ir.Graph
    random: set[str]
    tolerance: float | None
    cases: list[tuple[Trial, Values]] = field(factory=list)
    runtimes: dict[str, None] = field(factory=dict)
    unverified: set[str] = field(factory=set)
    largest_error: float = 0.0
    gaps: list[str] = field(factory=list)
    """Why a file that agrees wherever it was tried is still not called verified."""

    def expect(self, trial: Trial, run_original: Runner, is_asked: bool) -> None:
        """Inputs that the user chose may make no sense at another size."""
        try:
            self.cases.append((trial, run_original(trial.feeds)))
        except (ir.InputError, ir.EvaluationError) as error:
            message = f"the original fails on the samples{trial.at()}: {error.message}"
            if not (is_asked and self.cases):
                raise MismatchError(message, _OTHER_SAMPLES) from error
            self.gaps.append(message)

    def judge(self, runtime: Runtime) -> None:
        results = iter(runtime.results)
        for trial, expected in self.cases:
            try:
                self._compare(runtime, expected, next(results))
            except ir.Error as error:
                raise MismatchError(f"{error.message}{trial.at(', ')}", error.hint) from None
        self.runtimes[runtime.name] = None

    def _compare(self, runtime: Runtime, expected: Values, found: Values) -> None:
        for name, value in self.written.outputs.items():
            tolerance = runtime.tolerance if value.dtype in dtypes.FLOATS else self.tolerance
            is_rounded = isinstance(value.producer.op, ir.ops.Quantize)
            difference = measure(expected[name], found[name], tolerance, is_rounded)
            if not difference.departs:
                self.largest_error = max(self.largest_error, difference.error)
            elif name in self.random:
                self.unverified.add(name)
            else:
                raise MismatchError(
                    f"on {runtime}, output {name!r} is not the original's: {difference.detail}",
                    flag_hint("If rounding explains that, allow it with {}.", "tolerance"),
                )

    def say(self, inputs: str) -> None:
        for name in sorted(self.unverified):
            warn(f"output {name!r} depends on random draws, and is not verified")
        gaps = [*self.gaps, *self._sizes_left_out()]
        for gap in gaps:
            warn(gap)
        total = len(self.written.outputs)
        if not (agreeing := total - len(self.unverified)):
            return
        verb = "checked only in part:" if gaps else "verified"
        say(
            f"{verb} {agreeing} of {total} outputs on {' and '.join(reversed(self.runtimes))}; "
            f"the largest error is {self.largest_error:.2g}",
            "yellow" if gaps else "green",
        )
        say(f"  against the original on the interpreter, with {inputs}")
        for trial, _ in self.cases:
            if trial.sizes:
                say(f"  at {trial}")
        if any(not constraint.is_routine for constraint in self.written.constraints):
            say("  it takes only sizes that meet the constraints below")

    def _sizes_left_out(self) -> Iterator[str]:
        for name in input_symbols(self.written):
            if reason := why_narrow(self.written, name):
                yield f"size {name} is declared open, but cannot really vary: {reason}"
            elif len(tried := {trial.sizes[name] for trial, _ in self.cases}) == 1:
                yield f"size {name} was tried only at {min(tried)}"


def _run_as(original: ir.Graph, written: ir.Graph, feeds: Values) -> Values:
    """The original, with the written model's dtypes at its inputs and outputs."""
    outputs = ir.run(original, {n: cast(x, original.inputs[n].dtype) for n, x in feeds.items()})
    return {name: cast(y, written.outputs[name].dtype) for name, y in outputs.items()}


def random_outputs(graph: ir.Graph) -> set[str]:
    draws = {node for node in graph.nodes if not node.op.pure}
    affected = draws.union(*(networkx.descendants(graph.nx, node) for node in draws))
    return {name for name, value in graph.outputs.items() if value.producer in affected}
