"""The command. It prints Markdown tables, and fails if an output differs from onnxruntime's."""

from __future__ import annotations

import argparse
import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks import comparison, conversion, decoder, frameworks, gradients, scaling
from benchmarks.models import MODELS, locate
from benchmarks.workers import in_new_process
from ir.runtime.fast.blas import blas_advice

_OF_MODELS = ("conversion", "interpreter")
_PARTS = (*_OF_MODELS, "scaling", "decoder")
_ON_REQUEST = {"frameworks": comparison.AVERAGED, "gradients": gradients.NAMES}
"""These need JAX and PyTorch, and take only some of the models."""


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    options = _options()
    models = [name for name in options.names if name in MODELS]
    parts = set(options.names).difference(models) or set(_OF_MODELS if models else _PARTS)
    taken = dict.fromkeys(_OF_MODELS, MODELS) | _ON_REQUEST
    wanted = {name for part in parts for name in taken.get(part, ())}
    names = [name for name in models or MODELS if name in wanted]
    paths = {name: in_new_process(locate, name, options.models) for name in names}
    _describe_machine()
    wrong = []
    if "conversion" in parts:
        conversion.report(paths, options.rounds)
    if "interpreter" in parts:
        wrong = comparison.report(paths, options.rounds, options.baseline, options.reference_limit)
    if "frameworks" in parts:
        wrong += frameworks.report(paths, options.rounds)
    if "gradients" in parts and (apart := gradients.report(paths)):
        sys.exit(f"the gradients of {', '.join(apart)} differ between JAX and PyTorch")
    if "scaling" in parts:
        scaling.report(options.baseline)
    if "decoder" in parts:
        decoder.report()
    if "writing" in parts:
        decoder.report_writing()
    if wrong:
        sys.exit(f"the outputs of {', '.join(wrong)} differ from onnxruntime's")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    known = [*_PARTS, "writing", *_ON_REQUEST, *MODELS]
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "onnx-frontend")
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"parts and models: any of {', '.join(known)}")
    add("--models", type=Path, default=cache, metavar="DIR", help="holds NAME/model.onnx")
    add("--baseline", type=Path, metavar="DIR", help="another checkout, to measure beside this one")
    add("--rounds", type=int, default=5, help="how many turns each side takes")
    add(
        "--reference-limit",
        type=float,
        default=0,
        metavar="SECONDS",
        help="also run onnx.reference, and give up on it after this long",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.baseline and not (options.baseline / "frontend" / "__init__.py").is_file():
        parser.error(f"--baseline: {options.baseline} is not a checkout of this project")
    return options


def _describe_machine() -> None:
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "onnx", "onnxruntime"))
    print(f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}")
    print(packages)
    for pool in threadpool_info():
        kernel, threads = pool.get("architecture"), pool["num_threads"]
        print(f"{pool['internal_api']} {pool['version']}: {kernel} kernels, {threads} threads")
    if advice := blas_advice():
        print(advice)


if __name__ == "__main__":
    main()
