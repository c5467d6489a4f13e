"""``onnx-frontend compare``."""

from __future__ import annotations

import math
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

import frontend
from frontend.cli.backends import BACKENDS, Device, load_backend
from frontend.cli.feeds import FeedOptions
from frontend.cli.options import Json, ModelOptions, ModelPath, Policy, ShapeFlags, parse_shapes
from frontend.cli.terminal import counted, say, say_json
from frontend.comparison import Comparison
from frontend.comparison.cases import require_unused
from ir.formats.stored import is_stored

_DEPARTURES_SHOWN = 10


def compare(
    model: ModelPath,
    feeding: FeedOptions,
    backend: Annotated[
        str | None,
        typer.Option(metavar=BACKENDS, help="An ONNX backend. By default onnxruntime."),
    ] = None,
    device: Device = "CPU",
    isolate: Annotated[
        bool, typer.Option("--isolate", help="Run each node alone, on the reference's inputs.")
    ] = False,
    tolerance: Annotated[
        float | None,
        typer.Option(help="The error allowed, as a part of a result's largest value."),
    ] = None,
    save_case: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Save the first node that departs as an ONNX test."),
    ] = None,
    shape: ShapeFlags = None,
    json: Json = False,
) -> None:
    if save_case:
        require_unused(save_case)
    source = ModelOptions(model, shape, unsupported_dtypes=Policy.KEEP)
    with redirect_stdout(sys.stderr):  # what a backend prints must not spoil the report
        tested = load_backend(backend) if backend else None
        graph, stored = source.convert(), is_stored(model)  # a backend takes only ONNX
        result = frontend.compare(
            frontend.to_onnx(graph) if stored else model,
            feeding.feeds_for(graph, source),
            tested,
            isolate=isolate,
            tolerance=tolerance,
            device=device,
            shapes=None if stored else parse_shapes(shape),
        )
    if json:
        say_json(_as_json(result))
    else:
        _print(result, isolate)
    if save_case and result.first:
        result.first.save(save_case)
        say(f"saved {result.first.node} to {save_case}", stderr=True)
    raise typer.Exit(1 if result.first else 0)


def _print(result: Comparison, isolate: bool) -> None:
    for node in result.random:
        say(f"{node} is random, and is not compared")
    nodes = counted(result.compared, "node")
    if not result.first:
        say(f"no departure in {nodes}; the largest error is {result.largest_error:.2g}", "green")
        return
    for departure in result.departures[: _DEPARTURES_SHOWN if isolate else 1]:
        say(str(departure), "red")
    say(f"departures: {len(result.departures)} of {nodes}")
    if isolate:
        return
    if result.departs_alone:
        say("The first departs on the reference's inputs too, so the fault is its own.")
    else:
        say("The first agrees on the reference's inputs, so its error may be handed down.")
        say("Pass --isolate to judge each node that way.")


def _as_json(result: Comparison) -> dict[str, Any]:
    departures = [
        {
            "node": d.node.label,
            "operator": d.node.operator,
            "output": d.output,
            "error": d.error if math.isfinite(d.error) else None,
            "detail": d.detail,
        }
        for d in result.departures
    ]
    return {
        "compared": result.compared,
        "largest_error": result.largest_error,
        "random": [node.label for node in result.random],
        "departs_alone": result.departs_alone,
        "departures": departures,
    }
