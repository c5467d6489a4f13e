"""All that the commands print. Text from a model is never markup, and never a terminal escape."""

from __future__ import annotations

import io
import json
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from ir.core.errors import Error, Hint, Option
from ir.formats.text import printable

_FLAGS = {"shapes": "--shape NAME=DIMS", "constants": "--constant NAME=VALUE"}
_WIDEST_ALIGNED_CELL = 48


class UsageError(Error):
    """An argument, or a file that one names, cannot be used."""


def flag_hint(template: str, *options: str) -> Hint:
    return Hint(template, tuple(map(Option, options)))


def spell_flag(option: Option) -> str:
    flag = _FLAGS.get(option.name, f"--{option.name.replace('_', '-')}")
    bare = option.value is None or option.value is True or option.name in _FLAGS
    return flag if bare else f"{flag} {option.value}"


def say(text: str = "", style: str = "", *, stderr: bool = False) -> None:
    safe = "\n".join(map(printable, text.split("\n")))
    if style:
        Console(stderr=stderr).print(Text(safe, style), soft_wrap=True)
    else:  # many times quicker on a long listing
        print(safe, file=sys.stderr if stderr else sys.stdout)


def warn(message: object) -> None:
    say(f"warning: {message}", "yellow", stderr=True)


def say_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, or nothing if there are no rows. A row is one line, and is never cut."""
    cells = [[printable(str(cell)) for cell in row] for row in (headings, *rows)]
    if len(cells) == 1:
        return
    widths = [min(max(map(cell_len, c)), _WIDEST_ALIGNED_CELL) for c in zip(*cells, strict=True)]
    for index, row in enumerate(cells):
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        say("  ".join(padded).rstrip(), "" if index else "bold")
    say()


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


@contextmanager
def errors_as_messages(status: int = 1) -> Iterator[None]:
    """Turn errors into a message and an exit status, and warnings into one line each."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn(message)
            yield
    except Exception as error:
        if os.environ.get("ONNX_FRONTEND_TRACEBACK"):
            raise
        _fail(error, status)


def _fail(error: Exception, status: int) -> NoReturn:
    hint = None
    match error:
        case Error():
            message, hint = error.message, error.hint
        case OSError() if error.filename:
            message = f"{error.filename}: {error.strerror}"
        case MemoryError():
            message = f"out of memory. {error}"
        case _:
            message = f"{type(error).__name__}: {error}"
            hint = Hint("This was not expected. Set ONNX_FRONTEND_TRACEBACK=1 to see where.")
    say(f"error: {message}", "red", stderr=True)
    if hint:
        say(hint.spell(spell_flag), stderr=True)
    sys.exit(status)
