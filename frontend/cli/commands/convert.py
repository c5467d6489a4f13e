"""``onnx-frontend convert``."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, TypeAlias

import typer

import ir
from frontend.backends import require_extra, stablehlo
from frontend.cli import narrowing
from frontend.cli.cutting import Part, part_of
from frontend.cli.destinations import check_destination
from frontend.cli.feeds import FeedOptions
from frontend.cli.open_sizes import convert_truly_open, say_constraints
from frontend.cli.options import Keep, ModelOptions, Recognize, TargetFile
from frontend.cli.terminal import UsageError, counted, say, say_table
from frontend.cli.verifying import Resizing, verify_file
from frontend.export.model import assemble
from frontend.export.simplifying import simplify_for_onnx
from frontend.export.storage import save
from frontend.target_file import read_target
from ir.formats.stored import SUFFIX
from ir.formats.text import quoted
from opsets.engine.external import external_files

Check: TypeAlias = Callable[[Path], None]


def convert(
    source: ModelOptions,
    out: Annotated[
        Path,
        typer.Argument(
            metavar="OUT",
            help="The ONNX file to write, a .safetensors stored graph or .mlir StableHLO.",
        ),
    ],
    feeding: FeedOptions,
    set_dim: Annotated[
        list[str] | None,
        typer.Option(metavar="INDEX=SIZE", help="Re-batch, as in 0=N or 0=8. Repeatable."),
    ] = None,
    chosen: Annotated[
        list[str] | None,
        typer.Option(
            "--inputs",
            metavar="NAME[=AXIS]",
            help="A value to cut at. With --set-dim, an input that it changes, and its own axis. "
            "Repeatable.",
        ),
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A value to end at. Repeatable.")
    ] = None,
    recognize: Recognize = False,
    simplify: Annotated[
        bool, typer.Option("--simplify", help="Fold, merge and cancel ops, to leave the fewest.")
    ] = False,
    decompose: Annotated[
        bool, typer.Option("--decompose", help="Spell composites in primitives.")
    ] = False,
    keep: Keep = None,
    float16: Annotated[
        bool, typer.Option("--float16", help="Narrow to float16 what the inputs show to be safe.")
    ] = False,
    target: TargetFile = None,
    opset: Annotated[int | None, typer.Option(help="The opset to write.")] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Write OUT only if it agrees with the original.")
    ] = False,
    tolerance: Annotated[
        float | None,
        typer.Option(min=0, help="The error allowed, as a part of the largest value."),
    ] = None,
) -> None:
    measures = verify or float16
    for given, flags, needed, present in (
        (keep, "--keep needs", "--decompose", decompose),
        (tolerance is not None, "--tolerance needs", "--verify or --float16", measures),
        (
            feeding != FeedOptions(),
            "--input, --dim and --seed need",
            "--verify or --float16",
            measures,
        ),
    ):
        if given and not present:
            raise UsageError(f"{flags} {needed}")
    if opset is not None and _names_stored(out):
        raise UsageError(f"--opset is for ONNX, and {out} names a stored graph")
    if is_stablehlo := out.suffix.lower() == stablehlo.SUFFIX:
        if verify or opset is not None:
            raise UsageError(f"{out} names StableHLO, which takes neither --verify nor --opset")
        require_extra("jax")
    settings = list(map(_parse_setting, set_dim or ()))
    backend = read_target(target) if target else None
    described = [(target, "is the target")] if target else []
    check_destination(out, source.files_read(), feeding.files_read(), described)

    source = part_of(source, chosen or (), outputs or (), bool(settings))
    graph, resizings = convert_truly_open(source), []
    if verify and isinstance(source, Part):
        source.verify(feeding.seed)
    for index, size in settings:
        axes = dict(_parse_choice(name, index, graph) for name in chosen) if chosen else None
        resizings.append(Resizing(graph, graph := ir.set_dim(graph, index, size, axes), size))
    if recognize:
        graph = ir.recognize(graph, backend)
    if simplify:
        is_for_onnx = not (backend or decompose or is_stablehlo or _names_stored(out))
        graph = simplify_for_onnx(graph, opset) if is_for_onnx else ir.simplify(graph, backend)
    if decompose:
        graph = ir.decompose(graph, keep or ())
    if float16:
        graph = narrowing.narrow(graph, source, feeding, tolerance)
    if backend:
        graph = ir.legalize(graph, backend)

    rounding = narrowing.TOLERANCE if float16 else None
    verifier = partial(verify_file, source, resizings, feeding, tolerance, rounding=rounding)
    check = verifier if verify else None
    if is_stablehlo:
        stablehlo.to_stablehlo(graph, out)
        written = f"{out}: StableHLO"
    elif _names_stored(out):
        written = _store(graph, out, check)
    else:
        written = _export(graph, out, check, opset)
    ports = [("input", graph.inputs), ("output", graph.outputs)]
    rows = ((kind, quoted(n), x.type) for kind, values in ports for n, x in values.items())
    say_table(("", "name", "type"), rows)
    say_constraints(graph)
    say(f"wrote {written}")


def _names_stored(out: Path) -> bool:
    return out.suffix.lower() == SUFFIX


def _export(graph: ir.Graph, out: Path, check: Check | None, opset: int | None) -> str:
    model = save(assemble(graph, opset), out, check)
    files = map(str, [out, *external_files(model, out.parent)])
    nodes = counted(len(model.graph.node), "node")
    return f"{' and '.join(files)}: opset {model.opset_import[0].version}, {nodes}"


def _store(graph: ir.Graph, out: Path, check: Check | None) -> str:
    if check:
        with TemporaryDirectory(prefix=".", dir=out.parent, ignore_cleanup_errors=True) as folder:
            ir.save(graph, trial := Path(folder, out.name))
            check(trial)
    ir.save(graph, out)
    return f"{out}: a stored graph, {counted(len(graph.nodes), 'node')}"


def _parse_setting(argument: str) -> tuple[int, int | str]:
    if not (match := re.fullmatch(r"\s*(-?\d+)\s*=\s*(\d+|[^\d\s-].*?)\s*", argument)):
        raise UsageError(f"--set-dim takes an axis and a size, as in 0=N or 0=8, not {argument!r}")
    return int(match[1]), int(match[2]) if match[2].isdecimal() else match[2]


def _parse_choice(argument: str, index: int, graph: ir.Graph) -> tuple[str, int]:
    match = re.fullmatch(r"(.+)=(-?\d+)", argument)
    return (
        (match[1], int(match[2])) if match and argument not in graph.inputs else (argument, index)
    )
