"""Export a folder of models, and hold each export to its source.

Usage: python -m benchmarks.exporting FOLDER [--opset N]... [--only GLOB] [--fusions] [--speed]

``benchmarks.cases`` says what the folder holds. onnxruntime's tools need sympy.
"""

from __future__ import annotations

import argparse
import contextlib
import logging
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import onnx
import onnxruntime

import frontend
import ir
from benchmarks.cases import Case, cases
from frontend.comparison.measuring import measure

TOLERANCE = 1e-3
LARGEST_GROWTH = 1.05
RUNS = 15
FAULTS = ("wrong", "5% larger", "unread by symbolic_shape_infer", "fewer fusions")


def session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def shapes_are_inferred(model: onnx.ModelProto) -> bool:
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # it saves a failure
        try:
            return SymbolicShapeInference.infer_shapes(model) is not None
        except Exception:
            return False


def fusions(model: onnx.ModelProto) -> Counter[str]:
    from onnxruntime.transformers.optimizer import optimize_model

    copy = onnx.ModelProto.FromString(model.SerializeToString())
    return +Counter(optimize_model(copy, "bert", opt_level=0).get_fused_operator_statistics())


def time_ratio(source: onnx.ModelProto, export: onnx.ModelProto, case: Case) -> float:
    """Of the best CPU times in alternating runs."""
    times: dict[onnxruntime.InferenceSession, list[float]] = {
        session(source): [],
        session(export): [],
    }
    for _ in range(RUNS):
        for runner, taken in times.items():
            start = time.process_time()
            runner.run(None, case.feeds)
            taken.append(time.process_time() - start)
    before, after = map(min, times.values())
    return after / before


def judge(case: Case, opset: int | None, args: argparse.Namespace) -> tuple[list[str], str]:
    """The verdicts, and the figures."""
    source = onnx.load(case.path)
    try:
        export = frontend.to_onnx(frontend.convert(source), opset=opset)
    except ir.TransformError as error:
        return ["refused"], error.message
    onnx.checker.check_model(export, full_check=True)
    found = session(export).run(list(case.expected), case.feeds)
    pairs = zip(case.expected.values(), found, strict=True)
    verdicts = ["wrong" if any(measure(*pair, TOLERANCE).departs for pair in pairs) else "right"]
    growth = export.ByteSize() / source.ByteSize()
    figures = [
        f"opset {source.opset_import[0].version} to {export.opset_import[0].version}",
        f"{len(source.graph.node)} nodes to {len(export.graph.node)}",
        f"size {growth:.3f}",
    ]
    if opset is None:
        verdicts += ["5% larger"] * (growth >= LARGEST_GROWTH)
        if not shapes_are_inferred(export) and shapes_are_inferred(source):
            verdicts.append("unread by symbolic_shape_infer")
    if args.fusions:
        before, after = fusions(source), fusions(export)
        verdicts += ["fewer fusions"] * bool(before - after)
        figures.append(f"fusions {dict(before)} to {dict(after)}")
    if args.speed:
        figures.append(f"time {time_ratio(source, export, case):.2f}")
    return verdicts, ", ".join(figures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--opset", type=int, action="append", help="instead of the default")
    parser.add_argument("--only", default="*", metavar="GLOB")
    parser.add_argument("--fusions", action="store_true", help="run the transformer optimiser")
    parser.add_argument("--speed", action="store_true", help="time both on onnxruntime")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    counts: dict[int | None, Counter[str]] = {opset: Counter() for opset in args.opset or [None]}
    for case in cases(args.folder, args.only):
        for opset, tally in counts.items():
            verdicts, figures = judge(case, opset, args)
            tally.update(verdicts)
            print(f"{case.name}: {', '.join(verdicts)}: {figures}", flush=True)
    for opset, tally in counts.items():
        listed = ", ".join(f"{count} {verdict}" for verdict, count in tally.items())
        print(f"at {f'opset {opset}' if opset else 'the default opset'}: {listed}")
    return int(any(not tally or any(map(tally.get, FAULTS)) for tally in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
