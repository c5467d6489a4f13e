"""``onnx-frontend run``."""

from __future__ import annotations

import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import ir
from frontend.cli import data_files
from frontend.cli.backends import BACKENDS, Device, load_backend, program_on
from frontend.cli.destinations import check_destination
from frontend.cli.feeds import FeedOptions
from frontend.cli.options import ModelOptions
from frontend.cli.profiling import say_profile
from frontend.cli.terminal import UsageError, counted, say, say_table
from ir.core import dtypes
from ir.core.dtypes import Array
from ir.formats.text import quoted

_VALUES_SHOWN = 8


def run(
    source: ModelOptions,
    feeding: FeedOptions,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "--save",
            "-o",
            metavar="FILE",
            help="Save the outputs as .npz, or a lone one as .npy or .pb.",
        ),
    ] = None,
    profile: Annotated[
        bool, typer.Option("--profile", help="Time a second run, by op and by ONNX node.")
    ] = False,
    backend: Annotated[
        str | None, typer.Option(metavar=BACKENDS, help="Run on this, not on the interpreter.")
    ] = None,
    device: Device = "CPU",
) -> None:
    if backend and profile:
        raise UsageError("--profile times the interpreter, and takes no --backend")
    if not backend and device != "CPU":
        raise UsageError("--device needs --backend")
    chosen = load_backend(backend) if backend else None
    if output:
        check_destination(output, source.files_read(), feeding.files_read())
    graph = source.convert()
    if output:
        data_files.check_format(output, {n: v.type for n, v in graph.outputs.items()})
    feeds = feeding.feeds_for(graph, source)
    program = program_on(chosen, graph, device) if chosen else partial(ir.run, graph)
    start = time.perf_counter()
    outputs = dict(program(feeds))
    seconds = time.perf_counter() - start
    if output:
        data_files.write_values(output, outputs)
    rows = ((quoted(n), *_describe(graph.outputs[n].type, x)) for n, x in outputs.items())
    say_table(("output", "type", "values"), rows)
    if profile:
        say_profile(graph, feeds)
    say(f"ran in {seconds:.3f} s" + (f"; saved to {output}" if output else ""))


def _describe(type: ir.Type, value: Any) -> tuple[object, str]:
    if isinstance(value, np.ndarray):
        return ir.TensorType.of(value), _summarise(value)
    return type, "none" if value is None else counted(len(value), "item")


def _summarise(array: Array) -> str:
    """A few values in full; for more, statistics of the finite ones."""
    flat = array.reshape(-1)
    if flat.size <= _VALUES_SHOWN or flat.dtype not in dtypes.NUMBERS | {dtypes.BOOL}:
        shown = [repr(x) if isinstance(x, str) else str(x) for x in flat[:_VALUES_SHOWN]]
        return f"[{', '.join(shown)}{', ...' if flat.size > _VALUES_SHOWN else ''}]"
    if flat.dtype == dtypes.BOOL:
        return f"{np.count_nonzero(flat)} of {flat.size} true"
    if flat.dtype in dtypes.INTEGERS:
        mean = flat.astype(np.float64).mean()
        return f"min {int(flat.min())}, max {int(flat.max())}, mean {mean:.6g}"
    flat = flat.astype(dtypes.widened(flat.dtype), copy=False)
    finite = flat[np.isfinite(flat)]
    parts = []
    if finite.size:
        mean = finite.mean(dtype=np.float64)
        parts.append(f"min {finite.min():.6g}, max {finite.max():.6g}, mean {mean:.6g}")
    for label, test in (("NaN", np.isnan), ("infinite", np.isinf)):
        if count := np.count_nonzero(test(flat)):
            parts.append(f"{count} {label}")
    return ", ".join(parts)
