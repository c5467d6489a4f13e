"""What a run of the suite adds up to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from attrs import asdict, frozen

from frontend.conformance.running import Outcome, Result
from frontend.conformance.skip_list import installed_onnx


@frozen
class MissingOp:
    op: str
    unlocks: int
    """The tests that lack this op alone."""
    needed_by: int
    """The tests that lack it, alone or with others."""


@frozen
class Report:
    results: Sequence[Result]
    stale: Sequence[str] = ()
    """The skip list's entries that match nothing in the whole suite."""
    strict: bool = True
    not_run: int = 0
    """How many tests an interruption cut off."""

    @property
    def counts(self) -> dict[Outcome, int]:
        found = Counter(result.outcome for result in self.results)
        return {outcome: found[outcome] for outcome in Outcome}

    @property
    def ok(self) -> bool:
        return not (self.counts[Outcome.FAILED] or (self.strict and self.stale) or self.not_run)

    @property
    def missing_ops(self) -> list[MissingOp]:
        """The ops that the backend lacks, the most rewarding first."""
        lacks = [result.failure.missing_ops for result in self.results if result.failure]
        needed_by = Counter(op for ops in lacks for op in ops)
        unlocks = Counter(op for ops in lacks if len(ops) == 1 for op in ops)
        ranked = sorted(needed_by, key=lambda op: (-unlocks[op], -needed_by[op], op))
        return [MissingOp(op, unlocks[op], needed_by[op]) for op in ranked]

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "onnx": installed_onnx(),
            "strict": self.strict,
            "counts": self.counts,
            "not_run": self.not_run,
            "missing_ops": [asdict(op) for op in self.missing_ops],
            "stale_entries": list(self.stale),
            "tests": [_result_as_json(result) for result in self.results],
        }


def _result_as_json(result: Result) -> dict[str, Any]:
    failure = result.failure
    return {
        "name": result.name,
        "outcome": result.outcome,
        "reason": result.reason or None,
        "cause": failure and failure.cause,
        "error": failure and failure.message,
        "missing_ops": sorted(failure.missing_ops) if failure else [],
    }
