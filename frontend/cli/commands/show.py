"""``onnx-frontend show``."""

from __future__ import annotations

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import ir
from frontend.cli.destinations import check_destination
from frontend.cli.options import Keep, ModelOptions, Recognize
from frontend.cli.terminal import UsageError, flag_hint, say
from ir.core.files import atomic_write
from ir.formats import drawing


class Format(StrEnum):
    TEXT = "text"
    DOT = "dot"
    SVG = "svg"


_FORMAT_OF_SUFFIX = {".dot": Format.DOT, ".gv": Format.DOT, ".svg": Format.SVG}


def show(
    source: ModelOptions,
    format: Annotated[
        Format | None, typer.Option(help="By default text, or what the suffix of --output says.")
    ] = None,
    around: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Draw only what is near this ONNX node or value."),
    ] = None,
    radius: Annotated[
        int, typer.Option(min=0, help="How many ONNX nodes --around reaches up and down.")
    ] = drawing.RADIUS,
    recognize: Recognize = False,
    decompose: Annotated[
        bool, typer.Option("--decompose", help="Spell composites in primitives.")
    ] = False,
    keep: Keep = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a file.")
    ] = None,
) -> None:
    format = format or _FORMAT_OF_SUFFIX.get(output.suffix.lower() if output else "", Format.TEXT)
    if around is not None and format is Format.TEXT:
        raise UsageError("--around cuts a picture.", flag_hint("Add {} dot or svg.", "format"))
    if output:
        check_destination(output, source.files_read(map_weights=True))
    graph = source.convert(map_weights=True)
    if recognize:
        graph = ir.recognize(graph)
    if decompose or keep:
        graph = ir.decompose(graph, keep or ())
    draw = drawing.to_dot if format is Format.DOT else drawing.to_svg
    text = f"{graph}\n" if format is Format.TEXT else draw(graph, around, radius)
    if output:
        with atomic_write(output) as file:
            file.write(text.encode())
    elif format is Format.TEXT:
        say(text.removesuffix("\n"))
    else:  # both formats are UTF-8, whatever the terminal's encoding is
        sys.stdout.buffer.write(text.encode())
