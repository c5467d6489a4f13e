"""TfIdfVectorizer."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ir import Builder, Value
from ir.core import dims
from ir.core.combiner import SUM
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, INT64, STRING, Array
from ir.ops.lookup import Lookup
from opsets import Node, translates
from opsets.errors import InvalidModelError
from opsets.families.ml.tables import (
    as_rows,
    floats,
    integers,
    one_table,
    pick,
    positions_in,
    require_length,
)


@translates("TfIdfVectorizer", 9)
def tf_idf_vectorizer(b: Builder, node: Node) -> Value:
    """Each n-gram that is found adds its weight to its column or, for IDF, sets the column."""
    (x,) = node.inputs
    pool = one_table(node, "pool_int64s", "pool_strings")
    vocabulary, pool_tokens = np.unique(pool, return_inverse=True)
    groups = list(_groups(node, pool_tokens))
    columns, weights = _columns_and_weights(node, sum(map(len, groups)))
    combiner = node.choice("mode", {"TF": SUM, "TFIDF": SUM, "IDF": None})
    lengths, skips = _lengths(node), node.integer("max_skip_count")
    if skips < 0:
        raise InvalidModelError(f"attribute 'max_skip_count' is {skips}, and must not be negative")
    tokens = positions_in(b, vocabulary, as_rows(b, x if x.dtype == STRING else b.cast(x, INT64)))
    rows, width = tokens.shape[0], int(columns.max()) + 1
    scores = b.full([rows, width + 1], 0, FLOAT32)  # the last column takes what is not in the pool
    start = 0
    for length, grams in enumerate(groups, 1):
        own, start = slice(start, start + len(grams)), start + len(grams)
        if length in lengths and len(grams):
            strides = 1 if length == 1 else dims.minimum(skips + 1, tokens.shape[1])
            found = _find(b, tokens, grams, vocabulary.size, strides)
            cells = [b.positions(rows, 0, 3), pick(b, b.constant(columns[own]), width, found)]
            scores = b.scatter(scores, cells, pick(b, b.constant(weights[own]), 0, found), combiner)
    scores = b.slice(scores, 1, 0, width)
    return b.squeeze(scores, 0) if x.rank == 1 else scores


def _lengths(node: Node) -> range:
    shortest, longest = node.integer("min_gram_length"), node.integer("max_gram_length")
    if not 1 <= shortest <= longest:
        raise InvalidModelError(f"the n-gram lengths run from {shortest} to {longest}")
    return range(shortest, longest + 1)


def _groups(node: Node, pool: Array) -> Iterator[Array]:
    """For n = 1, 2, ..., the pool's n-grams as the rows of a matrix."""
    starts = node.integers("ngram_counts")
    for length, (start, end) in enumerate(zip(starts, [*starts[1:], pool.size], strict=False), 1):
        if not 0 <= start <= end <= pool.size or (end - start) % length:
            raise InvalidModelError(f"'ngram_counts' does not cut the pool into {length}-grams")
        yield pool[start:end].reshape(-1, length)


def _columns_and_weights(node: Node, count: int) -> tuple[Array, Array]:
    columns = require_length(integers(node, "ngram_indexes"), "ngram_indexes", count)
    if count == 0 or columns.min() < 0:
        raise InvalidModelError("attribute 'ngram_indexes' must not be empty or negative")
    weights = require_length(floats(node, "weights"), "weights", 0, count)
    weighted = weights.size and node.text("mode") != "TF"
    return columns, weights if weighted else np.ones(count, FLOAT32)


def _find(b: Builder, tokens: Value, grams: Array, vocabulary: int, strides: Size) -> Value:
    """``[rows, strides, starts]``: which of ``grams`` begins there, or -1.

    A prefix is known by the last gram that has it, so its code stays small however long it grows.
    """
    length = tokens.shape[1]
    padded = b.pad(tokens, [0, 0], [0, 1], -1)
    stride = b.add(b.positions(strides, 0, 2), 1)
    found, prefixes = b.scalar(0), np.zeros(len(grams), INT64)
    for offset, column in enumerate(grams.T):
        token = b.take(padded, b.min(b.add(b.iota(length), b.mul(stride, offset)), length), 1)
        # An unknown token or prefix, being -1, gives a code that no gram has.
        codes = prefixes * (vocabulary + 1) + column
        found = positions_in(b, codes, b.add(b.mul(found, vocabulary + 1), token))
        prefixes = Lookup().evaluate(codes, codes)
    return found
