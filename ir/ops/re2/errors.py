"""Why a pattern that may be valid cannot be run."""

from ir.core.errors import TypingError


class UnsupportedPatternError(TypingError):
    """Python's ``re`` cannot be made to match what RE2 would."""
