"""The gates that stand around linear attention and shared experts."""

from __future__ import annotations

from ir import Builder, Value
from ir.core import dims
from ir.core.dtypes import FLOAT32
from ir.core.op import Op
from ir.ops.activations import Sigmoid, Softplus, Swish
from ir.ops.normalization import RmsNorm
from ir.ops.rules import require_rank, require_shape
from opsets import Node
from opsets.families.contrib.reading import REALS, contrib, optional_typed, typed
from opsets.families.linear import matmul

_ACTIVATIONS: dict[str, Op] = {"silu": Swish(1.0), "swish": Swish(1.0), "sigmoid": Sigmoid()}


@contrib("LinearAttentionGate")
def linear_attention_gate(b: Builder, node: Node) -> list[Value]:
    x = typed(node, 0, REALS)
    require_rank(x, "the input", 1)
    bias, scale = (typed(node, position, [FLOAT32]) for position in (1, 2))
    for vector, what in ((bias, "dt_bias"), (scale, "decay_scale")):
        require_shape(b, vector.shape, x.shape[-1:], what)
    decay = b.cast(b.mul(scale, b.emit(Softplus(), b.add(b.widen(x), bias))), x.dtype)
    if node.optional(3) is None and not node.wants(1):
        return [decay]
    rate = typed(node, 3, [x.dtype])
    require_shape(b, rate.shape, x.shape, "input b")
    return [decay, b.emit(Sigmoid(), rate)]


@contrib("GatedRMSNorm")
def gated_rms_norm(b: Builder, node: Node) -> Value:
    """Each run of features as long as the scale is normalized on its own."""
    x = typed(node, 0, REALS)
    scale, gate = (b.widen(typed(node, position, [x.dtype])) for position in (1, 2))
    require_rank(x, "the input", 1)
    require_rank(scale, "the scale", 1, 1)
    require_shape(b, gate.shape, x.shape, "the gate")
    (*leading, width), (size,) = x.shape, scale.shape
    reason = f"{x.type} must divide into groups as long as the scale, {scale.type}"
    b.require(dims.at_most(1, size), reason)
    b.require(dims.equal(width % size, 0), reason)
    groups = b.reshape(b.widen(x), [*leading, width // size, size])
    y = b.reshape(b.emit(RmsNorm(x.rank, node.number("epsilon", 1e-5)), groups, scale), x.shape)
    return b.cast(b.mul(y, b.emit(node.choice("activation", _ACTIVATIONS, "silu"), gate)), x.dtype)


@contrib("GatedAdd")
def gated_add(b: Builder, node: Node) -> Value:
    """Each step rounds to the dtype, as the operators that it replaces would."""
    x = typed(node, 0, REALS)
    y, gate = (typed(node, position, [x.dtype]) for position in (1, 2))
    require_rank(x, "the input", 1)
    require_shape(b, y.shape, x.shape, "input Y")
    if (weight := optional_typed(node, 3, [x.dtype])) is not None:
        require_shape(b, weight.shape, (*gate.shape[-1:], 1), "gate_weight")
        gate = b.emit(Sigmoid(), matmul(b, gate, weight))
    require_shape(b, gate.shape, (*x.shape[:-1], 1), "the gate")
    return b.add(x, b.mul(y, gate))
