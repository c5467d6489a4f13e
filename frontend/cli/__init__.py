"""The ``onnx-frontend`` command. Each module in ``commands`` is one of its commands."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from frontend.cli.commands import check, compare, conformance, run, show, skip_list
from frontend.cli.options import with_option_groups
from frontend.cli.terminal import errors_as_messages, say

app = typer.Typer(
    help="Lower ONNX models to a small typed IR, look at them and run them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (run.run, show.show, check.check, compare.compare, conformance.conformance):
    app.command()(with_option_groups(command))
app.add_typer(skip_list.app, name="skip-list")


def _print_version(asked: bool) -> None:
    if asked:
        say(f"onnx-frontend {version('onnx-frontend')} (onnx {version('onnx')})")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status."""
    with errors_as_messages():
        app(arguments, prog_name="onnx-frontend")
