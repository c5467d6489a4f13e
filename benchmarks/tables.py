"""Markdown tables, printed a row at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median


def heading(*titles: str) -> None:
    print()
    row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def ms(seconds: float) -> str:
    return f"{1000 * seconds:,.{1 if seconds < 0.1 else 0}f}"


@dataclass(frozen=True)
class Pair:
    """Our figure and a peer's: two medians, and the median of each round's ratio."""

    ours: float
    theirs: float
    ratio: float

    @staticmethod
    def of(rounds: Sequence[Sequence[float]], peer: int = 1) -> Pair:
        """Each round has our figure first."""
        ours, theirs = [each[0] for each in rounds], [each[peer] for each in rounds]
        return Pair(median(ours), median(theirs), median(each[0] / each[peer] for each in rounds))
