"""What ``check --target`` reports: how a graph fits a backend."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import attrs

import ir
from frontend.cli.terminal import say, say_table
from ir.core.errors import Shortfall
from ir.ops.structural import STRUCTURAL
from ir.passes.legalize import lower, shortfalls


def describe_fit(graph: ir.Graph, target: ir.Target) -> dict[str, Any]:
    low = lower(graph, target)
    used = (n for n in low.walk() if not isinstance(n.op, STRUCTURAL) and target.accepts(n))
    return {
        "ops": dict(sorted(Counter(node.op.name for node in used).items())),
        "missing": [attrs.asdict(shortfall) for shortfall in shortfalls(low, target)],
    }


def print_fit(fit: Mapping[str, Any], name: str) -> None:
    say("")
    say_table(("op on the target", "count"), fit["ops"].items())
    if not fit["missing"]:
        say(f"It runs on {name}.", "green")
        return
    say(f"{name} lacks:", "red")
    for shortfall in fit["missing"]:
        say(f"  {Shortfall(**shortfall)}")
