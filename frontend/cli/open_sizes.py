"""What a command says about the sizes that a graph leaves open."""

from __future__ import annotations

import warnings

import ir
from frontend.cli.options import ModelOptions
from frontend.cli.terminal import UsageError, say_table
from ir.core.errors import Hint
from opsets.engine.model import NarrowSizeWarning


def convert_truly_open(source: ModelOptions) -> ir.Graph:
    """A file must not be written with a size that only looks open."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", NarrowSizeWarning)
        try:
            return source.convert()
        except NarrowSizeWarning as warning:
            raise UsageError(warning.args[0], Hint(warning.WAY_OUT)) from None


def say_constraints(graph: ir.Graph) -> None:
    shown = (constraint for constraint in graph.constraints if not constraint.is_routine)
    rows = ((c, f"{c.origin}: {c.reason}" if c.origin else c.reason) for c in shown)
    say_table(("constraint", "why"), rows)
