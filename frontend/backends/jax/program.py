"""An executor on JAX's arrays, and the dtypes at its edges."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import ir
from frontend.backends.jax import faults, narrowing
from frontend.backends.jax.kernels import KERNELS, TESTS
from frontend.backends.jax.sizes import concrete, is_traced
from frontend.backends.jax.steering import steering_nodes
from frontend.backends.jax.tracer import JaxTracer
from frontend.backends.jax.weights import weights_of


class Program:
    """With ``folds``, small weights may be folded away, and so cannot be replaced."""

    def __init__(
        self,
        graph: ir.Graph,
        callback: bool | None = False,
        kernels: Mapping[str, Any] = KERNELS,
        folds: bool = False,
    ) -> None:
        _require_dtypes(graph)
        if callback is None:
            callback = not any(faults.shows_faults(x.dtype) for x in graph.outputs.values())
        self._graph = graph if folds else ir.expose_weights(graph, scalars=False)
        self._exposed = dict.fromkeys(x for x in self._graph.inputs if x not in graph.inputs)
        self._inputs, self._callback = list(graph.inputs), callback
        self._kernels, self._target = kernels, ir.Target({name: TESTS[name] for name in kernels})
        self._tracer = JaxTracer()
        self._executors: dict[bool, ir.Executor] = {}

    @property
    def executor(self) -> ir.Executor:
        """The one for the present ``jax_enable_x64``."""
        if (is_wide := jax.config.jax_enable_x64) not in self._executors:
            self._executors[is_wide] = executor = ir.Executor(
                self._graph if is_wide else narrowing.narrowed(self._graph, self._target),
                self._kernels,
                upload=np.asarray,  # what is known stays so under jit
                download=lambda x: np.asarray(concrete(x)),
                widen=False,
                target=self._target,
                tracer=self._tracer,
            )
            self._tracer.steering |= steering_nodes(executor.graph)
        return self._executors[is_wide]

    def weights(self, mapped: bool) -> dict[str, Any]:
        arrays = weights_of(self.executor, self._exposed)
        return arrays if mapped else {name: jax.device_put(x) for name, x in arrays.items()}

    def function(self) -> Callable[..., dict[str, Any]]:
        def model(
            weights: Mapping[str, Any], feeds: Mapping[str, Any], key: Any = None
        ) -> dict[str, Any]:
            outputs, found = self.run(weights, feeds, key, {})
            return dict(found.expose(outputs, self._callback))

        return model

    def run(
        self,
        weights: Mapping[str, Any],
        feeds: Mapping[str, Any],
        key: Any,
        numbers: dict[str, int],
    ) -> tuple[dict[str, Any], faults.Faults]:
        executor = self.executor
        if not isinstance(weights, Mapping) or not isinstance(feeds, Mapping):
            raise ir.InputError("the function takes a dict of weights and a dict of feeds")
        if unknown := [name for name in feeds if name not in self._inputs]:
            raise ir.InputError(f"there is no input {unknown[0]!r}; the inputs are {self._inputs}")
        # Left to itself, an accelerator multiplies float32 in fewer bits.
        precision = jax.config.jax_default_matmul_precision or "highest"
        with faults.collecting(numbers) as found, jax.default_matmul_precision(precision):
            # Under jit even an iota is traced.
            leaves = [*jax.tree.leaves((weights, feeds, key)), jax.lax.iota(np.int32, 1)]
            found.is_eager = not any(map(is_traced, leaves))
            inputs = executor.graph.inputs
            kept = _fitted("weight", weights, {**inputs, **executor.weights})
            exposed = {name: kept.pop(name) for name in self._exposed if name in kept}
            outputs = executor.apply(kept, exposed | _fitted("input", feeds, inputs), key)
        return {name: jax.tree.map(jnp.asarray, x) for name, x in outputs.items()}, found


def _fitted(kind: str, given: Mapping[str, Any], like: Mapping[str, Any]) -> dict[str, Any]:
    """The executor reports what is unknown or missing."""

    def fitted(name: str, x: Any) -> Any:
        fit = partial(narrowing.fitted, f"{kind} {name!r}", like[name].dtype)
        is_tensor = isinstance(getattr(like[name], "type", None), ir.TensorType)
        return fit(x) if is_tensor and x is not None else jax.tree.map(fit, x)

    return {name: fitted(name, x) if name in like else x for name, x in given.items()}


def _require_dtypes(graph: ir.Graph) -> None:
    for node in graph.walk():
        for value in node.outputs:
            if value.dtype.hasobject or value.dtype.name.startswith("float6_"):
                place = node.place if node.origin else repr(value.name)
                lacked = "strings" if value.dtype.hasobject else value.dtype.name
                raise ir.TransformError(f"{place}: JAX has no arrays of {lacked}")
