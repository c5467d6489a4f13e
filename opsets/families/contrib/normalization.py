"""Layer normalization of a sum: of a residual connection, or of BERT's embeddings."""

from __future__ import annotations

from collections.abc import Sequence

from ir import Builder, Value
from ir.core import dims
from ir.core.combiner import SUM
from ir.core.dtypes import FLOAT32, INT32
from ir.ops.normalization import Normalize, RmsNorm, mean_square, moments
from ir.ops.quantization import BYTES
from ir.ops.rules import require_broadcast, require_rank, require_shape
from opsets import Node
from opsets.errors import InvalidModelError
from opsets.families.contrib.reading import REALS, contrib, optional_typed, typed, with_bias
from opsets.families.normalization import inverse_deviation, normalized
from opsets.families.quantization import dequantize

_EPSILON = 1e-12


@contrib("SkipLayerNormalization")
def skip_layer_normalization(b: Builder, node: Node) -> list[Value]:
    x = typed(node, 0, REALS)
    total, epsilon = _skip_sum(b, node, x, bias=4), node.number("epsilon", _EPSILON)
    gamma, beta = typed(node, 2, [x.dtype]), optional_typed(node, 3, [x.dtype])
    y = _layer_norm(b, total, gamma, beta, epsilon)
    mean, variance = moments(b, total, [-1])
    return [y, mean, inverse_deviation(b, variance, epsilon), b.cast(total, x.dtype)]


@contrib("SkipSimplifiedLayerNormalization")
def skip_simplified_layer_normalization(b: Builder, node: Node) -> list[Value]:
    """Nothing is centred, so the mean that it reports is 0."""
    x = typed(node, 0, REALS)
    total, epsilon = _skip_sum(b, node, x, bias=3), node.number("epsilon", _EPSILON)
    gamma = typed(node, 2, [x.dtype])
    require_shape(b, gamma.shape, x.shape[-1:], "gamma")
    y = normalized(b, RmsNorm(x.rank - 1, epsilon), total, gamma, like=x)
    inverse = inverse_deviation(b, mean_square(b, total, [-1]), epsilon)
    return [y, b.full(inverse.shape, 0, FLOAT32), inverse, b.cast(total, x.dtype)]


def _skip_sum(b: Builder, node: Node, x: Value, bias: int) -> Value:
    skip = typed(node, 1, [x.dtype])
    require_rank(x, "the input", 2, 3)
    require_broadcast(b, skip.shape, x.shape, "the skip")
    total = b.reshape(b.add(b.widen(x), b.widen(skip)), x.shape)
    return with_bias(b, total, optional_typed(node, bias, [x.dtype]))


def _layer_norm(b: Builder, x: Value, gamma: Value, beta: Value | None, epsilon: float) -> Value:
    beta = b.full(gamma.shape, 0, gamma.dtype) if beta is None else beta
    for vector, what in ((gamma, "gamma"), (beta, "beta")):
        require_shape(b, vector.shape, x.shape[-1:], what)
    return normalized(b, Normalize(x.rank - 1, epsilon), x, gamma, beta, like=gamma)


@contrib("EmbedLayerNormalization")
def embed_layer_normalization(b: Builder, node: Node) -> list[Value]:
    node.ignore("mask_index_type")  # it only guides onnxruntime's shape inference
    dtype = typed(node, 2, REALS).dtype
    ids = _token_ids(b, node, optional_typed(node, 8, [INT32]))
    rows = [b.widen(_rows(b, typed(node, 2 + i, [dtype]), at)) for i, at in enumerate(ids)]
    gamma, beta = (typed(node, position, [dtype]) for position in (5, 6))
    return _embedded(b, node, rows, gamma, beta)


@contrib("QEmbedLayerNormalization")
def quantized_embed_layer_normalization(b: Builder, node: Node) -> list[Value]:
    """Each of the five weights has a scale six inputs later, and a zero point five after that."""

    def weight(position: int, ids: Value | None = None) -> Value:
        values = typed(node, position, BYTES)
        values = values if ids is None else _rows(b, values, ids)
        return dequantize(
            b, values, typed(node, position + 6, [FLOAT32]), node.input(position + 11)
        )

    rows = [weight(2 + i, ids) for i, ids in enumerate(_token_ids(b, node, None))]
    return _embedded(b, node, rows, weight(5), weight(6))


def _token_ids(b: Builder, node: Node, positions: Value | None) -> list[Value]:
    """The ids of the words, of their positions and, if there are any, of their segments."""
    words, segments = typed(node, 0, [INT32]), optional_typed(node, 1, [INT32])
    require_rank(words, "input_ids", 2, 2)
    if positions is None:
        positions = b.iota(words.shape[1])
    require_broadcast(b, positions.shape, words.shape, "position_ids")
    if node.optional(4) is None:
        if segments is not None:
            raise InvalidModelError("segment_ids need a segment_embedding")
        return [words, positions]
    if segments is None:
        return [words, positions, b.full([1], 0, INT32)]
    require_shape(b, segments.shape, words.shape, "segment_ids")
    return [words, positions, segments]


def _rows(b: Builder, table: Value, ids: Value) -> Value:
    require_rank(table, "an embedding", 2, 2)
    b.check(b.ge(ids, 0), "an id cannot be negative")
    return b.take(table, ids, 0)


def _embedded(
    b: Builder, node: Node, rows: Sequence[Value], gamma: Value, beta: Value
) -> list[Value]:
    """The normalized sum, the number of tokens that the mask keeps, and the sum itself."""
    total, shape = rows[0], rows[0].shape
    for addend in rows[1:]:
        b.require(dims.equal(addend.shape[-1], shape[2]), "the embeddings must have one width")
        total = b.reshape(b.add(total, addend), shape)
    if (mask := optional_typed(node, 7, [INT32])) is None:
        lengths = b.full(shape[:1], 0, INT32)
    else:
        require_shape(b, mask.shape, shape[:2], "the mask")
        lengths = b.reduce(SUM, b.cast(b.eq(mask, 1), INT32), [1])
    y = _layer_norm(b, total, gamma, beta, node.number("epsilon", _EPSILON))
    return [y, lengths, b.cast(total, y.dtype)]
