"""Size formulas as int64 arithmetic. Each is written once, or read from a tensor that has it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import cast

from frontend.export.spellings.common import as_vector, joined, length
from frontend.export.writer import Writer
from ir import Node, Value
from ir.core import dims
from ir.core.dims import Atom, Kind, Size
from ir.core.dims.polynomial import atoms_of, from_atom, terms_of
from ir.core.dtypes import BOOL, INT64
from ir.ops import Input, Sizes


class Formulas:
    """Evaluates formulas in the variables of one ``sizes`` node."""

    def __init__(self, w: Writer, node: Node) -> None:
        self._w = w
        self._sources = {
            source.variable: (node.inputs[source.operand], source.index)
            for source in cast(Sizes, node.op).sources
        }

    def vector(self, sizes: Sequence[Size]) -> Value:
        """Sizes that start with the whole shape of a tensor start with its Shape."""
        w, sizes = self._w, tuple(sizes)
        parts: list[Value] = []
        opened = [place for place, size in enumerate(sizes) if not isinstance(size, int)]
        for end in range(len(sizes), opened[0], -1) if opened else ():
            if whole := w.sizes.shapes.get(sizes[:end]):
                if any(sizes[place] not in w.sizes.written for place in opened if place < end):
                    parts, sizes = [w("Shape", whole, to=INT64)], sizes[end:]
                break
        return joined(w, [*parts, *map(self.size, sizes)])

    def scalar(self, size: Size) -> Value:
        w = self._w
        if found := self._axis_with(size):
            return w("Gather", w("Shape", found[0], to=INT64), found[1])
        return w("Squeeze", self.size(size))

    def size(self, size: Size) -> Value:
        """As a vector of one element."""
        w = self._w
        if size not in w.sizes.written:
            if found := self._axis_with(size):
                w.sizes.written[size] = length(w, *found)
            elif atom := dims.as_atom(size):
                w.sizes.written[size] = self._atom(atom)
            else:
                w.sizes.written[size] = self._polynomial(size)
        return w.sizes.written[size]

    def _axis_with(self, size: Size) -> tuple[Value, int] | None:
        """Where to read a size. Sums and products of the inputs' sizes are as short to compute."""
        atom = dims.as_atom(size)
        source = self._sources.get(atom) if atom and atom.kind is Kind.SYMBOL else None
        if source and isinstance(source[0].producer.op, Input):
            return source
        if not source and all(atom.kind is Kind.SYMBOL for atom in atoms_of(size)):
            return None
        return self._w.sizes.axes.get(size, source)

    def _polynomial(self, size: Size) -> Value:
        w, total = self._w, None
        for monomial, coefficient in sorted(terms_of(size), key=lambda term: term[1] < 0):
            subtracts = total is not None and coefficient < 0
            number = ((-coefficient if subtracts else coefficient) + 2**63) % 2**64 - 2**63
            factors = [self.size(from_atom(atom)) for atom in monomial]
            if number != 1 or not factors:
                factors.append(w.constant([number], INT64))
            term = reduce(partial(w, "Mul"), factors)
            total = term if total is None else w("Sub" if subtracts else "Add", total, term)
        return total or w.constant([0], INT64)

    def _atom(self, atom: Atom) -> Value:
        w = self._w
        if atom in self._sources:
            return self._element(*self._sources[atom])
        if atom.kind is Kind.FLOORDIV:
            return self._floor_div(*atom.args)
        args = list(map(self.size, atom.args))
        match atom.kind:
            case Kind.MIN | Kind.MAX:
                return w(atom.kind.name.title(), *args)
            case Kind.BROADCAST:
                return reduce(lambda a, b: w("Where", w("Equal", a, 1, to=BOOL), b, a), args)
            case Kind.IF_EQUAL:
                return w("Where", w("Equal", *args[:2], to=BOOL), *args[2:])
        return w("Where", w("Greater", *args[:2], to=BOOL), args[3], args[2])

    def _element(self, x: Value, index: int) -> Value:
        w, op = self._w, x.producer.op
        if isinstance(op, Sizes) and x.dtype == INT64 and all(s.is_axis for s in op.sources):
            return Formulas(w, x.producer).size(op.formulas[index])
        flat = w.cast(as_vector(w, x), INT64)
        return flat if x.tensor.static_size == 1 else w("Gather", flat, [index])

    def _floor_div(self, top: Size, bottom: Size) -> Value:
        """Div rounds towards zero, and fails on a divisor of 0, for which a formula gives 0."""
        w, dividend, divisor = self._w, self.size(top), self.size(bottom)
        if isinstance(bottom, int) and bottom >= 2**63:  # as an int64 it would wrap, perhaps to 0
            return w("Neg", w.cast(w("Less", dividend, 0, to=BOOL), INT64))
        if not w.sizes.at_least(bottom, 1):
            by_zero = w("Equal", divisor, 0, to=BOOL)
            dividend, divisor = w("Where", by_zero, 0, dividend), w("Where", by_zero, 1, divisor)
        if not (w.sizes.at_least(top, 0) and w.sizes.at_least(bottom, 0)):
            dividend = w("Sub", dividend, w("Mod", dividend, divisor))
        return w("Div", dividend, divisor)
