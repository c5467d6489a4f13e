"""Running tests, and judging each against the skip list."""

from __future__ import annotations

import re
import traceback
from collections.abc import Collection, Generator, Iterable
from enum import StrEnum

from attrs import frozen

from frontend.conformance.skip_list import Group, Mode, SkipList
from frontend.conformance.suite import DeclinedError, Suite, WrongResultError
from ir.core.errors import MissingOpsError

_EXTRA_OF_MODULE = {"PIL": "images"}
_PLACE = re.compile(r"^(?:(?:the )?node (?:that makes )?'.*?' \(.*?\): )+")
_PARTICULARS = re.compile(r"'[^']*'|\[[^\]]*\]")
_LONGEST_CAUSE = 160


class Outcome(StrEnum):
    PASSED = "passed"
    SKIPPED = "skipped"
    XFAILED = "xfailed"
    FAILED = "failed"


@frozen
class Failure:
    """Why a test raised."""

    cause: str
    """The message without its particulars, so that tests that fail alike share it."""
    message: str
    traceback: str
    missing_ops: frozenset[str]


@frozen
class Result:
    name: str
    outcome: Outcome
    reason: str = ""
    """Why the test is off, or why it fails the run."""
    failure: Failure | None = None


def run_suite(
    suite: Suite, skip_list: SkipList, names: Iterable[str] | None = None
) -> Generator[Result]:
    """Run the tests with these names, or all of them, one for each result that is asked for."""
    groups = skip_list.assign(suite.names)
    for name in suite.names if names is None else names:
        yield run_test(suite, name, groups.get(name), skip_list.strict)


def run_test(suite: Suite, name: str, group: Group | None, strict: bool) -> Result:
    if group and group.mode is Mode.SKIP:
        return Result(name, Outcome.SKIPPED, group.reason)
    try:
        suite.run(name)
    except Exception as error:
        if extra := _missing_extra(error):
            return Result(name, Outcome.SKIPPED, f"needs pip install 'onnx-frontend[{extra}]'")
        return judge(name, _describe(error), group, strict)
    return judge(name, None, group, strict)


def rejudge(results: Iterable[Result], skip_list: SkipList, names: Collection[str]) -> list[Result]:
    """The outcomes of the same run under a list that has since been updated."""
    groups = skip_list.assign(names)
    return [
        r
        if r.outcome is Outcome.SKIPPED
        else judge(r.name, r.failure, groups.get(r.name), skip_list.strict)
        for r in results
    ]


def judge(name: str, failure: Failure | None, group: Group | None, strict: bool) -> Result:
    if failure and group:
        return Result(name, Outcome.XFAILED, group.reason, failure)
    if failure:
        return Result(name, Outcome.FAILED, failure.message, failure)
    if group and strict:
        return Result(name, Outcome.FAILED, f"passes, but is listed as xfail ({group.reason})")
    return Result(name, Outcome.PASSED)


def _chain(error: BaseException | None) -> list[BaseException]:
    """The error and those that led to it."""
    errors: list[BaseException] = []
    while error is not None and error not in errors:
        errors.append(error)
        error = error.__cause__ or error.__context__
    return errors


def _missing_extra(error: Exception) -> str | None:
    modules = (e.name or "" for e in _chain(error) if isinstance(e, ModuleNotFoundError))
    return _EXTRA_OF_MODULE.get(next(modules, "").partition(".")[0])


def _describe(error: Exception) -> Failure:
    text = " ".join(str(error).split())
    missing = next((e.ops for e in _chain(error) if isinstance(e, MissingOpsError)), frozenset())
    if missing:
        cause = message = f"missing ops: {', '.join(sorted(missing))}"
    elif isinstance(error, DeclinedError | WrongResultError):
        cause = "declined by the backend" if isinstance(error, DeclinedError) else "wrong result"
        message = f"{cause}: {text}"
    else:
        general = _PARTICULARS.sub("...", _PLACE.sub("", text))[:_LONGEST_CAUSE]
        cause, message = (f"{type(error).__name__}: {part}" for part in (general, text))
    trace = "".join(traceback.format_exception(error))
    return Failure(cause.rstrip(": "), message.rstrip(": "), trace, missing)
