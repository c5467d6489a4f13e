"""Changing a skip list in place, with its comments and layout kept."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT, Comment, Table

from frontend.conformance.running import Outcome, Result
from frontend.conformance.skip_list import (
    FORMAT,
    PACKAGE,
    ConformanceError,
    Group,
    Mode,
    SkipList,
    bare,
    installed_onnx,
    matching,
    read_text,
)
from frontend.conformance.suite import require_matches
from ir.core.errors import Hint, Option
from ir.core.files import atomic_write, require_folder

_NEW_LIST = """\
# The tests of ONNX's backend suite that are off.
# An "xfail" test runs and must fail; a "skip" test never runs.
format = {format}
onnx = "{onnx}"
"""


def require_editable(path: Path) -> None:
    if path.resolve().is_relative_to(PACKAGE):
        raise ConformanceError(
            f"{path} is part of the installed package, and is read-only.",
            Hint("Name a list of your own with {}.", (Option("skip_list"),)),
        )
    require_folder(path)


class Editor:
    """Edits the list at ``path``, which need not exist yet. ``names`` is the whole suite."""

    def __init__(self, path: Path, names: Collection[str]) -> None:
        require_editable(path)
        self._path, self._names = path, names
        new = _NEW_LIST.format(format=FORMAT, onnx=installed_onnx())
        text = read_text(path) if path.exists() else new
        SkipList.parse(text, str(path))
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._document = tomlkit.parse(text.replace("\r\n", "\n").rstrip("\n") + "\n")
        if not isinstance(self._document.get("group", tomlkit.aot()), AoT):
            raise ConformanceError(f"{path} can be edited only if its groups start with [[group]]")

    @property
    def skip_list(self) -> SkipList:
        return SkipList.parse(self._document.as_string())

    def disable(self, glob: str, reason: str, mode: Mode) -> set[str]:
        """Turn tests off, and return them. A wider entry gives them up; a narrower one stays."""
        if not reason.strip():
            raise ConformanceError("the reason cannot be empty")
        tests = require_matches(self._names, glob)
        for table, group in self._groups():
            if tests <= group.covers(self._names):
                if (group.mode, group.reason) == (mode, reason):
                    return tests
                self._release(table, tests, [bare(glob)])
        self._add(Group(mode, reason, (bare(glob),)))
        return tests

    def enable(self, glob: str) -> set[str]:
        """Turn tests on again, and return those that were off. Stale entries can be named too."""
        stale = self.skip_list.stale(self._names)
        named = {e for e in stale if bare(e) == bare(glob) or matching([bare(e)], glob)}
        self._remove_entries(named)
        tests = matching(self._names, glob) if named else require_matches(self._names, glob)
        were_off = tests & self.skip_list.assign(self._names).keys()
        for table, _ in self._groups():
            self._release(table, tests, [bare(glob)])
        return were_off

    def update(self, results: Iterable[Result]) -> None:
        """Make the list true of a run. Skips stay, as do reasons that a person wrote."""
        ran = {result.name: result for result in results if result.outcome is not Outcome.SKIPPED}
        causes = {name: result.failure.cause for name, result in ran.items() if result.failure}
        self._remove_entries(self.skip_list.stale(self._names))
        for table, group in self._groups():
            outdated = {
                name
                for name in group.covers(self._names) & ran.keys()
                if name not in causes or (group.generated and causes[name] != group.reason)
            }
            self._release(table, outdated, sorted(outdated))
        by_cause = defaultdict(list)
        for name in sorted(causes.keys() - self.skip_list.assign(self._names).keys()):
            by_cause[causes[name]].append(name)
        for cause, names in sorted(by_cause.items(), key=lambda item: (-len(item[1]), item[0])):
            self._add(Group(Mode.XFAIL, cause, tuple(names), generated=True))
        if "onnx" in self._document:
            self._document["onnx"] = installed_onnx()

    def save(self) -> None:
        self._drop_empty_groups()
        text = self._document.as_string().rstrip("\n") + "\n"
        with atomic_write(self._path) as file:
            file.write(text.replace("\n", self._newline).encode())

    @property
    def _tables(self) -> Any:
        return self._document.get("group", [])

    def _groups(self) -> list[tuple[Table, Group]]:
        return list(zip(self._tables, self.skip_list.groups, strict=True))

    def _add(self, new: Group) -> None:
        tests = new.covers(self._names)
        for table, group in self._groups():
            if (group.mode, group.reason, group.generated) != (new.mode, new.reason, new.generated):
                continue
            _remove(table, "except", lambda entry: matching(self._names, entry) <= tests)
            if not tests & matching(self._names, *table.get("except", ())):
                if not tests <= matching(self._names, *group.tests):
                    _extend(table, "tests", new.tests)
                return
        table = tomlkit.table()
        table.update(mode=new.mode.value, reason=new.reason)
        if new.generated:
            table["generated"] = True
        _extend(table, "tests", new.tests)
        if not self._document.as_string().endswith("\n\n"):
            table.trivia.indent = "\n"
        self._document.setdefault("group", tomlkit.aot()).append(table)

    def _release(self, table: Table, tests: set[str], globs: Iterable[str]) -> None:
        """Take tests out of a group: whole entries go, and wider ones get ``globs`` excepted."""

        def covered(*entries: str) -> set[str]:
            return matching(self._names, *entries) - matching(self._names, *table.get("except", ()))

        if not tests & covered(*table.get("tests", ())):
            return
        _remove(table, "tests", lambda entry: bool(found := covered(entry)) and found <= tests)
        listed = matching(self._names, *table.get("tests", ()))
        _remove(table, "except", lambda entry: not matching(listed, entry))
        if left := tests & covered(*table.get("tests", ())):
            _extend(table, "except", [glob for glob in globs if matching(left, glob)])

    def _remove_entries(self, entries: Collection[str]) -> None:
        for table in self._tables:
            for key in ("tests", "except"):
                _remove(table, key, entries.__contains__)

    def _drop_empty_groups(self) -> None:
        """The comments at the end of a table are about the next one, so they are passed on."""
        tables = self._tables
        for index in reversed(range(len(tables))):
            table = tables[index]
            if table["tests"]:
                continue
            lines = [item.as_string() for _, item in table.value.body if isinstance(item, Comment)]
            del tables[index]
            if index < len(tables):
                tables[index].trivia.indent = "".join(lines) + tables[index].trivia.indent
            else:
                for line in lines:
                    self._document.add(tomlkit.comment(line.strip().removeprefix("#").strip()))


def _extend(table: Table, key: str, entries: Iterable[str]) -> None:
    array = table.setdefault(key, tomlkit.array().multiline(True))
    for entry in entries:
        array.append(entry)


def _remove(table: Table, key: str, unwanted: Callable[[str], bool]) -> None:
    array = table.get(key, [])
    for index in reversed([i for i, entry in enumerate(array) if unwanted(str(entry))]):
        del array[index]
    if key == "except" and key in table and not array:
        del table[key]
