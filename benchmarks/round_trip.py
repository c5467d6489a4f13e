"""Run ONNX's backend suite through an export at one opset, the full check and ``convert`` again.

Usage: python -m benchmarks.round_trip OPSET

A test that fails without an export is left out.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import onnx

import frontend
import ir
from frontend.conformance import Suite
from frontend.conformance.suite import WrongResultError


class RefusedError(Exception):
    """The opset cannot hold the graph."""


def through_export(opset: int, graph: ir.Graph, _: str) -> Callable[..., Any]:
    try:
        model = frontend.to_onnx(graph, opset=opset)
    except ir.TransformError as error:
        raise RefusedError(error.message) from None
    onnx.checker.check_model(model, full_check=True)
    return partial(ir.run, frontend.convert(model, unsupported_dtypes="keep"))


def outcome(suite: Suite, name: str) -> tuple[str, str]:
    try:
        suite.run(name)
    except Exception as error:
        kinds = {RefusedError: "refused", WrongResultError: "wrong"}
        return kinds.get(type(error), "failed"), " ".join(str(error).split())[:200]
    return "right", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("opset", type=int)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    exported = Suite(frontend.as_backend(partial(through_export, args.opset)))
    direct = Suite(frontend.as_backend(lambda graph, _: partial(ir.run, graph)))
    counts = Counter[str]()
    for name in exported.select(kinds=["node", "simple"]):
        verdict, detail = outcome(exported, name)
        if verdict != "right" and outcome(direct, name)[0] != "right":
            verdict = "left out"
        elif verdict != "right":
            print(f"{name}: {verdict}: {detail}", flush=True)
        counts[verdict] += 1
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return int(bool(counts["wrong"] or counts["failed"]))


if __name__ == "__main__":
    sys.exit(main())
