"""Matrix products, attention and other linear algebra."""

from __future__ import annotations

import string

from frontend.export.draft import Wire
from frontend.export.spellings.common import is_all, joined, length, made_by, shape_of
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Op, Value
from ir.core.dtypes import FLOAT16, FLOAT32, FLOAT64
from ir.ops.attention import Attention, Rotary
from ir.ops.determinant import Det
from ir.ops.einsum import Einsum
from ir.ops.fourier import Dft
from ir.ops.layout import Transpose
from ir.ops.matmul import Matmul


@spells(Matmul)
def matmul(w: Writer, op: Op, x: Value, y: Value) -> Wire:
    if 0 in (*x.shape, *y.shape) and w.results[0].tensor.static_shape is not None:
        return w("Expand", w.constant(0, x.dtype), shape_of(w, w.results[0]))  # onnxruntime fails
    return w("MatMul", x, y)


def gemm(w: Writer, product: Value, bias: Value) -> Wire | None:
    """A sum as a Gemm, if it adds a bias to a product of matrices that nothing else reads."""
    factors = made_by(product, Matmul)
    if not factors or product.rank != 2 or product.type != w.results[0].type:
        return None
    if product.dtype not in (FLOAT16, FLOAT32, FLOAT64) or len(w.users(product)) > 1:
        return None
    (x, x_flag), (y, y_flag) = (
        (source[0], 1) if (source := made_by(factor, Transpose)) else (factor, None)
        for factor in factors
    )
    return w("Gemm", x, y, bias, transA=x_flag, transB=y_flag)


@spells(Einsum)
def einsum(w: Writer, op: Einsum, *operands: Value) -> Wire:
    used = dict.fromkeys("".join(op.terms))
    need(len(used) <= len(string.ascii_lowercase) and all(op.terms))
    letters = str.maketrans(dict(zip(used, string.ascii_lowercase, strict=False)))
    return w("Einsum", *operands, equation=f"{','.join(op.terms)}->{op.result}".translate(letters))


@spells(Det)
def det(w: Writer, op: Op, x: Value) -> Wire:
    return w("Det", x)


@spells(Dft)
def dft(w: Writer, op: Dft, x: Value, count: Value) -> Wire:
    need(not (op.inverse and op.onesided) and x.rank > 2)
    flags = {"inverse": int(op.inverse), "onesided": int(op.onesided)}
    if w.opset >= 20:
        return w.several("DFT", [x, count, op.axis], [None], **flags)[0]
    return w.several("DFT", [x, count], [None], axis=op.axis, **flags)[0]


@spells(Attention)
def attention(
    w: Writer, op: Attention, query: Value, key: Value, value: Value, bias: Value
) -> Wire:
    need(0 not in (*query.shape, *value.shape))
    need(op.scale > 0 and (op.softcap is None or op.softcap > 0))
    mask: Value | Wire | None = None if is_all(bias, 0) else bias
    if mask and bias.shape[-2:] != (query.shape[2], key.shape[2]):
        # A short last axis would be padded, not broadcast.
        mask = w("Expand", bias, joined(w, [length(w, query, 2), length(w, key, 2)]))
    softcap = op.softcap and float(op.softcap)
    return w("Attention", query, key, value, mask, scale=float(op.scale), softcap=softcap)


@spells(Rotary)
def rotary(w: Writer, op: Rotary, x: Value, cos: Value, sin: Value) -> Wire:
    pairs, size = cos.shape[2], x.shape[3]
    need(isinstance(pairs, int) and pairs > 0 and isinstance(size, int) and size % 2 == 0)
    tables: list[Value | Wire] = [cos, sin]
    if cos.shape[:2] != (x.shape[0], x.shape[2]):
        shape = joined(w, [length(w, x, 0), length(w, x, 2), 1])
        tables = [w("Expand", table, shape) for table in tables]
    width = None if 2 * pairs == size else 2 * pairs
    return w(
        "RotaryEmbedding", x, *tables, interleaved=int(op.interleaved), rotary_embedding_dim=width
    )
