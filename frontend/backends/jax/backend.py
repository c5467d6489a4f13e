"""JAX as an ONNX backend, with 64 bits: under ``jit``, unless the data decides a size."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

import ir
from frontend.backends.jax.faults import Faults
from frontend.backends.jax.program import Program
from frontend.backends.jax.steering import is_few
from frontend.backends.jax.tracer import needs_values
from frontend.onnx_backend import as_backend


class Runner:
    """A function from NumPy's feeds to NumPy's outputs, which raises every fault."""

    def __init__(self, graph: ir.Graph, device: str = "CPU") -> None:
        platform, _, index = device.lower().partition(":")
        self._device = jax.devices(platform)[int(index or 0)]
        with jax.enable_x64(True), jax.default_device(self._device):
            self._program = Program(graph)
            self._weights = self._program.weights(mapped=False)
        self._outputs = list(graph.outputs)
        self._numbers: dict[str, int] = {}
        self._static = [name for name in ir.static_inputs(graph) if is_few(graph.inputs[name])]
        self._jitted: Any = jax.jit(self._run, static_argnums=0)

    def __call__(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        with jax.enable_x64(True), jax.default_device(self._device):
            key = np.array([secrets.randbits(32), secrets.randbits(32)], np.uint32)
            known = {name: np.asarray(feeds[name]) for name in self._static if name in feeds}
            static = tuple((name, x.shape, x.dtype, x.tobytes()) for name, x in known.items())
            traced = {name: x for name, x in feeds.items() if name not in known}
            try:
                outputs, first = (self._jitted or self._run)(static, self._weights, traced, key)
            except ir.EvaluationError as error:
                if not self._jitted or not needs_values(error):
                    raise
                self._jitted = None
                return self(feeds)
        Faults(self._numbers).throw(first)
        return {name: jax.tree.map(np.array, outputs[name]) for name in self._outputs}

    def _run(self, static: Any, weights: Any, feeds: Any, key: Any) -> Any:
        """The inputs that decide sizes come as bytes, by which ``jit`` tells them apart."""
        known = {name: np.ndarray(*parts) for name, *parts in static}
        outputs, faults = self._program.run(weights, feeds | known, key, self._numbers)
        return outputs, faults.first


_ACCELERATORS = {"gpu": ["CUDA"], "tpu": ["TPU"]}.get(jax.default_backend(), [])
Backend = as_backend(Runner, ["CPU", *_ACCELERATORS])
