"""The ``onnx-frontend`` command. Each module in ``commands`` is one of its commands."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

COMMANDS = {
    "run": "Run a model on the interpreter or a backend, and summarise its outputs.",
    "show": "Print or draw a model's typed IR.",
    "check": "Say whether a model converts, and what a backend must have to run it.",
    "convert": "Write a model as clean ONNX, StableHLO or a stored graph: re-batched or lowered.",
    "compare": "Name the first node at which a backend departs from the interpreter.",
    "diff": "Say whether two models have the same interface and results, and where they part.",
    "conformance": "Run ONNX's backend test suite.",
    "skip-list": "See and change which conformance tests are off.",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status.

    Only that command is imported, since onnx and its dependencies take a second to load.
    """
    arguments = sys.argv[1:] if arguments is None else arguments
    app = typer.Typer(
        help="Lower ONNX models to a small typed IR, look at them and run them.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    asked = next((argument for argument in arguments if not argument.startswith("-")), None)
    if asked in COMMANDS:
        _run_command(app, asked, arguments)
    else:
        for name, summary in COMMANDS.items():
            app.command(name, help=summary)(lambda: None)
        app(arguments, prog_name="onnx-frontend")


def _run_command(app: typer.Typer, name: str, arguments: Sequence[str]) -> None:
    """A command's module has a function, or a group of commands, of the module's own name."""
    from frontend.cli.options import with_option_groups
    from frontend.cli.terminal import errors_as_messages

    identifier = name.replace("-", "_")
    command = getattr(import_module(f"frontend.cli.commands.{identifier}"), identifier)
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=name, help=COMMANDS[name])
    else:
        app.command(name, help=COMMANDS[name])(with_option_groups(command))
    with errors_as_messages():
        app(arguments, prog_name="onnx-frontend")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"onnx-frontend {version('onnx-frontend')} (onnx {version('onnx')})")
        raise typer.Exit


def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass
