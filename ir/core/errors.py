"""The IR's errors, and the hints that they carry as data."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from attrs import frozen

_PLACES_SHOWN = 3


@frozen
class Option:
    """A keyword argument that a hint recommends; the command line spells it as a flag."""

    name: str
    value: object = None

    def __str__(self) -> str:
        if self.value is None:
            return f"the {self.name}= argument"
        spelled = repr(self.value).replace("'", '"')
        return f"{self.name}={spelled}"


@frozen
class Hint:
    """What to do about an error: a sentence with a ``{}`` for each option."""

    template: str
    options: tuple[Option, ...] = ()

    def spell(self, spell_option: Callable[[Option], str] = str) -> str:
        if not self.options:
            return self.template
        return self.template.format(*map(spell_option, self.options))


class Error(Exception):
    """The base of every error that this project raises on purpose."""

    def __init__(self, message: str, hint: Hint | None = None) -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint.spell()}" if self.hint else self.message


class InputError(Error):
    """A feed is missing, unknown, or of the wrong dtype, rank or size."""


class EvaluationError(Error):
    """A fault at run time, such as an index out of range."""


class TransformError(Error):
    """A pass cannot keep the graph's meaning."""


@frozen
class Shortfall:
    """An ``op``, a ``dtype`` or a ``rank`` that a target lacks, and the nodes that need it."""

    kind: str
    what: str
    places: tuple[str, ...]

    def __str__(self) -> str:
        shown, others = self.places[:_PLACES_SHOWN], self.places[_PLACES_SHOWN:]
        more = f" and {len(others)} more" if others else ""
        return f"{self.kind} {self.what}: {', '.join(shown)}{more}"


class MissingOpsError(Error):
    """A backend lacks what a graph needs. ``ops`` names the ops, and ``shortfalls`` lists all."""

    def __init__(self, ops: Iterable[str], shortfalls: Iterable[Shortfall] = ()) -> None:
        self.ops = frozenset([ops] if isinstance(ops, str) else ops)
        self.shortfalls = tuple(shortfalls)
        lacked = f"these ops: {', '.join(sorted(self.ops))}" if self.ops else "these:"
        super().__init__("\n  ".join([f"the backend lacks {lacked}", *map(str, self.shortfalls)]))
        self.args = (self.ops, self.shortfalls)  # what unpickling passes to the constructor


class TypingError(Error):
    """An op's operands can never fit it."""


class OversizedError(TypingError):
    """A shape has more axes, or a formula more terms, than can be worked with."""


class UnknownRankError(TypingError):
    """The work needs the rank, or the length, of a value for which it is not known."""


class VerificationError(Error):
    """A graph breaks one of the IR's invariants."""
