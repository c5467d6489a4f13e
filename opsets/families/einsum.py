"""Einsum. The IR's form has no ellipsis, no implicit result and no broadcasting."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from string import ascii_letters

from ir import Builder, Value
from ir.core.dims import Size
from ir.ops.einsum import Einsum
from ir.ops.rules import broadcast_shapes, require_shape
from opsets import Node, translates
from opsets.errors import InvalidModelError, UnsupportedError

_TERM = re.compile(r"[A-Za-z]*(\.\.\.[A-Za-z]*)?")


@translates("Einsum", 12, 28)
def einsum(b: Builder, node: Node) -> Value:
    operands = node.inputs
    terms, result = _spelled_out(*_parsed(node.text("equation")), operands)
    sizes: dict[str, Size] = {}
    for term, x in zip(terms, operands, strict=True):
        own = dict(zip(term, x.shape, strict=True))
        require_shape(b, x.shape, tuple(own[letter] for letter in term), f"term {term!r}")
        for letter, size in own.items():
            (sizes[letter],) = broadcast_shapes(b, (sizes.get(letter, 1),), (size,)) or ()
    fitted = [_fitted(b, term, x, sizes) for term, x in zip(terms, operands, strict=True)]
    return b.emit(Einsum(tuple(term for term, _ in fitted), result), *(x for _, x in fitted))


def _parsed(equation: str) -> tuple[list[str], str]:
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if not all(map(_TERM.fullmatch, [*terms, result])):
        raise InvalidModelError(f"the equation {equation!r} is not well formed")
    if not arrow:
        once = (c for c, count in Counter(left).items() if count == 1 and c in ascii_letters)
        result = "..." + "".join(sorted(once))
    return terms, result


def _spelled_out(
    terms: Sequence[str], result: str, operands: Sequence[Value]
) -> tuple[list[str], str]:
    """Put unused letters for each ellipsis. Those of different lengths line up at the end."""
    if len(terms) != len(operands):
        raise InvalidModelError(f"the equation has {len(terms)} terms for {len(operands)} inputs")
    hidden = [x.rank - len(t.replace(".", "")) for t, x in zip(terms, operands, strict=True)]
    for term, x, count in zip(terms, operands, hidden, strict=True):
        if count < 0 or (count and "..." not in term):
            raise InvalidModelError(f"term {term!r} does not fit {x.type}")
    taken = "".join([*terms, result])
    spare = "".join(letter for letter in ascii_letters if letter not in taken)[: max(hidden)]
    if len(spare) < max(hidden):
        raise UnsupportedError(f"the equation has more than {len(ascii_letters)} different axes")
    full = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, hidden, strict=True)]
    return full, result.replace("...", spare)


def _fitted(b: Builder, term: str, x: Value, sizes: Mapping[str, Size]) -> tuple[str, Value]:
    """Drop the axes that are sure to be repeated, and broadcast those that may be."""
    repeated = [i for i, letter in enumerate(term) if x.shape[i] == 1 and sizes[letter] != 1]
    kept = "".join(letter for axis, letter in enumerate(term) if axis not in repeated)
    return kept, b.broadcast(b.squeeze(x, *repeated), [sizes[letter] for letter in kept])
