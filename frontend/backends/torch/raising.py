"""Raising a graph to PyTorch's own layers, two of which the IR has no op for."""

from __future__ import annotations

import ir
from frontend.backends.torch.tensors import FLOATS, HELD_AS
from ir import patterns

_X, _MATRIX, _BIAS = patterns.Any(), patterns.Any(), patterns.Any()
_PRODUCT = patterns.op(ir.ops.Matmul, _X, _MATRIX)
_BIASED = patterns.op(ir.ops.Add, _PRODUCT, _BIAS)


class TorchLinear(ir.Op):
    """``x @ matrix + bias``."""

    widens = True

    def infer(self, b: ir.Builder, x: ir.Value, matrix: ir.Value, bias: ir.Value) -> ir.Type:
        return ir.ops.Matmul().infer(b, x, matrix)


class TorchTailGelu(ir.Op):
    """``gelu`` with all its digits where ``x`` is negative, which ``1 + erf`` cancels."""

    widens = True

    def infer(self, b: ir.Builder, x: ir.Value) -> ir.Type:
        return x.type


def raised(graph: ir.Graph, target: ir.Target) -> ir.Graph:
    """A GELU that the model spells out cancels as PyTorch's own does, and so may become that."""
    return ir.rewrite(ir.recognize(ir.rewrite(graph, _tail_gelu), target), _linear)


@ir.rule(ir.ops.Gelu)
def _tail_gelu(b: ir.Builder, node: ir.Node) -> ir.Value | None:
    is_exact = node.op == ir.ops.Gelu(approximate=False)
    return b.emit(TorchTailGelu(), *node.inputs) if is_exact else None


@ir.rule(ir.ops.Add)
def _linear(b: ir.Builder, node: ir.Node) -> ir.Value | None:
    if not (found := ir.match(node, _BIASED, exclusive=True, where=_is_layer)):
        return None
    return b.emit(TorchLinear(), found[_X], found[_MATRIX], found[_BIAS])


def _is_layer(found: patterns.Match) -> bool:
    matrix, bias = found[_MATRIX], found[_BIAS].type.shape
    return HELD_AS.get(matrix.dtype) in FLOATS and matrix.rank == 2 and bias == matrix.shape[1:]
