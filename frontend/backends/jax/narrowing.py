"""Without ``jax_enable_x64``, 32 bits stand in for 64. What does not fit them is refused."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import ir
from frontend.backends.jax import faults

_STAND_INS: dict[Any, Any] = {"int64": "int32", "uint64": "uint32", "double": "float"}

_FLOAT = np.dtype(np.float32)
_WIDE = (np.int64, np.uint64)
_ADVICE = "turn on jax_enable_x64"
_GROWING = (
    *(ir.ops.Add, ir.ops.Sub, ir.ops.Mul, ir.ops.Neg, ir.ops.Abs, ir.ops.Pow, ir.ops.Shl),
    *(ir.ops.Matmul, ir.ops.Einsum, ir.ops.Cast),
)
_COMBINING = (ir.ops.Reduce, ir.ops.Cumulate, ir.ops.Scatter, ir.ops.PutAlong)


def fitted(what: str, dtype: np.dtype[Any], x: Any) -> Any:
    """A feed or a weight in ``dtype``. It may come in any width, but keeps its kind."""
    is_typed = hasattr(x, "dtype") and not getattr(x, "weak_type", False)
    x = x if isinstance(x, jax.Array) else np.asarray(x)
    if x.dtype == dtype:
        return x
    kinds = (jnp.floating, jnp.integer)
    if not any(jnp.issubdtype(x.dtype, k) and jnp.issubdtype(dtype, k) for k in kinds) and (
        is_typed or not (jnp.issubdtype(x.dtype, jnp.integer) and jnp.issubdtype(dtype, kinds[0]))
    ):
        raise ir.InputError(f"{what} is {x.dtype}, but the model takes {dtype}")
    with np.errstate(all="ignore"):
        new = x.astype(dtype)
    if np.can_cast(x.dtype, dtype):
        return new
    if jnp.issubdtype(dtype, jnp.floating):
        fits = (abs(new) < np.inf) | ~(abs(x) < np.inf)
    else:
        fits = (new.astype(x.dtype) == x) & ((new < 0) == (x < 0))
    advice = "" if jax.config.jax_enable_x64 or x.dtype.itemsize < 8 else f"; {_ADVICE}"
    try:
        faults.current().require(fits, f"{what} holds a value that does not fit {dtype}{advice}")
    except ir.EvaluationError as error:
        raise ir.InputError(error.message) from None
    return new


def narrowed(graph: ir.Graph, target: ir.Target) -> ir.Graph:
    """The graph in 32 bits, with a check on each integer that could outgrow them."""
    low = ir.legalize(graph, target)
    for node in low.walk():
        _require_float32(node)
    if any(map(_may_overflow, low.walk())):
        low = ir.rewrite(low, _guard)
    try:
        return ir.legalize(low, ir.Target(target.ops, _STAND_INS))
    except ir.TransformError as error:
        raise ir.TransformError(f"{error.message}; {_ADVICE}") from None


def _require_float32(node: ir.Node) -> None:
    """The ends of double's own range only mean "no limit"."""
    for value in node.outputs:
        array = node.op.default if isinstance(node.op, ir.ops.Input) else value.constant
        if array is not None and array.dtype == np.float64:
            sizes = np.abs(array)
            lost = (sizes > np.finfo(np.float32).max) & (sizes < np.finfo(np.float64).max / 2)
            if lost.any():
                fault = f"the constant {array[lost][0]} does not fit float32"
                raise ir.TransformError(f"{value.name or node.place}: {fault}; {_ADVICE}")


def _may_overflow(node: ir.Node) -> bool:
    op = node.op
    if not node.outputs or node.outputs[0].dtype not in _WIDE:
        return False
    if isinstance(op, ir.ops.Cast):
        source = node.inputs[0].dtype
        return not np.can_cast(source, _STAND_INS[op.dtype.name]) or source in _WIDE
    if isinstance(op, _COMBINING):
        return op.combiner in ("sum", "prod")
    return isinstance(op, _GROWING)


@ir.rule
def _guard(b: ir.Builder, node: ir.Node) -> ir.Value | None:
    """The same op in floats does not wrap, and so lands far from a result that has."""
    if not _may_overflow(node):
        return None
    op, result = node.op, b.emit(node.op, *node.inputs)
    count = 2 if isinstance(op, ir.ops.Scatter | ir.ops.PutAlong) else len(node.inputs)
    floats = [b.cast(x, _FLOAT) for x in node.inputs[:count]]
    if isinstance(op, ir.ops.Cast):  # it saturates, and so lands near
        low, high = (-(2.0**31), 2.0**31) if op.dtype == np.int64 else (-0.5, 2.0**32)
        fits = b.and_(b.le(low, floats[0]), b.lt(floats[0], high))
        # No width holds an infinity. T5 casts log(0), and then does not choose the result.
        fits = b.or_(fits, b.not_(b.lt(b.abs(floats[0]), np.inf)))
    else:
        if isinstance(op, ir.ops.Shl):
            rough = b.mul(floats[0], b.pow(2.0, b.min(floats[1], 64.0)))
        else:
            rough = b.emit(op, *floats, *node.inputs[count:])
        fits = b.lt(b.abs(b.sub(rough, b.cast(result, _FLOAT))), 2.0**31)
    b.check(fits, f"a result does not fit 32 bits; {_ADVICE}")
    return result
