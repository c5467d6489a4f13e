"""What ``check --target`` reports: how a graph fits a backend."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

import ir
from frontend.cli.terminal import say, say_table
from frontend.footprint import Footprint, UnsizedError
from frontend.requirements import flops_of
from ir.core.errors import Shortfall
from ir.ops.structural import STRUCTURAL
from ir.passes.legalize import lower, shortfalls


def describe_fit(graph: ir.Graph, target: ir.Target, sizes: Mapping[str, int]) -> dict[str, Any]:
    low = lower(graph, target)
    used = (n for n in low.walk() if not isinstance(n.op, STRUCTURAL) and target.accepts(n))
    return {
        "ops": dict(sorted(Counter(node.op.name for node in used).items())),
        "missing": [attrs.asdict(shortfall) for shortfall in shortfalls(low, target)],
        **_describe_parts(ir.partition(graph, target), sizes),
    }


def _describe_parts(parts: Sequence[ir.Part], sizes: Mapping[str, int]) -> dict[str, Any]:
    """What crosses is what a part takes from a part of the other side, counted once."""
    rows: list[dict[str, Any]] = []
    sizes = dict(sizes)
    made: dict[str, bool] = {}
    shapes: dict[str, list[int | None]] = {}
    for graph, supported in parts:
        for name, value in graph.inputs.items():  # a cut gives new symbols to formulas
            for size, number in zip(value.type.shape or (), shapes.get(name, ()), strict=False):
                sizes |= {str(size): number} if number is not None else {}
        measure = Footprint(graph, sizes)
        arriving = [name for name in graph.inputs if name in made and made[name] != supported]
        rows.append(
            {
                "supported": supported,
                "nodes": sum(not isinstance(node.op, STRUCTURAL) for node in graph.walk()),
                "flops": _if_known(measure.number, flops_of(graph)[0]),
                "bytes_in": _if_known(measure.bytes_of, map(graph.inputs.get, arriving)),
            }
        )
        made = {name: side for name, side in made.items() if name not in arriving}
        for name, value in graph.outputs.items():
            made[name] = supported
            shapes[name] = [_if_known(measure.number, size) for size in value.type.shape or ()]
    flops, crossing = ([row[key] for row in rows] for key in ("flops", "bytes_in"))
    share = None
    if None not in flops and sum(flops):
        share = sum(row["flops"] for row in rows if row["supported"]) / sum(flops)
    total = None if None in crossing else sum(crossing)
    return {"parts": rows, "share_of_flops": share, "bytes_crossing": total}


def _if_known(measure: Callable[[Any], int], what: object) -> Any:
    try:
        return measure(what)
    except UnsizedError:
        return None


def _spell(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def print_fit(fit: Mapping[str, Any], name: str) -> None:
    say("")
    say_table(("op on the target", "count"), fit["ops"].items())
    if not fit["missing"]:
        say(f"It runs on {name}.", "green")
        return
    rows = (
        (
            index,
            "target" if p["supported"] else "host",
            p["nodes"],
            *map(_spell, (p["flops"], p["bytes_in"])),
        )
        for index, p in enumerate(fit["parts"], 1)
    )
    say_table(("part", "runs on", "ops", "FLOPs", "bytes in"), rows)
    share = "?" if fit["share_of_flops"] is None else f"{fit['share_of_flops']:.1%}"
    say(f"FLOPs on the target: {share}; bytes that cross: {_spell(fit['bytes_crossing'])}")
    if share == "?" or fit["bytes_crossing"] is None:
        say("A figure marked ? needs sizes that --dim has not given, or that have no bound.")
    say(f"{name} lacks:", "red")
    for shortfall in fit["missing"]:
        say(f"  {Shortfall(**shortfall)}")
