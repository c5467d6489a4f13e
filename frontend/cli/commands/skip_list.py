"""``onnx-frontend skip-list``. The suite is slow to import, so that waits until it is needed."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import frontend
from frontend.cli.terminal import counted, say

if TYPE_CHECKING:
    from frontend.conformance.editing import Editor

skip_list = typer.Typer(no_args_is_help=True)

Glob = Annotated[str, typer.Argument(metavar="GLOB", help="A test's name, or a glob in quotes.")]
ListPath = Annotated[
    Path | None,
    typer.Option("--skip-list", metavar="FILE", help="By default the interpreter's own."),
]


@skip_list.command()
def show(path: ListPath = None) -> None:
    """List the tests that are off, under their reasons."""
    from frontend.conformance.skip_list import SkipList, built_in_path

    path = path or built_in_path()
    listed = SkipList.read(path)
    release = f", for onnx {listed.onnx}" if listed.onnx else ""
    say(f"{path}: {counted(len(listed.groups), 'group')}{release}")
    for group in listed.groups:
        say(f"\n{group.mode}: {group.reason}", "bold")
        for entry in (*group.tests, *(f"except {glob}" for glob in group.exceptions)):
            say(f"  {entry}")


@skip_list.command()
def disable(
    glob: Glob,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the tests are off.")],
    xfail: Annotated[
        bool, typer.Option("--xfail", help="Still run the tests, and require that they fail.")
    ] = False,
    path: ListPath = None,
) -> None:
    """Turn tests off. A list that does not exist is created."""
    from frontend.conformance import Mode

    editor, mode = _editor(path, must_exist=False), Mode.XFAIL if xfail else Mode.SKIP
    tests = editor.disable(glob, reason, mode)
    editor.save()
    say(f"turned off {counted(len(tests), 'test')} ({mode})")


@skip_list.command()
def enable(glob: Glob, path: ListPath = None) -> None:
    """Turn tests on again, even if a wider glob turned them off."""
    editor = _editor(path, must_exist=True)
    tests = editor.enable(glob)
    editor.save()
    say(f"turned on {counted(len(tests), 'test')}")


def _editor(path: Path | None, must_exist: bool) -> Editor:
    from frontend.conformance import SkipList, Suite
    from frontend.conformance.editing import Editor, require_editable
    from frontend.conformance.skip_list import built_in_path

    path = path or built_in_path()
    require_editable(path)
    if must_exist or path.exists():
        SkipList.read(path)  # to fail before the wait
    say("loading the suite...", "dim", stderr=True)
    return Editor(path, Suite(frontend.backend).names)
