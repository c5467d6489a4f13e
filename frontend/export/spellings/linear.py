"""Matrix products, attention and other linear algebra."""

from __future__ import annotations

import string

from frontend.export.inspecting import is_all
from frontend.export.spellings.common import joined, length, shape_of
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Op, Value, match, patterns
from ir.core.dtypes import FLOAT16, FLOAT32, FLOAT64
from ir.ops import Attention, Dft, Einsum, Matmul, Rotary


@spells(Matmul)
def matmul(w: Writer, op: Op, x: Value, y: Value) -> Value:
    if 0 in (*x.shape, *y.shape) and w.results[0].tensor.static_shape is not None:
        return w("Expand", w.constant(0, x.dtype), shape_of(w, w.results[0]))  # onnxruntime fails
    return w("MatMul", x, y)


_A, _B, _BIAS = patterns.Any(), patterns.Any(), patterns.Any()
_LEFT, _RIGHT = patterns.Transpose(_A) | _A, patterns.Transpose(_B) | _B
_PRODUCT = patterns.Matmul(_LEFT, _RIGHT)
_GEMM = patterns.Add(_PRODUCT, _BIAS)


def gemm(w: Writer) -> Value | None:
    """A sum as a Gemm, if it adds a bias to a product of matrices that nothing else reads."""
    type = w.results[0].type
    if len(type.shape or ()) != 2 or type.dtype not in (FLOAT16, FLOAT32, FLOAT64):
        return None
    found = match(
        w.node, _GEMM, where=lambda m: m[_PRODUCT].type == type and len(m[_PRODUCT].users) <= 1
    )
    if not found:
        return None
    a, b = (int(found[whole] is not found[x]) or None for whole, x in ((_LEFT, _A), (_RIGHT, _B)))
    return w("Gemm", found[_A], found[_B], found[_BIAS], transA=a, transB=b)


@spells(Einsum)
def einsum(w: Writer, op: Einsum, *operands: Value) -> Value:
    used = dict.fromkeys("".join(op.terms))
    need(len(used) <= len(string.ascii_lowercase) and all(op.terms))
    letters = str.maketrans(dict(zip(used, string.ascii_lowercase, strict=False)))
    return w("Einsum", *operands, equation=f"{','.join(op.terms)}->{op.result}".translate(letters))


@spells(Dft)
def dft(w: Writer, op: Dft, x: Value, count: Value) -> Value:
    need(not (op.inverse and op.onesided) and x.rank > 2)
    return w("DFT", x, count, axis=op.axis, inverse=int(op.inverse), onesided=int(op.onesided))


@spells(Attention)
def attention(
    w: Writer, op: Attention, query: Value, key: Value, value: Value, bias: Value
) -> Value:
    need(op.scale > 0 and (op.softcap is None or op.softcap > 0))
    mask: Value | None = None if is_all(bias, 0) else bias
    if mask and bias.shape[-2:] != (query.shape[2], key.shape[2]):
        # A short last axis would be padded, not broadcast.
        mask = w("Expand", bias, joined(w, [length(w, query, 2), length(w, key, 2)]))
    softcap = op.softcap and float(op.softcap)
    return w("Attention", query, key, value, mask, scale=float(op.scale), softcap=softcap)


@spells(Rotary)
def rotary(w: Writer, op: Rotary, x: Value, cos: Value, sin: Value) -> Value:
    pairs, size = cos.shape[2], x.shape[3]
    need(isinstance(pairs, int) and pairs > 0 and isinstance(size, int) and size % 2 == 0)
    tables: list[Value] = [cos, sin]
    if cos.shape[:2] != (x.shape[0], x.shape[2]):
        shape = joined(w, [length(w, x, 0), length(w, x, 2), 1])
        tables = [w("Expand", table, shape) for table in tables]
    width = None if 2 * pairs == size else 2 * pairs
    return w(
        "RotaryEmbedding", x, *tables, interleaved=int(op.interleaved), rotary_embedding_dim=width
    )
