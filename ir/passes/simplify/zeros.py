"""Dropping ``x + 0``, which turns -0 into 0, and so decides the sign of ``1 / (x + 0)``."""

from __future__ import annotations

from collections.abc import Sequence

from ir import ops
from ir.building.builder import Builder
from ir.core.dtypes import FLOATS, STRING
from ir.core.graph import Graph, Node, Value
from ir.passes.recognize.constants import is_all
from ir.passes.recognize.shapes import broadcasts_to
from ir.passes.rewriter import PlainRule
from ir.passes.simplify.reading import is_spelled_norm

_SUMS = (ops.Matmul, ops.Conv, ops.ConvTranspose, ops.Einsum, ops.Normalize, ops.Attention)
"""The sign of a zero that these make is a matter of rounding."""

_EVEN_AT_ZERO = (ops.Abs, ops.Cos, ops.Exp, ops.Log, ops.Sigmoid, ops.Softmax, ops.LogSoftmax)


def without_added_zeros(graph: Graph) -> PlainRule:
    signed = _signed_zeros(graph)

    def drop(b: Builder, node: Node, operands: Sequence[Value]) -> Value | None:
        if not isinstance(node.op, ops.Add | ops.Sub) or any(
            x.type.shape is None for x in operands
        ):
            return None
        orders = (operands, operands[::-1]) if isinstance(node.op, ops.Add) else (operands,)
        for x, zero in orders:
            is_safe = node.outputs[0] not in signed or isinstance(x.producer.op, _SUMS)
            if is_safe and is_all(zero, 0) and broadcasts_to(b, zero.shape, x.shape):
                return None if is_spelled_norm(x) else x
        return None

    return drop


def _signed_zeros(graph: Graph) -> set[Value]:
    """The floats in which the sign of a zero may decide more than the sign of another zero."""
    nodes = list(graph.walk())
    signed = {y for node in nodes for body in node.op.subgraphs for y in body.outputs.values()}
    for node in reversed(nodes):
        signed.update(_shows_sign_of(node))
        if not signed.isdisjoint(node.outputs) and not _hides_sign(node):
            signed.update(node.inputs)
    return {value for value in signed if value.dtype in FLOATS}


def _shows_sign_of(node: Node) -> Sequence[Value]:
    match node.op:
        case ops.Div():
            return node.inputs[1:]
        case ops.Pow() if (power := node.inputs[1].constant) is not None and (power >= 0).all():
            return ()
        case ops.Pow() | ops.Atan2() | ops.Bitcast():
            return node.inputs
    is_opaque = node.op.subgraphs or not node.op.is_built_in()
    return node.inputs if is_opaque or any(y.dtype == STRING for y in node.outputs) else ()


def _hides_sign(node: Node) -> bool:
    if isinstance(node.op, ops.Add | ops.Sub):
        return any(x.constant is not None and x.constant.all() for x in node.inputs)
    return isinstance(node.op, (*_SUMS, *_EVEN_AT_ZERO)) or node.outputs[0].dtype not in FLOATS
