"""The list of the tests that are off, and how its entries name tests."""

from __future__ import annotations

import fnmatch
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any

import onnx
from attrs import frozen

from ir.core.errors import Error

FORMAT = 1
PACKAGE = Path(__file__).resolve().parents[1]

_DEVICE_SUFFIX = re.compile(r"_(cpu|cuda)$")


class ConformanceError(Error):
    """A skip list, a glob or a backend that cannot be used."""


class Mode(StrEnum):
    XFAIL = "xfail"
    """The test runs, and must fail."""
    SKIP = "skip"
    """The test never runs."""


def bare(name: str) -> str:
    """A name or glob without the device that onnx's runner appends."""
    return _DEVICE_SUFFIX.sub("", name)


def matching(names: Iterable[str], *globs: str) -> set[str]:
    """The names that any of the globs matches."""
    listed = list(names)
    plain = {bare(glob) for glob in globs}
    wild = {glob for glob in plain if any(mark in glob for mark in "*?[")}
    found = {name for glob in wild for name in listed if fnmatch.fnmatchcase(name, glob)}
    return found | plain.intersection(listed)


def installed_onnx() -> str:
    return _release(onnx.__version__)


def _release(version: str) -> str:
    return ".".join(version.split(".")[:2])


def built_in_path() -> Path:
    """The interpreter's own list: the wheel's copy, or else the checkout's."""
    packaged = PACKAGE / "conformance" / "skip_list.toml"
    return packaged if packaged.exists() else PACKAGE.parent / "tests" / "skip_list.toml"


@frozen
class Group:
    """Tests that are off for one reason."""

    mode: Mode
    reason: str
    tests: tuple[str, ...]
    exceptions: tuple[str, ...] = ()
    generated: bool = False
    """Written from a run, and so free to be written again."""

    def covers(self, names: Collection[str]) -> set[str]:
        return matching(names, *self.tests) - matching(names, *self.exceptions)


@frozen
class SkipList:
    groups: tuple[Group, ...] = ()
    onnx: str | None = None
    """The release that the list describes, such as ``1.24``."""

    @property
    def strict(self) -> bool:
        """Another release has other tests, so there a stale entry or a pass proves nothing."""
        return self.onnx in (None, installed_onnx())

    def assign(self, names: Collection[str]) -> dict[str, Group]:
        """The group of each test that is off. ``skip`` wins over ``xfail``, then the first."""
        by_priority = sorted(self.groups, key=lambda group: group.mode is not Mode.SKIP)
        return {name: group for group in reversed(by_priority) for name in group.covers(names)}

    def stale(self, names: Collection[str]) -> list[str]:
        """The entries that match none of the names."""
        entries = (entry for group in self.groups for entry in (*group.tests, *group.exceptions))
        known = set(names)
        return [entry for entry in entries if entry not in known and not matching(names, entry)]

    @staticmethod
    def read(path: str | os.PathLike[str]) -> SkipList:
        return SkipList.parse(read_text(Path(path)), str(path))

    @staticmethod
    def parse(text: str, source: str = "the skip list") -> SkipList:
        try:
            return _decode(tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise ConformanceError(f"{source} is not valid TOML: {error}") from None
        except ConformanceError as error:
            raise ConformanceError(f"{source}: {error.message}") from None


def read_text(path: Path) -> str:
    """The file's text, with its line ends as they are."""
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConformanceError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _decode(document: Mapping[str, Any]) -> SkipList:
    if (found := document.get("format", FORMAT)) != FORMAT:
        raise ConformanceError(f"it has format = {found!r}; this version reads format = {FORMAT}")
    _check_keys(document, "the list", ["format", "onnx", "group"])
    release = document.get("onnx")
    if release is not None and not (isinstance(release, str) and re.match(r"\d+\.\d+", release)):
        raise ConformanceError(f'onnx must be a release in quotes, like "1.24", not {release!r}')
    tables = document.get("group", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise ConformanceError("each group must start with [[group]]")
    groups = (_decode_group(table, f"group {n}") for n, table in enumerate(tables, 1))
    return SkipList(tuple(groups), release and _release(release))


def _decode_group(table: Mapping[str, Any], where: str) -> Group:
    _check_keys(table, where, ["mode", "reason", "tests", "except", "generated"])
    reason, mode = table.get("reason"), table.get("mode")
    if not isinstance(reason, str) or not reason.strip():
        raise ConformanceError(f"{where} needs a reason")
    if mode not in list(Mode):
        found = "" if mode is None else f", not {mode!r}"
        raise ConformanceError(f'{where} needs mode = "xfail" or mode = "skip"{found}')
    tests, exceptions = table.get("tests"), table.get("except", [])
    for key, globs in (("tests", tests), ("except", exceptions)):
        if not isinstance(globs, list) or not all(isinstance(glob, str) for glob in globs):
            raise ConformanceError(f'{where} needs a list of names or globs: {key} = ["test_..."]')
    generated = table.get("generated") is True
    return Group(Mode(table["mode"]), reason, tuple(table["tests"]), tuple(exceptions), generated)


def _check_keys(table: Mapping[str, Any], where: str, known: list[str]) -> None:
    for key in table:
        if key not in known:
            raise ConformanceError(f"{where} has the unknown key {key!r}; the keys are {known}")
