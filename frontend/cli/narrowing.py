"""``convert --float16``: the feeds that it measures on, and its report."""

from __future__ import annotations

from collections import defaultdict

from attrs import evolve

import ir
from frontend.cli.feeds import FeedOptions
from frontend.cli.options import ModelOptions
from frontend.cli.terminal import UsageError, counted, flag_hint, say, say_table, warn
from frontend.cli.verification.resizing import Values
from frontend.cli.verification.trials import plan_trials
from ir.formats.text import quoted
from ir.precision.narrowing import Reason

TOLERANCE = 0.03
_SHARE_FOR_THE_FEEDS = 1 / 3
"""The rest of the tolerance is for other inputs, and for other runtimes."""
_NODES_SHOWN = 3


def narrow(
    graph: ir.Graph, source: ModelOptions, feeding: FeedOptions, tolerance: float | None
) -> ir.Graph:
    aim = (TOLERANCE if tolerance is None else tolerance) * _SHARE_FOR_THE_FEEDS
    if feeding.inputs:
        samples: list[Values] = [feeding.feeds_for(graph, source)]
    else:  # not the draws that --verify will try
        trials = plan_trials(graph, source, evolve(feeding, seed=feeding.seed + 1), ())
        samples = [trial.feeds for trial in trials]
        warn("--float16 measures on random inputs, of about 1 in size; give real ones with --input")
    try:
        report = ir.calibrate_float16(graph, samples, tolerance=aim)
    except ir.EvaluationError as error:
        hint = flag_hint("Give it others with {}.", "input")
        raise UsageError(
            f"the model fails on the inputs to measure on: {error.message}", hint
        ) from error
    _say(report)
    if report.weight_share < 0.5 and Reason.PRECISION.value in report.kept.values():
        warn(f"most weights stay in float, for an error of {aim:.2g}; --tolerance can allow more")
    return report.graph


def _say(report: ir.Float16Report) -> None:
    say(
        f"float16: {report.weight_share:.1%} of the bytes of float weights; "
        f"{counted(len(report.kept), 'op')} kept in float, after {counted(report.runs, 'run')}"
    )
    say_table(("output", "error"), ((quoted(n), f"{e:.2g}") for n, e in report.errors.items()))
    by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for node, reason in report.kept.items():
        by_reason[reason].append(quoted(node.origin.label if node.origin else node.op.name))
    rows = ((len(labels), reason, _some(labels)) for reason, labels in by_reason.items())
    say_table(("ops", "each is kept in float because", "from the nodes"), rows)


def _some(labels: list[str]) -> str:
    distinct = list(dict.fromkeys(labels))
    more = len(distinct) - _NODES_SHOWN
    return ", ".join(distinct[:_NODES_SHOWN]) + f" and {more} more" * (more > 0)
