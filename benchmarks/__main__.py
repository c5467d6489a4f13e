"""The command. It prints Markdown tables, and fails if an output differs from onnxruntime's."""

from __future__ import annotations

import argparse
import os
import platform
import sys
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

from threadpoolctl import threadpool_info

from benchmarks import scaling
from benchmarks.comparison import Comparison, Pair, compare, time_reference
from benchmarks.models import MODELS, locate
from benchmarks.workers import in_new_process

_SCALING = "scaling"
_AVERAGED = ("minilm", "distilgpt2", "vit_static", "resnet50_static")


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    options = _options()
    names = options.names or [*MODELS, _SCALING]
    paths = {n: in_new_process(locate, n, options.models) for n in names if n != _SCALING}
    _describe_machine()
    results = _warm_runs(paths, options.rounds, options.reference_limit) if paths else {}
    if results:
        _cold_starts(paths, results)
    if _SCALING in names:
        _scaling()
    if wrong := [n for n, result in results.items() if not result.distance <= MODELS[n].tolerance]:
        sys.exit(f"the outputs of {', '.join(wrong)} differ from onnxruntime's")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    known = [*MODELS, _SCALING]
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "onnx-frontend")
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}; by default all")
    add("--models", type=Path, default=cache, metavar="DIR", help="holds NAME/model.onnx")
    add("--rounds", type=int, default=9, help="how many turns each side takes")
    add(
        "--reference-limit",
        type=float,
        default=30,
        metavar="SECONDS",
        help="when to give up on onnx.reference",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def _describe_machine() -> None:
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "onnx", "onnxruntime"))
    print(f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}")
    print(packages)
    for pool in threadpool_info():
        kernel, threads = pool.get("architecture"), pool["num_threads"]
        print(f"{pool['internal_api']} {pool['version']}: {kernel} kernels, {threads} threads")


def _warm_runs(paths: Mapping[str, Path], rounds: int, limit: float) -> dict[str, Comparison]:
    _heading("Model", "Warm run, ms", "onnxruntime", "Ratio", "onnx.reference", "Distance")
    results, peaks = {}, []
    for name, path in paths.items():
        result = results[name] = compare(name, path, rounds)
        slow = time_reference(name, path, limit)
        cells = (slow, "") if isinstance(slow, str) else (_ms(slow[0]), f"{slow[1]:.0f}")
        _row(name, *_times(result.warm_run), cells[0], f"{result.distance:.0e}")
        peaks.append(
            (name, f"{result.megabytes.ours:.0f}", f"{result.megabytes.theirs:.0f}", cells[1])
        )
    if all(name in results for name in _AVERAGED):
        mean = geometric_mean(results[name].warm_run.ratio for name in _AVERAGED)
        print(f"\nGeometric mean of the ratios of {', '.join(_AVERAGED)}: {mean:.2f}")
    _heading("Model", "Peak memory, MB", "onnxruntime", "onnx.reference")
    for peak in peaks:
        _row(*peak)
    return results


def _cold_starts(paths: Mapping[str, Path], results: Mapping[str, Comparison]) -> None:
    _heading("Model", "File, MB", "`convert`, ms", "Session", "Ratio", "First run, ms")
    for name, result in results.items():
        megabytes = f"{paths[name].stat().st_size / 1e6:.1f}"
        _row(name, megabytes, *_times(result.load), _ms(result.first_run.ours))


def _scaling() -> None:
    _heading("Convert and run", "Seconds", "At a tenth of the size", "Ratio")
    for label, measure, size in (
        ("A chain of {:,} nodes", scaling.chain, 100_000),
        ("A Loop of {:,} trips with a scan output", scaling.loop, 20_000),
        ("A Concat of {:,} inputs", scaling.concat, 10_000),
    ):
        small, large = in_new_process(scaling.growth, measure, size)
        _row(label.format(size), f"{large:.3f}", f"{small:.3f}", f"{large / small:.1f}")
    _heading("Task", "Peak memory, MB")
    for label, peak in (
        ("Convert a model with 3 GiB of external weights", scaling.peak_of_external_weights),
        ("Run a chain of 200 ops on a 64 MiB tensor", scaling.peak_of_wide_chain),
    ):
        _row(label, f"{in_new_process(peak):.0f}")


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:.{1 if seconds < 0.1 else 0}f}"


def _times(pair: Pair) -> Iterable[str]:
    return _ms(pair.ours), _ms(pair.theirs), f"{pair.ratio:.2f}"


def _heading(*titles: str) -> None:
    print()
    _row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def _row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
