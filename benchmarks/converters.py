"""How many of ONNX's tests each converter gets right, gets wrong or refuses.

    python -m benchmarks.converters [--every 7] [--verbose] [NAME ...]

It needs iree-base-compiler and iree-base-runtime, and the package of each other peer that it runs.
"""

import argparse
import pkgutil
from functools import partial

from onnx.backend import base

import frontend
from frontend.conformance import Suite
from frontend.conformance.workers import Pool

BACKENDS = {
    "jax": "frontend.backends.jax.backend:Backend",
    "torch": "frontend.backends.torch.backend:Backend",
    "stablehlo": "benchmarks.iree_backends:Ours",
    "iree-import-onnx": "benchmarks.iree_backends:Importer",
    "jaxonnxruntime": "benchmarks.converters:jaxonnxruntime",
    "onnx2torch": "benchmarks.converters:onnx2torch",
}
SECONDS_FOR_A_TEST = 120


def jaxonnxruntime():
    import jax
    from jaxonnxruntime import backend, config_class

    jax.config.update("jax_enable_x64", True)
    config_class.config.update("jaxort_only_allow_initializers_as_static_args", False)
    return backend.Backend


def onnx2torch():
    import torch
    from onnx2torch import convert
    from torch.utils._pytree import tree_map

    class Prepared(base.BackendRep):
        def __init__(self, model):
            self._module = convert(model).eval()

        @torch.no_grad()
        def run(self, inputs, **_):
            results = self._module(*tree_map(torch.tensor, list(inputs)))
            several = results if isinstance(results, list | tuple) else [results]
            return tree_map(lambda x: x.detach().numpy(), list(several))

    class Backend(base.Backend):
        @classmethod
        def prepare(cls, model, device="CPU", **_):
            return Prepared(model)

        @classmethod
        def supports_device(cls, device):
            return device == "CPU"

    return Backend


def suite_on(name):
    found = pkgutil.resolve_name(BACKENDS[name])
    return Suite(found if isinstance(found, type) else found())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BACKENDS)}")
    parser.add_argument("--every", type=int, default=7, help="run every nth test, by name")
    parser.add_argument("--verbose", action="store_true", help="say why each test fails")
    options = parser.parse_args()
    tests = sorted(Suite(frontend.backend).select(kinds=("node", "simple")))[:: options.every]
    for name in options.names or BACKENDS:
        counts = dict.fromkeys(("passed", "wrong", "refused"), 0)
        for result in Pool(partial(suite_on, name), 1, SECONDS_FOR_A_TEST).run(tests, {}, True):
            failure = result.failure
            kind = "wrong" if failure and failure.cause == "wrong result" else "refused"
            counts[kind if failure else "passed"] += 1
            if failure and options.verbose:
                print(f"  {kind} {result.name}: {failure.message[:400]}", flush=True)
        tally = ", ".join(f"{count} {kind}" for kind, count in counts.items())
        print(f"{name}: of {len(tests)} tests, {tally}", flush=True)


if __name__ == "__main__":
    main()
