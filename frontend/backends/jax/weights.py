"""Which of a model's tensors the caller holds."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, cast

import numpy as np

import ir
from frontend.backends.jax.steering import steering_weights


def weights_of(executor: ir.Executor, exposed: Collection[str]) -> dict[str, Any]:
    """The inputs that are ``exposed`` weights, and the executor's own.

    Left out are indices and masks, which ``grad`` refuses, and exponents, whose gradient is NaN
    wherever the base is negative. In a quantized model int32 is for biases, which stay.
    """
    graph = executor.graph
    inputs = {name: graph.inputs[name] for name in exposed}
    values = (value for node in graph.walk() for value in node.outputs)
    kept = {x: x.name for x in values if x.constant is not None and x.name in executor.weights}
    names = {value: name for name, value in inputs.items()} | kept
    arrays: Any = {n: cast(ir.ops.Input, x.producer.op).default for n, x in inputs.items()}
    arrays |= executor.weights
    is_quantized = any(x.itemsize == 1 and x.dtype != np.bool_ for x in arrays.values())
    tables = (np.bool_, np.int64) if is_quantized else (np.bool_, np.int64, np.int32)
    fixed = {x for x in names if x.dtype in tables or _is_exponent(x)}
    inside = {names[value] for value in fixed | steering_weights(graph, names)}
    return {name: array for name, array in arrays.items() if name not in inside}


def _is_exponent(value: ir.Value) -> bool:
    powers = (user for user in value.users if isinstance(user.op, ir.ops.Pow))
    return value.tensor.static_size == 1 and any(user.inputs[1] is value for user in powers)
