"""``onnx-frontend check``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
import typer

import ir
from frontend import ConversionError, UnsupportedError
from frontend.cli.fitting import describe_fit, print_fit
from frontend.cli.options import (
    Dims,
    Json,
    Keep,
    ModelOptions,
    Policy,
    Recognize,
    TargetFile,
    parse_dims,
)
from frontend.cli.terminal import say, say_json, say_table, spell_flag
from frontend.footprint import Footprint, UnsizedError
from frontend.requirements import Requirements, requirements_of
from frontend.target_file import read_target
from ir.core import dims
from ir.core.dims import Size
from ir.formats.text import quoted
from opsets.errors import Problem


def check(
    source: ModelOptions,
    recognize: Recognize = False,
    keep: Keep = None,
    dim: Dims = None,
    target: TargetFile = None,
    json: Json = False,
) -> None:
    backend = read_target(target) if target else None
    graph, error = _convert(source)
    report: dict[str, Any] = {"model": str(source.model), "converts": error is None}
    report["problems"] = [attrs.asdict(problem) for problem in _problems(error)]
    report["hint"] = error.hint.spell(spell_flag) if error and error.hint else None
    if graph:
        graph = ir.recognize(graph, backend) if recognize else graph
        sizes = parse_dims(dim, graph)
        report |= _describe(graph, requirements_of(graph, keep or ()), sizes)
        report |= {"target": describe_fit(graph, backend, sizes)} if backend else {}
    if json:
        say_json(report)
    else:
        if graph:
            _print_requirements(report)
        _print_verdict(report, _problems(error))
        if "target" in report:
            print_fit(report["target"], str(target))
    raise typer.Exit(1 if error or report.get("target", {}).get("missing") else 0)


def _convert(source: ModelOptions) -> tuple[ir.Graph | None, ConversionError | None]:
    """A model that is refused only for its dtypes still has a graph to report on."""
    try:
        return source.convert(map_weights=True), None
    except ConversionError as error:
        if any(problem.kind != "dtype" for problem in _problems(error)):
            return None, error
        keeping = attrs.evolve(source, unsupported_dtypes=Policy.KEEP)
        return keeping.convert(map_weights=True), error


def _problems(error: ConversionError | None) -> tuple[Problem, ...]:
    if isinstance(error, UnsupportedError):
        return error.problems
    return (Problem("other", error.message),) if error else ()


def _describe(graph: ir.Graph, needs: Requirements, sizes: Mapping[str, int]) -> dict[str, Any]:
    return {
        "inputs": {name: str(value.type) for name, value in graph.inputs.items()},
        "outputs": {name: str(value.type) for name, value in graph.outputs.items()},
        "symbols": needs.symbols,
        "bounds": {
            name: None if bound is None else str(bound)
            for name, bound in ir.upper_bounds(graph).items()
            if name in needs.symbols
        },
        "static_inputs": sorted(ir.static_inputs(graph)),
        "constraints": [
            {"condition": str(c), "reason": c.reason, "origin": c.origin and str(c.origin)}
            for c in graph.constraints
            if not c.is_routine
        ],
        "ops": [attrs.asdict(use) for use in needs.ops],
        "primitives": [attrs.asdict(use) for use in needs.primitives],
        "dtypes": needs.dtypes,
        "parameters": needs.parameters,
        "parameter_bytes": needs.parameter_bytes,
        "activations": _peak(graph, sizes),
        "flops": {
            "formula": str(needs.flops),
            "value": _evaluate(needs.flops, sizes),
            "uncounted": needs.uncounted,
        },
    }


def _peak(graph: ir.Graph, sizes: Mapping[str, int]) -> dict[str, Any]:
    try:
        return {"peak_bytes": Footprint(graph, sizes).peak(graph), "unknown": None}
    except UnsizedError as error:
        return {"peak_bytes": None, "unknown": error.message}


def _evaluate(size: Size, sizes: Mapping[str, int]) -> int | None:
    known = all(variable.name in sizes for variable in dims.variables_of(size))
    return dims.evaluate(size, sizes) if known else None


def _print_requirements(report: Mapping[str, Any]) -> None:
    for role in ("input", "output"):
        say_table((role, "type"), ((quoted(n), type) for n, type in report[f"{role}s"].items()))
    limits = {name: f", at most {top}" for name, top in report["bounds"].items() if top}
    origins = ((name, where + limits.get(name, "")) for name, where in report["symbols"].items())
    say_table(("symbol", "from"), origins)
    say_table(
        ("constraint", "why"),
        (
            (c["condition"], ": ".join(filter(None, (c["origin"], c["reason"]))))
            for c in report["constraints"]
        ),
    )
    tables = {"op": report["ops"]}
    if report["primitives"] != report["ops"]:
        tables["op once decomposed"] = report["primitives"]
    for heading, uses in tables.items():
        rows = ((u["op"], u["kind"], u["count"], ", ".join(u["dtypes"])) for u in uses)
        say_table((heading, "kind", "count", "dtypes"), rows)
    say(f"dtypes: {', '.join(report['dtypes'])}")
    say(f"parameters: {report['parameters']:,} ({report['parameter_bytes']:,} bytes)")
    peak, why = report["activations"].values()
    say(f"activations: {f'unknown, as {why}' if why else f'{peak:,} bytes at the peak'}")
    if report["static_inputs"]:
        say(f"inputs whose values decide shapes: {', '.join(map(quoted, report['static_inputs']))}")
    say(f"FLOPs: {_spell_flops(**report['flops'])}\n")


def _spell_flops(formula: str, value: int | None, uncounted: list[str]) -> str:
    if value is not None:
        formula = f"{value:,}" if formula == str(value) else f"{formula} = {value:,}"
    return formula + (f", not counting: {', '.join(uncounted)}" if uncounted else "")


def _print_verdict(report: Mapping[str, Any], problems: tuple[Problem, ...]) -> None:
    if not problems:
        say(f"{report['model']} converts.", "green")
        return
    say(f"{report['model']} does not convert:", "red")
    for problem in problems:
        say(f"  {'' if problem.kind == 'other' else 'unsupported '}{problem}")
    if report["hint"]:
        say(report["hint"])
