"""RE2's regular expressions, run on Python's ``re``."""

from ir.ops.re2.errors import UnsupportedPatternError
from ir.ops.re2.searching import find_longest
from ir.ops.re2.translation import compile_re2

__all__ = ["UnsupportedPatternError", "compile_re2", "find_longest"]
