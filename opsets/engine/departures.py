"""Forms that the spec forbids, that exporters write, and that have one clear meaning."""

from __future__ import annotations

import warnings
from collections import defaultdict

from opsets.errors import Problem


class Departures:
    """Gathered over a conversion, so that a form in a thousand nodes gives one warning."""

    def __init__(self) -> None:
        self._places: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def note(self, what: str, place: str) -> None:
        self._places[what][place] = None

    def warn(self, stacklevel: int) -> None:
        for what, places in self._places.items():
            warnings.warn(str(Problem("other", what, tuple(places))), stacklevel=stacklevel + 1)
