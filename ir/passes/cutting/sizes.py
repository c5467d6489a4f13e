"""Saying a graph's sizes in terms of the sizes at a cut.

If the cut has ``s = (H + 1) // 2``, then ``(H + 3) // 4`` is ``(s + 1) // 2``, without ``H``.
Each such formula is guessed by solving for the lost symbols, and then proved.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set

from ir.core import dims
from ir.core.dims import Atom, Dim, Facts, Kind, Size
from ir.core.dims.polynomial import from_atom, from_terms, terms_of
from ir.core.graph import Value
from ir.core.types import VARYING, TensorType, Type, map_sizes


class SizesAtCut:
    def __init__(self, inputs: Mapping[str, Value], facts: Facts) -> None:
        self._facts = facts
        self.plain: set[Atom] = set()
        """The symbols that an input has as they are."""
        self.symbols: dict[Size, Dim] = {}
        """A new symbol for each formula that an input has."""
        for name, value in inputs.items():
            for axis, size in enumerate(value.type.shape or ()):
                if (atom := dims.as_atom(size)) and not atom.args:
                    self.plain.add(atom)
                elif isinstance(size, Dim):
                    self.symbols.setdefault(size, dims.symbol(f"{name}[{axis}]"))

    def type_of(self, value: Value) -> Type:
        if not isinstance(value.type, TensorType):
            return map_sizes(value.type, lambda size: size if isinstance(size, int) else VARYING)
        shape = value.type.shape
        return TensorType(value.dtype, shape and [self.symbols.get(size, size) for size in shape])

    def restate(self, size: Size, known: Set[Atom] = frozenset()) -> Size | None:
        """The size in the cut's symbols and the ``known`` ones, if they decide it."""
        known = self.plain | known
        if dims.variables_of(size) <= known:
            return size
        meanings = {atom: f for f, symbol in self.symbols.items() for atom in symbol.variables}
        for solution in self._guesses(known):
            guess = dims.substitute(size, solution)
            meant = dims.substitute(guess, meanings)
            is_said = dims.variables_of(guess) <= known | meanings.keys()
            if is_said and self._facts.decide(dims.equal(meant, size)):
                return guess
        return None

    def _guesses(self, known: Set[Atom]) -> Iterator[dict[Atom, Size]]:
        formulas = sorted(self.symbols, key=lambda f: (len(dims.variables_of(f)), str(f)))
        yield self._solved(formulas, known)
        for formula in formulas:
            yield self._solved([formula, *formulas], known)
            yield self._solved([formula], frozenset())

    def _solved(self, formulas: list[Size], known: Set[Atom]) -> dict[Atom, Size]:
        """Of several lost symbols in one formula, all but one are given a factor of 1."""
        solution: dict[Atom, Size] = {}
        for formula in formulas:
            if lost := sorted(dims.variables_of(formula) - known - solution.keys(), key=str):
                *others, last = lost
                solution |= {other: _unit(formula, other) for other in others}
                found = _inverse(dims.substitute(formula, solution), last, self.symbols[formula])
                solution |= {} if found is None else {last: found}
        return solution


def _unit(formula: Size, variable: Atom) -> Size:
    """A value at which the variable's factor in the formula is 1."""
    factors = (atom for atoms, _ in terms_of(formula) for atom in atoms)
    factor = next(atom for atom in factors if variable in atom.variables)
    found = _inverse(from_atom(factor), variable, 1)
    return found if isinstance(found, int) else 1


def _inverse(formula: Size, variable: Atom, result: Size) -> Size | None:
    """A value of the variable for which the formula is likely to give the result."""
    terms = terms_of(formula)
    atoms = {atom for atoms, _ in terms for atom in atoms if variable in atom.variables}
    if len(atoms) != 1:
        return None
    (atom,) = atoms
    slope = from_terms((tuple(a for a in own if a != atom), n) for own, n in terms if atom in own)
    inner = (result - (formula - slope * from_atom(atom))) // slope
    if not atom.args:
        return inner
    if atom.kind is Kind.FLOORDIV:
        return _inverse(atom.args[0], variable, inner * atom.args[1])
    argument = next(x for x in reversed(atom.args) if variable in dims.variables_of(x))
    return _inverse(argument, variable, inner)
