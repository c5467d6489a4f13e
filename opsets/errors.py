"""Why a model cannot be converted."""

from collections.abc import Iterable
from typing import Literal

from attrs import frozen

from ir.core.errors import Error, Hint

_PLACES_SHOWN = 3


@frozen
class Problem:
    """One thing that is not supported, and each place in the model that uses it."""

    kind: Literal["operator", "dtype", "other"]
    what: str
    places: tuple[str, ...] = ()

    def __str__(self) -> str:
        shown, rest = self.places[:_PLACES_SHOWN], self.places[_PLACES_SHOWN:]
        more = f" and {len(rest)} more" if rest else ""
        return f"{self.what}: {', '.join(shown)}{more}" if shown else self.what


class ConversionError(Error):
    """The base of the errors that ``convert`` raises."""


class InvalidModelError(ConversionError):
    """The file or model is not valid ONNX, or has shapes that can never fit."""


class UnsupportedError(ConversionError):
    """An unknown operator, domain or opset, or a refused dtype. ``problems`` lists them."""

    def __init__(
        self, message: str, hint: Hint | None = None, problems: Iterable[Problem] = ()
    ) -> None:
        super().__init__(message, hint)
        self.problems = tuple(problems) or (Problem("other", message),)


class LimitError(ConversionError):
    """The model is past a stated limit of nesting or size."""
