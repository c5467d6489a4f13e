"""Einstein summation."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from attrs import frozen

from ir.core import dims
from ir.core.combiner import SUM
from ir.core.dims import Size
from ir.core.dtypes import NUMBERS
from ir.core.emitter import Emitter
from ir.core.errors import TypingError
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched
from ir.ops.rules import common_dtype, inserted, require_shape


class _Term(NamedTuple):
    """A tensor with a letter for each axis."""

    letters: str
    value: Value

    def sizes(self, letters: Iterable[str]) -> list[Size]:
        return [self.value.shape[self.letters.index(letter)] for letter in letters]


@frozen
class Einsum(Composite):
    """Multiply the operands, and sum over the letters that ``result`` does not have.

    ``terms`` gives each operand a letter for each of its axes. A letter has one size everywhere,
    and one that is repeated in a term takes a diagonal.
    """

    # It has no kernel: the decomposition reaches BLAS, which np.einsum does only at times.

    widens = True

    terms: tuple[str, ...]
    result: str

    def infer(self, b: Emitter, *operands: Value) -> Type:
        sizes = self._sizes(operands)
        for letters, x in zip(self.terms, operands, strict=True):
            require_shape(b, x.shape, tuple(map(sizes.__getitem__, letters)), f"term {letters!r}")
        if len(set(self.result) & sizes.keys()) != len(self.result):
            raise TypingError(f"the result {self.result!r} must have distinct letters of its terms")
        return TensorType(common_dtype(*operands, among=NUMBERS), [sizes[c] for c in self.result])

    def decompose(self, b: Emitter, *operands: Value) -> Value:
        done, *waiting = (_diagonal(b, _Term(*t)) for t in zip(self.terms, operands, strict=True))
        while waiting:
            # Taking the most closely joined term next avoids large outer products.
            waiting.sort(key=lambda term: -len(set(term.letters) & set(done.letters)))
            term = waiting.pop(0)
            done = _contract(b, done, term, set(self.result).union(*(t.letters for t in waiting)))
        return _arranged(b, _summed(b, done, self.result), self.result)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return len(operands) * dims.product(self._sizes(operands).values())

    def _sizes(self, operands: Sequence[Value]) -> dict[str, Size]:
        if list(map(len, self.terms)) != [x.rank for x in operands]:
            raise TypingError(f"the terms {list(self.terms)} must have a letter for each axis")
        sizes = (size for x in operands for size in x.shape)
        return dict(zip("".join(self.terms), sizes, strict=True))

    def batch(self, b: Emitter, *operands: Batched) -> Batched:
        used = "".join(self.terms)
        new = next(c for c in map(chr, itertools.count(ord("a"))) if c not in used and c.isalpha())
        operands = tuple(x if x.shared else x.apart(b) for x in operands)
        terms = tuple(
            term if x.shared else "".join(inserted(term, x.position, new))
            for term, x in zip(self.terms, operands, strict=True)
        )
        result = b.emit(Einsum(terms, new + self.result), *(x.value for x in operands))
        return Batched(result, operands[0].count, 0)


def _diagonal(b: Emitter, term: _Term) -> _Term:
    distinct = "".join(dict.fromkeys(term.letters))
    if distinct == term.letters:
        return term
    indices = [
        b.positions(size, distinct.index(letter), len(distinct))
        for letter, size in zip(term.letters, term.sizes(term.letters), strict=True)
    ]
    return _Term(distinct, b.gather(term.value, *indices))


def _summed(b: Emitter, term: _Term, kept: Collection[str]) -> _Term:
    axes = [axis for axis, letter in enumerate(term.letters) if letter not in kept]
    return _Term(_among(term.letters, kept), b.reduce(SUM, term.value, axes))


def _arranged(b: Emitter, term: _Term, letters: str) -> Value:
    return b.transpose(term.value, map(term.letters.index, letters))


def _contract(b: Emitter, x: _Term, y: _Term, kept: set[str]) -> _Term:
    """The product of two terms, summed over the letters that are not kept, as one matmul."""
    x, y = _summed(b, x, kept.union(y.letters)), _summed(b, y, kept.union(x.letters))
    shared = set(x.letters) & set(y.letters)
    stack, inner = _among(x.letters, shared & kept), _among(x.letters, shared - kept)
    rows, columns = (_among(term.letters, kept - shared) for term in (x, y))
    product = b.matmul(_matrices(b, x, stack, rows, inner), _matrices(b, y, stack, inner, columns))
    shape = x.sizes(stack + rows) + y.sizes(columns)
    return _Term(stack + rows + columns, b.reshape(product, shape))


def _matrices(b: Emitter, term: _Term, stack: str, rows: str, columns: str) -> Value:
    shape = [*term.sizes(stack), *(dims.product(term.sizes(side)) for side in (rows, columns))]
    return b.reshape(_arranged(b, term, stack + rows + columns), shape)


def _among(letters: str, chosen: Collection[str]) -> str:
    return "".join(letter for letter in letters if letter in chosen)
