"""Opening each real model in a fresh process: ours, onnxruntime's session and OpenVINO's reader."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

from benchmarks.tables import Pair, heading, ms, row
from benchmarks.workers import in_new_process, peak_megabytes, seconds

Opener = Callable[[Path], object]

_AVERAGED = ("minilm", "minilm_int8", "distilgpt2", "vit_static", "resnet50_static", "piper")


def _ours() -> Opener:
    from frontend import convert

    return convert


def _onnxruntime() -> Opener:
    from onnxruntime import InferenceSession

    return partial(InferenceSession, providers=["CPUExecutionProvider"])


def _openvino() -> Opener:
    from openvino import Core

    return Core().read_model


class Opening(NamedTuple):
    importing: float
    opening: float
    megabytes: float


def open_once(import_side: Callable[[], Opener], path: Path) -> Opening:
    """What a side imports only once it has a model counts as opening."""
    importing = seconds(import_side)
    return Opening(importing, seconds(partial(import_side(), path)), peak_megabytes())


def report(paths: Mapping[str, Path], rounds: int) -> None:
    peers = {"onnxruntime": _onnxruntime}
    peers |= {"OpenVINO": _openvino} if find_spec("openvino") else {}
    sides = [_ours, *peers.values()]
    titles = (title for peer in peers for title in (peer, "Ratio"))
    heading("Model", "File, MB", "`convert`, ms", *titles, "Peak memory, MB", *peers)
    ratios, imports = {}, []
    for name, path in paths.items():
        in_new_process(open_once, _ours, path)  # brings the file and our bytecode into the caches
        turns = [[in_new_process(open_once, side, path) for side in sides] for _ in range(rounds)]
        times = [[each.opening for each in turn] for turn in turns]
        pairs = [Pair.of(times, peer) for peer in range(1, len(sides))]
        cells = (cell for pair in pairs for cell in (ms(pair.theirs), f"{pair.ratio:.2f}"))
        peaks = (f"{max(each.megabytes for each in side):.0f}" for side in zip(*turns, strict=True))
        row(name, f"{path.stat().st_size / 1e6:.1f}", ms(pairs[0].ours), *cells, *peaks)
        ratios[name] = [pair.ratio for pair in pairs]
        imports += [[each.importing for each in turn] for turn in turns]
    print()
    for index, peer in enumerate(peers if all(name in ratios for name in _AVERAGED) else ()):
        mean = geometric_mean(ratios[name][index] for name in _AVERAGED)
        print(f"Geometric mean of the ratios to {peer} of {', '.join(_AVERAGED)}: {mean:.2f}")
    spent = zip(["ours", *peers], map(median, zip(*imports, strict=True)), strict=True)
    print("Imports beforehand, ms:", ", ".join(f"{side} {ms(time)}" for side, time in spent))
