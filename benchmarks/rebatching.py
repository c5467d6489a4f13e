"""Re-batch a folder of models, and hold each to results that were computed at another batch.

Usage: python -m benchmarks.rebatching FOLDER [--axis INPUT=AXIS]...

Each ``NAME.onnx`` whose batch is fixed needs a ``NAME.other.npz``, with inputs ``in_*`` and outputs
``out_*`` at any other batch. The batch is axis 0 of every input that ``--axis`` does not name.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

import frontend
import ir
from frontend.comparison.measuring import measure
from frontend.comparison.onnxruntime_backend import onnxruntime_backend

TOLERANCE = 1e-3


def outcome(graph: ir.Graph, axes: Mapping[str, int], data: Path) -> tuple[str, str]:
    """One of right, refused and wrong, and the detail."""
    try:
        model = frontend.to_onnx(ir.set_dim(graph, size="N", inputs=axes))
    except ir.TransformError as error:
        return "refused", error.message
    with np.load(data) as arrays:
        feeds = [arrays[f"in_{item.name}"] for item in model.graph.input]
        expected = [arrays[f"out_{item.name}"] for item in model.graph.output]
    found = onnxruntime_backend().prepare(model).run(feeds)  # type: ignore[union-attr]
    differences = [measure(*pair, TOLERANCE) for pair in zip(expected, found, strict=True)]
    worst = max(differences, key=lambda difference: difference.error)
    return ("wrong", worst.detail) if worst.departs else ("right", f"error {worst.error:.1e}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--axis", action="append", default=[], metavar="INPUT=AXIS")
    args = parser.parse_args()
    given = {name: int(axis) for name, _, axis in (text.rpartition("=") for text in args.axis)}
    counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for data in sorted(args.folder.glob("*.other.npz")):
        name = data.name.removesuffix(".other.npz")
        graph = frontend.convert(data.with_name(f"{name}.onnx"))
        axes = {key: given.get(key, 0) for key in graph.inputs}
        if isinstance(batch := next(graph.inputs[k].shape[axis] for k, axis in axes.items()), int):
            verdict, detail = outcome(graph, axes, data)
            counts[batch][verdict] += 1
            print(f"{name}: {verdict}: {detail}", flush=True)
    for batch, verdicts in sorted(counts.items()):
        tally = ", ".join(f"{verdicts[word]} {word}" for word in ("right", "refused", "wrong"))
        print(f"from batch {batch}: {tally}")
    return int(not counts or any(verdicts["wrong"] for verdicts in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
