"""How ``ir.save`` and ``ir.load`` scale: python -m benchmarks.storing. It needs Linux."""

from __future__ import annotations

import gc
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import ir
from benchmarks.workers import in_new_process
from ir.core import dims


def _chain(nodes: int) -> ir.Graph:
    """Every other node is a weight."""
    b = ir.Builder()
    x = b.input("x", ir.TensorType(np.float32, [dims.symbol("N"), 32]))
    for layer in range(nodes // 2):
        b.origin = ir.Origin(f"layer{layer}", "Add")
        x = b.add(x, b.constant(np.full(32, layer + 1, np.float32)))
    return b.finish({"y": x})


def _cpu_seconds(action: Callable[[], object], calls: int) -> float:
    gc.collect()
    start = time.process_time()
    for _ in range(calls):
        action()
    return (time.process_time() - start) / calls


def growth(nodes: int, folder: Path) -> Iterator[tuple[str, float, float]]:
    """The median seconds of a task at a tenth of the size and at the size, timed in turns.

    The small graph is timed ten times over, so that both are as exposed to noise.
    """
    graphs = {folder / f"{n}.safetensors": _chain(n) for n in (nodes // 10, nodes)}
    for task, action in ("Save", lambda path: ir.save(graphs[path], path)), ("Load", ir.load):
        turns = [
            [_cpu_seconds(partial(action, p), n) for p, n in zip(graphs, (10, 1), strict=True)]
            for _ in range(3)
        ]
        yield task, *np.median(turns, axis=0)


def private_megabytes(folder: Path) -> float:
    """The peak, sampled, while 3 GiB of mapped weights are saved and loaded. One is transposed."""
    layers, side = 48, 4096
    weights = np.memmap(folder / "weights", np.float32, "w+", shape=(layers, side, side))
    weights[:, 0, 1] = np.arange(layers)
    samples, done = [], threading.Event()

    def sample() -> None:
        while not done.wait(0.002):
            status = Path("/proc/self/status").read_text()
            samples.extend(map(int, re.findall(r"RssAnon:\s*(\d+)", status)))

    threading.Thread(target=sample, daemon=True).start()
    b = ir.Builder()
    x = b.input("x", ir.TensorType(np.float32, [dims.symbol("N"), side]))
    for weight in (weights[0].T, *weights[1:]):
        x = b.matmul(x, b.constant(weight))
    ir.save(b.finish({"y": x}), folder / "large.safetensors")
    loaded = ir.load(folder / "large.safetensors")
    done.set()
    marks = [node.inputs[1].constant[0, 1] for node in loaded.nodes if node.op.name == "matmul"]
    if marks != list(range(layers)):
        raise AssertionError(f"the weights came back as {marks}")
    return max(samples) * 1024 / 1e6


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for task, few, many in growth(20_000, Path(scratch)):
            print(f"{task} 20,000 nodes: {many:.2f} s, {many / few:.1f} times as long as 2,000")
        print(f"3 GiB: {in_new_process(private_megabytes, Path(scratch)):.0f} MB of private memory")
