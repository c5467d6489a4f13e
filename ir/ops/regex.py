"""RE2's regular expressions, which match UTF-8 bytes in linear time."""

from __future__ import annotations

from typing import Any

from ir.core.errors import TypingError


def compile_re2(pattern: str) -> Any:
    """An expression for ``utf8`` text. Of the matches that begin first, it finds the longest."""
    import re2

    options = re2.Options()
    options.longest_match, options.never_capture, options.log_errors = True, True, False
    try:
        return re2.compile(utf8(pattern), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise TypingError(f"in the RE2 pattern {pattern!r}, {cause}") from None


def utf8(text: str) -> bytes:
    """Given a ``str``, the binding would encode all of it again for every search."""
    return text.encode(errors="surrogatepass")
