"""A builder method for each op that has no shorthand: operands first, then attributes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from ir import ops
from ir.core.axes import normalize_axis
from ir.core.dims import Dim
from ir.core.dtypes import FLOAT32, INT64
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import BUILT_IN, Op
from ir.ops.control import branch, scan, while_loop

DEFAULTS: dict[str, Any] = {
    "strides": 1,
    "dilations": 1,
    "before": 0,
    "after": 0,
    "groups": 1,
    "offset_groups": 1,
    "epsilon": 1e-5,
    "largest": True,
    "softmax.axis": -1,
    "log_softmax.axis": -1,
    "top_k.axis": -1,
    "normalize.axis": -1,
    "rms_norm.axis": -1,
    "leaky_relu.alpha": 0.01,
    "hard_sigmoid.alpha": 0.2,
    "hard_sigmoid.beta": 0.5,
}
"""For attributes that the op's class gives none."""

_PER_AXIS = ("strides", "dilations", "before", "after")
_COUNTS = ("position", "size", "limit", "indices")


class OpMethods(Emitter):
    if_, while_, scan = branch, while_loop, scan

    if TYPE_CHECKING:
        _: Callable[..., Any] = lambda *_: None
        acos = acosh = asin = asinh = atan = atanh = cosh = sinh = tan = mod = clip = elu = gelu = _
        hard_sigmoid = hard_swish = leaky_relu = prelu = relu = sigmoid = softplus = swish = _
        softmax = log_softmax = log_cum_sum_exp = batch_norm = normalize = rms_norm = top_k = _
        conv = conv_transpose = deform_conv = integer_conv = avg_pool = max_pool = reduce_window = _
        attention = rotary = einsum = grouped_matmul = det = dft = squared_distances = lookup = _
        quantize = dequantize = dequantize_packed = integer_matmul = gru = lstm = rnn = blend = _
        resize = grid_sample = roi_align = roi_pool = non_max_suppression = tree_ensemble = _
        take_along = put_along = pad_mode = chunk = partition = unstack = random_uniform = _


def _method(kind: type[Op]) -> Callable[..., Any]:
    def method(b: Emitter, /, *arguments: Any, **named: Any) -> Any:
        rest, operands = list(arguments), list[Value]()
        for name in kind.operand_names():
            if name.startswith("*"):
                while rest and isinstance(rest[0], Value | np.ndarray):
                    operands.append(_as_operand(b, kind, name, rest.pop(0), operands))
            elif (given := rest.pop(0) if rest else named.pop(name, None)) is None:
                operands.append(_neutral(b, kind, name, operands, named.get("groups", 1)))
            else:
                operands.append(_as_operand(b, kind, name, given, operands))
        results = b.apply(kind(**_attributes(kind, rest, named, operands)), *operands)
        return results[0] if len(results) == 1 else results

    method.__name__, method.__doc__ = kind.name, kind.__doc__
    return method


def _as_operand(b: Emitter, kind: type[Op], name: str, given: Any, earlier: list[Value]) -> Value:
    """Numbers are sizes where sizes are due, and otherwise have the first operand's dtype."""
    if isinstance(given, Value):
        return given
    if isinstance(given, np.ndarray | np.generic):
        return b.constant(given)
    dtype = earlier[0].dtype if earlier else None
    if len(earlier) in kind.size_operands or name in _COUNTS:
        if np.ndim(given) == 1:
            return b.vector(given)
        dtype = INT64
    elif name in ("scale", "scales") and kind is not ops.Quantize:
        dtype = FLOAT32
    return b.scalar(given, dtype or INT64) if isinstance(given, Dim) else b.constant(given, dtype)


def _neutral(b: Emitter, kind: type[Op], name: str, earlier: list[Value], groups: int) -> Value:
    """A bias, a zero point or a norm's scale that is left out."""
    if kind in (ops.Normalize, ops.RmsNorm, ops.Attention) and name in ("scale", "bias"):
        return b.scalar(name == "scale", earlier[0].dtype)
    if name == "bias":
        w = earlier[1].shape
        shape = (w[1] * groups,) if kind is ops.ConvTranspose else w[:1]
        if all(isinstance(size, int) for size in shape):
            return b.constant(np.zeros(shape, earlier[0].dtype))
        return b.full(shape, 0, earlier[0].dtype)
    if name.endswith("zero") and kind is not ops.Quantize:
        return b.scalar(0, earlier[name in ("y_zero", "w_zero")].dtype)
    raise TypeError(f"{kind.name}() needs the operand {name!r}")


def _attributes(
    kind: type[Op], rest: list[Any], named: dict[str, Any], operands: list[Value]
) -> dict[str, Any]:
    fields = attrs.fields_dict(kind)
    in_order = [name for name in fields if name not in (*_PER_AXIS, "groups", *named)]
    if len(rest) > len(in_order):
        raise TypeError(f"{kind.name}() got too many arguments")
    given = dict(zip(in_order, rest, strict=False)) | named
    for name in fields.keys() - given.keys():
        if (default := DEFAULTS.get(f"{kind.name}.{name}", DEFAULTS.get(name))) is not None:
            given[name] = default
    if kind is ops.Attention and isinstance(size := operands[0].shape[-1], int):
        given.setdefault("scale", 1 / math.sqrt(size or 1))
    shape = operands[0].type.shape if operands else None
    for name, value in given.items() if shape is not None else ():
        if name == "axis" and value is not None:
            given[name] = normalize_axis(value, len(shape or ()))
        elif name == "axes":
            given[name] = [normalize_axis(axis, len(shape or ())) for axis in value]
        elif name in (*_PER_AXIS, "sizes") and isinstance(value, int):
            given[name] = (value,) * (len(shape or ()) - 2)
    return given


for _name, _kind in BUILT_IN.items():
    if _kind.__name__ in ops.__all__ and not any(hasattr(OpMethods, _name + e) for e in ("", "_")):
        setattr(OpMethods, _name, _method(_kind))
