"""Holding each path to the expected values, and shortening a graph that differs."""

import warnings
from functools import cache, partial

import numpy as np
from onnx import printer

import frontend
import ir
from tests.differential import oracle
from tests.differential.drawing import draw
from tests.differential.models import Cut
from tests.differential.paths import ON_REQUEST, PATHS
from tests.differential.rounding import mismatch
from tests.differential.running import Verdict


def judge_on(names, seed):
    return judge(seed, {name: (PATHS | ON_REQUEST)[name] for name in names})


def judge(seed, paths=PATHS):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        cut, runs = draw(seed)
        if found := first_difference(cut, runs, paths):
            name, run, _ = found
            return Verdict(len(runs), difference=_report(cut, run, {name: paths[name]}))
    filled = Cut([y for y in cut.outputs if y.arrays[0].size])
    compared = () if any(reading.refusal for reading in cut.readings(0)) else filled.nodes
    readings = tuple(reading.name for run in runs for reading in set(cut.readings(run)))
    return Verdict(len(runs), frozenset(node.operator for node in compared), readings)


def first_difference(cut, runs, paths):
    """The path, the run and what is wrong; or None."""
    model = cut.model()
    graph = cache(lambda: _converted(model))
    for name, path in paths.items():
        prepared = cache(lambda path=path: path.prepare(graph()))
        for run in runs:
            feeds, readings = cut.feeds(run), cut.readings(run)
            if path.ends_in_onnxruntime and not all(r.binds_exports for r in readings):
                continue
            try:
                found = prepared()(feeds)
            except Exception as error:
                if any(reading.allows(error) for reading in readings):
                    continue
                return name, run, f"{type(error).__name__}: {error}"
            wrong = _wrong(cut, found, [y.arrays[run] for y in cut.outputs])
            if wrong and readings and path.ends_in_onnxruntime:
                # An operator that is written whole runs as onnxruntime reads it.
                wrong = _wrong(cut, found, _as_in_onnxruntime(model, feeds) or found[:0]) and wrong
            if wrong:
                return name, run, wrong
    return None


def _converted(model):
    graph = frontend.convert(model, unsupported_dtypes="keep")
    ir.verify(graph)
    return graph


def _as_in_onnxruntime(model, feeds):
    try:
        return oracle.load(model)(feeds)
    except Exception:
        return None


def _wrong(cut, found, expected):
    if not len(found) == len(expected) == len(cut.outputs):
        return f"{len(found)} outputs, not {len(expected)}"
    for y, one, other in zip(cut.outputs, found, expected, strict=True):
        if wrong := mismatch(one, other, y.tolerance):
            return f"{y.name} is {wrong}"
    return None


def shortest(cut, differs):
    """The earliest output that differs alone, with as much as can be of the rest fed to it."""
    values = [y for node in cut.nodes for y in node.results if y.shape is not None]
    cut = next(filter(differs, (Cut([y]) for y in values)), cut)
    for x in reversed(values):
        shorter = Cut(cut.outputs, cut.fed | {x})
        if x not in cut.outputs and len(shorter.nodes) < len(cut.nodes) and differs(shorter):
            cut = shorter
    return cut


def _report(cut, run, paths):
    differs = partial(first_difference, runs=[run], paths=paths)
    cut = shortest(cut, differs)
    name, _, wrong = differs(cut) or (*paths, run, "a difference that does not repeat")
    arrays = {x.name: x.arrays[run] for x in (*cut.inputs, *cut.constants, *cut.outputs)}
    listed = (
        f"{key} = {x.dtype}{list(x.shape)} {str(x.ravel()[:12].tolist())[:-1]}"
        + (", ...]" if x.size > 12 else "]")
        for key, x in arrays.items()
    )
    return "\n".join([f"{name}: {wrong}", printer.to_text(cut.model()), *listed])
