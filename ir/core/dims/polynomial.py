"""Symbolic sizes: integer polynomials over atoms, kept in a normal form."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from functools import cached_property, lru_cache, reduce
from typing import Any, ClassVar, NoReturn, TypeAlias, TypeVar, cast

import numpy as np
from attrs import field, frozen

from ir.core.dims.comparisons import Difference, Ordering
from ir.core.errors import OversizedError

_HEAVIEST_TERM = 64
_MOST_REPEATS = 8
_MOST_BITS = 64
_LARGEST_PRODUCT = 2**14  # terms, where one sum multiplies another
FEW_TERMS = 16
"""A longer sum is not searched for identities."""

_F = TypeVar("_F", bound=Callable[..., Any])


def remembered(function: _F) -> _F:
    """For a pure function of sizes: the layers of a model repeat the same few formulas."""
    return cast(_F, lru_cache(maxsize=8192, typed=True)(function))


class Kind(Enum):
    """What an atom stands for."""

    __hash__ = object.__hash__  # Enum's own is written in Python

    SYMBOL = "symbol"  # the size of an axis: 0 or more
    ELEMENT = "element"  # an integer read from a tensor at run time: any sign, never in a shape
    FLOORDIV = "floordiv"
    MIN = "min"
    MAX = "max"
    BROADCAST = "broadcast"
    IF_EQUAL = "if_equal"  # arguments: left, right, then, otherwise
    IF_AT_MOST = "if_at_most"


Compute: TypeAlias = Callable[..., int]

FUNCTIONS: dict[Kind, Compute] = {
    # Dividing by 0 gives 0, so that a formula has a value even where its result goes unused.
    Kind.FLOORDIV: lambda a, b: a // b if b else 0,
    Kind.MIN: min,
    Kind.MAX: max,
    Kind.BROADCAST: lambda *sizes: next((size for size in sizes if size != 1), 1),
    Kind.IF_EQUAL: lambda a, b, then, otherwise: then if a == b else otherwise,
    Kind.IF_AT_MOST: lambda a, b, then, otherwise: then if a <= b else otherwise,
}


@frozen(cache_hash=True, repr=False)
class Atom:
    """A factor that polynomial arithmetic cannot open: a named variable, or a function of sizes."""

    kind: Kind
    args: tuple[Size, ...] = ()
    name: str = ""
    key: str = field(init=False, eq=False)
    inner_terms: int = field(init=False, eq=False)
    _inner: frozenset[Atom] = field(init=False, eq=False)

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "key", _key_of(self))
        object.__setattr__(self, "inner_terms", sum(map(term_count, self.args)))
        object.__setattr__(self, "_inner", variables_in(self.args))

    @property
    def variables(self) -> frozenset[Atom]:
        return self._inner if self.args else frozenset([self])

    def __reduce__(self) -> tuple[type[Atom], tuple[Kind, tuple[Size, ...], str]]:
        return Atom, (self.kind, self.args, self.name)

    def __repr__(self) -> str:
        return repr(from_atom(self))

    def evaluate(self, sizes: Mapping[str, int], compute: Compute | None = None) -> int:
        if not self.args:
            size = sizes[self.name]
            return size if compute and not isinstance(size, np.integer) else int(size)
        args = [evaluate(arg, sizes, compute) for arg in self.args]
        if compute and not all(isinstance(arg, int) for arg in args):
            return compute(self.kind.value, *args)
        return FUNCTIONS[self.kind](*args)


Monomial: TypeAlias = tuple[Atom, ...]
Term: TypeAlias = tuple[Monomial, int]


@frozen(eq=False, unsafe_hash=True, cache_hash=True, repr=False)
class Dim:
    """A size that is a formula of symbols. A constant is always a plain ``int`` instead.

    ``==`` asks whether two formulas are the same. Whether two *sizes* are equal may depend on
    the run, so that question goes to ``Facts.decide``, and a dim has no order or truth value.
    ``Builder.require`` takes any comparison as a demand on the sizes.
    """

    terms: tuple[Term, ...]

    spell: ClassVar[Callable[[Size], str]]
    """Set by the package, since spelling is written with this module's arithmetic."""

    @cached_property
    def variables(self) -> frozenset[Atom]:
        return frozenset[Atom]().union(*(atom.variables for atom in atoms_of(self)))

    @cached_property
    def reads_data(self) -> bool:
        return any(variable.kind is Kind.ELEMENT for variable in self.variables)

    @property
    def symbols(self) -> frozenset[str]:
        """The names on which the size depends."""
        return frozenset(variable.name for variable in variables_of(self))

    def evaluate(self, sizes: Mapping[str, int], compute: Compute | None = None) -> int:
        """The size, given a number for each of its symbols.

        With ``compute``, which is as an ``ir.Tracer``'s, they may be a backend's symbolic sizes.
        """
        total = 0
        for monomial, term in self.terms:
            for atom in monomial:
                term = term * atom.evaluate(sizes, compute)
            total = total + term
        return total

    def __eq__(self, other: object) -> Any:
        if type(other) is Dim:
            if self is other or self.terms == other.terms:
                return True
        elif type(other) is not int and not isinstance(other, np.integer):
            return NotImplemented
        answer = Difference()
        answer.sides = self, other
        return answer

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        if type(equal) is not Difference:
            return equal if equal is NotImplemented else False
        answer = Difference(True)
        answer.sides = equal.sides
        return answer

    def __le__(self, other: Size) -> Ordering:
        return Ordering(self, other)

    def __lt__(self, other: Size) -> Ordering:
        return Ordering(self, other - 1)

    def __ge__(self, other: Size) -> Ordering:
        return Ordering(other, self)

    def __gt__(self, other: Size) -> Ordering:
        return Ordering(other + 1, self)

    @remembered
    def __add__(self, other: Size) -> Size:
        return from_terms((*self.terms, *terms_of(other))) if other != 0 else self

    @remembered
    def __mul__(self, other: Size) -> Size:
        if isinstance(other, int) and other:
            return self if other == 1 else Dim(tuple((m, c * other) for m, c in self.terms))
        counts = len(self.terms), len(terms_of(other))
        if min(counts) > 1 and math.prod(counts) > _LARGEST_PRODUCT:
            raise OversizedError(f"the formula of a size has over {_LARGEST_PRODUCT} terms")
        return from_terms(
            (tuple(sorted(left + right, key=_key)), a * b)
            for left, a in self.terms
            for right, b in terms_of(other)
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return floor_div(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return floor_div(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - other * (self // other)

    def __rmod__(self, other: Size) -> Size:
        return other - self * (other // self)

    def __bool__(self) -> NoReturn:
        raise TypeError(f"whether {self} is 0 depends on the run")

    @remembered
    def __repr__(self) -> str:
        if (atom := as_atom(self)) and not atom.args:
            return atom.name
        return Dim.spell(self)


Size: TypeAlias = int | Dim


def symbol(name: str) -> Dim:
    """The size of an axis, known only by its name."""
    return from_atom(Atom(Kind.SYMBOL, name=name))


def element(name: str) -> Dim:
    """An integer of any sign that is read from a tensor at run time."""
    return from_atom(Atom(Kind.ELEMENT, name=name))


def from_atom(atom: Atom) -> Dim:
    return Dim((((atom,), 1),))


def from_terms(terms: Iterable[Term]) -> Size:
    """Add up terms, highest degree first."""
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    kept = [term for term in sums.items() if term[1]]
    if not any(monomial for monomial, _ in kept):
        return sums.get((), 0)
    kept.sort(key=lambda term: (-len(term[0]), [atom.key for atom in term[0]]))
    return Dim(tuple(kept))


def terms_of(size: Size) -> tuple[Term, ...]:
    if isinstance(size, Dim):
        return size.terms
    return (((), size.__index__()),) if size else ()


def as_atom(size: Size) -> Atom | None:
    """The atom that ``size`` consists of, if it is nothing more."""
    match size:
        case Dim(terms=(((atom,), 1),)):
            return atom
    return None


def atoms_of(size: Size) -> Iterator[Atom]:
    """The outermost atoms, with repeats."""
    return (atom for monomial, _ in terms_of(size) for atom in monomial)


def variables_in(sizes: Iterable[Size]) -> frozenset[Atom]:
    return frozenset[Atom]().union(*map(variables_of, sizes))


def variables_of(size: Size) -> frozenset[Atom]:
    """The symbols and run-time elements in a formula, at any depth."""
    return size.variables if isinstance(size, Dim) else frozenset()


def term_count(size: Size) -> int:
    """How long the formula is, counting the terms inside its atoms too."""
    return len(terms_of(size)) + sum(atom.inner_terms for atom in atoms_of(size))


@remembered
def is_unwieldy(size: Size) -> bool:
    """Whether a formula is past helping a reader or a proof. A long but flat sum is not."""
    return any(
        len(monomial) + sum(atom.inner_terms for atom in monomial) > _HEAVIEST_TERM
        or len(monomial) - len(set(monomial)) > _MOST_REPEATS
        or (monomial and number.bit_length() > _MOST_BITS)
        for monomial, number in terms_of(size)
    )


def reads_data(size: Size) -> bool:
    """Whether the formula holds a run-time element, and so does not follow from shapes."""
    return isinstance(size, Dim) and size.reads_data


def constant_term(size: Size) -> int:
    if not isinstance(size, Dim):
        return size
    monomial, coefficient = size.terms[-1]
    return 0 if monomial else coefficient


def content(size: Size) -> int:
    """The greatest number that divides every term."""
    return math.gcd(*(coefficient for _, coefficient in terms_of(size)))


def sides(gap: Size) -> tuple[Size, Size]:
    """What is subtracted, and what is added."""
    added = from_terms(term for term in terms_of(gap) if term[1] > 0)
    return added - gap, added


def lone_functions(size: Size) -> Iterator[tuple[Atom, int, Size]]:
    """Each way to read ``size`` as ``coefficient*atom + rest``, for an atom with arguments.

    A long sum has none, since to try each of its terms would take quadratic time.
    """
    terms = terms_of(size)
    for index, (monomial, coefficient) in enumerate(terms if len(terms) <= FEW_TERMS else ()):
        if len(monomial) == 1 and monomial[0].args:
            yield monomial[0], coefficient, from_terms((*terms[:index], *terms[index + 1 :]))


def evaluate(size: Size, sizes: Mapping[str, int], compute: Compute | None = None) -> int:
    return size.evaluate(sizes, compute) if isinstance(size, Dim) else size


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def total(sizes: Iterable[Size]) -> Size:
    return from_terms(term for size in sizes for term in terms_of(size))


@remembered
def floor_div(a: Size, b: Size) -> Size:
    """``a // b``. A divisor that divides exactly is cancelled, although it might be 0."""
    if isinstance(b, int):
        if isinstance(a, int) or b == 0:
            return FUNCTIONS[Kind.FLOORDIV](a, b)
        return _divide_by_constant(a, b) if b > 0 else floor_div(-a, -b)
    top, bottom = in_lowest_terms(a, b)
    return from_atom(Atom(Kind.FLOORDIV, (a, b))) if bottom == b else floor_div(top, bottom)


@remembered
def in_lowest_terms(a: Size, b: Size) -> tuple[Size, Size]:
    """The fraction ``a / b`` without the factors that the two plainly share."""
    if isinstance(b, Dim) and (quotient := divide_exactly(a, b)) is not None:
        return quotient, 1
    if isinstance(b, Dim):
        common = common_factor(b.terms)
        sum_ = without_factor(b, common)
        if isinstance(sum_, Dim) and (quotient := divide_exactly(a, sum_)) is not None:
            a, b = quotient, from_terms([common])
    common = common_factor((*terms_of(a), *terms_of(b)))
    return without_factor(a, common), without_factor(b, common)


def _divide_by_constant(a: Dim, divisor: int) -> Size:
    whole = from_terms((monomial, c // divisor) for monomial, c in a.terms)
    rest = from_terms((monomial, c % divisor) for monomial, c in a.terms)
    if isinstance(rest, int):
        return whole
    common = math.gcd(divisor, *(c for monomial, c in rest.terms if monomial))
    rest = from_terms((monomial, c // common) for monomial, c in rest.terms)
    divisor //= common
    match [term for term in terms_of(rest) if any(atom.args for atom in term[0])]:
        case [((Atom(Kind.FLOORDIV, (inner, int(by))) as nested,), 1)]:
            return whole + floor_div(inner + by * (rest - from_atom(nested)), by * divisor)
    return whole + from_atom(Atom(Kind.FLOORDIV, (rest, divisor)))


def divide_exactly(a: Size, b: Dim) -> Size | None:
    """Long division; None if something is left over."""
    lead, lead_coefficient = b.terms[0]
    quotient: Size = 0
    while a != 0:
        monomial, coefficient = terms_of(a)[0]
        if coefficient % lead_coefficient or Counter(lead) - Counter(monomial):
            return None
        step = without_factor(from_terms([(monomial, coefficient)]), b.terms[0])
        quotient, a = quotient + step, a - step * b
    return quotient


def common_factor(terms: tuple[Term, ...]) -> Term:
    shared = reduce(Counter.__and__, (Counter(monomial) for monomial, _ in terms))
    return tuple(shared.elements()), math.gcd(*(coefficient for _, coefficient in terms))


def without_factor(size: Size, factor: Term) -> Size:
    atoms, divisor = Counter(factor[0]), factor[1]
    return from_terms(
        (tuple((Counter(monomial) - atoms).elements()), coefficient // divisor)
        for monomial, coefficient in terms_of(size)
    )


def _key(atom: Atom) -> str:
    return atom.key


def sort_key(size: Size) -> tuple[bool, str]:
    """An order in which numbers come last. Only equal formulas have equal keys."""
    if isinstance(size, int):
        return True, str(size)
    return False, "+".join(f"{'*'.join(map(_key, monomial))}:{c}" for monomial, c in size.terms)


def _key_of(atom: Atom) -> str:
    if not atom.args:
        return f"{atom.name}\0{atom.kind.value}"
    return f"~{atom.kind.value}({','.join(sort_key(arg)[1] for arg in atom.args)})"
