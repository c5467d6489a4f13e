"""Every simplification and decision must agree with plain integer arithmetic."""

import itertools
import operator
import os
import pickle
import random

import pytest

from ir.core import dims
from ir.core.dims import Facts, at_most, broadcasts, equal, maximum, minimum

n, m, e = dims.symbol("n"), dims.symbol("m"), dims.element("e")
POINTS = [
    {"n": a, "m": b, "e": c}
    for a, b, c in itertools.product([0, 1, 2, 3, 4, 6, 9], [0, 1, 2, 3, 6], [-3, 0, 2])
]
SEEDS = pytest.mark.parametrize("seed", range(int(os.environ.get("DIMS_SEEDS", "4"))))
UNDEFINED = None


def _broadcast(a, b):
    return b if a == 1 else a if b in (1, a) else UNDEFINED


# Each is a function of formulas, and the same function of numbers.
FUNCTIONS = [
    *[(f, f) for f in (operator.add, operator.add, operator.sub, operator.sub, operator.mul)],
    *[(operator.floordiv, lambda a, b: a // b if b else UNDEFINED)] * 2,
    (operator.mod, lambda a, b: a % b if b else UNDEFINED),
    (dims.ceil_div, lambda a, b: -(-a // b) if b else UNDEFINED),
    (dims.trunc_div, lambda a, b: int(a / b) if b else UNDEFINED),
    *[(minimum, min), (maximum, max)] * 2,
    (dims.broadcast, _broadcast),
    (dims.from_end, lambda a, b: a + b if a < 0 else a),
    (lambda a, b: dims.indicator(equal(a, b)), lambda a, b: int(a == b)),
    (lambda a, b, c, d: dims.where(equal(a, b), c, d), lambda a, b, c, d: c if a == b else d),
    (lambda a, b, c, d: dims.where(at_most(a, b), c, d), lambda a, b, c, d: c if a <= b else d),
]
RELATIONS = [
    *[(at_most, operator.le), (equal, operator.eq)] * 2,
    (broadcasts, lambda a, b: a == b or 1 in (a, b)),
]


def at_every_point(function, columns):
    return [UNDEFINED if UNDEFINED in row else function(*row) for row in zip(*columns, strict=True)]


class Formulas:
    """Random formulas that share their parts, each with its true value at every point."""

    def __init__(self, rng):
        self.rng = rng
        leaves = [n, n, m, *rng.sample([n, m, e], 1), *rng.sample([-2, -1, 0, 1, 1, 2, 2, 3, 4], 3)]
        self.made = [(x, [dims.evaluate(x, point) for point in POINTS]) for x in leaves]
        for _ in range(7):
            symbolic, numeric = rng.choice(FUNCTIONS)
            count = 4 if getattr(symbolic, "__code__", None) in _OF_FOUR else 2
            sizes, columns = zip(*rng.choices(self.made, k=count), strict=True)
            if symbolic in _DIVISIONS and sizes[1] == 0:
                continue
            if dims.term_count(size := symbolic(*sizes)) < 25:
                self.made.append((size, at_every_point(numeric, columns)))

    def condition(self):
        symbolic, numeric = self.rng.choice(RELATIONS)
        sizes, columns = zip(*self.rng.sample(self.made, 2), strict=True)
        return symbolic(*sizes), at_every_point(numeric, columns)


_OF_FOUR = [symbolic.__code__ for symbolic, _ in FUNCTIONS[-2:]]
_DIVISIONS = (operator.floordiv, operator.mod, dims.ceil_div, dims.trunc_div)


def trials(seed, count):
    rng = random.Random(seed)
    return (Formulas(rng) for _ in range(count))


@SEEDS
def test_a_formula_and_its_text_have_the_value_of_the_arithmetic(seed):
    functions = {"broadcast": lambda *sizes: next((s for s in sizes if s != 1), 1)}
    for formulas in trials(seed, 40):
        for size, values in formulas.made[7:]:
            text = compile(str(size), "formula", "eval")
            assert pickle.loads(pickle.dumps(size)) == size
            for point, value in zip(POINTS, values, strict=True):
                if value is not UNDEFINED:
                    assert dims.evaluate(size, point) == value, (size, point)
                    assert _read(text, {**functions, **point}) in (value, UNDEFINED), (size, point)


def _read(text, names):
    try:
        return eval(text, names)
    except ZeroDivisionError:  # in a part that has no bearing on the value
        return UNDEFINED


@SEEDS
def test_facts_hold_in_every_run_that_meets_them(seed):
    for formulas in trials(seed, 40):
        facts = Facts()
        for variable in (n, m, e):
            facts.declare(dims.as_atom(variable))
        rows = zip(*(values for _, values in formulas.made), strict=True)
        runs = [i for i, row in enumerate(rows) if UNDEFINED not in row]
        for _ in range(4):
            for size, values in formulas.made:
                plain = facts.simplify(size)
                assert all(dims.evaluate(plain, POINTS[i]) == values[i] for i in runs), size
            for _ in range(4):
                condition, truths = formulas.condition()
                answer, plain = facts.decide(condition), facts.restate(condition)
                assert all(answer in (None, truths[i]) for i in runs), condition
                assert all(plain.holds(POINTS[i]) == truths[i] for i in runs), condition
            if any(truths[i] for i in runs):
                facts.assume(condition)
                runs = [i for i in runs if truths[i]]


def given(*conditions):
    facts = Facts()
    for variable in (n, m):
        facts.declare(dims.as_atom(variable))
    for condition in conditions:
        facts.assume(condition)
    return facts


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (2 * n + 1, "2*n + 1"),
        (((n - 10) // 5 + 1 - 3) // 2 + 1, "n//10 - 1"),
        (m * ((n - 80) // 320), "m*((n - 80)//320)"),
        (3 * n // 2, "3*n//2"),
        (n - dims.ceil_div(n, 2), "n//2"),
        (n % 4, "n%4"),
        (n - -3 % n, "n - (-3)%n"),
        ((7 - n % 7) % 7, "(-n)%7"),
        (2 * n * n + n - 1, "2*n**2 + n - 1"),
        (3 * (n // 2 + 1) * (m // 2 + 1), "3*(m//2 + 1)*(n//2 + 1)"),
        (maximum(maximum(n - 1, 0) - 1, 0), "max(n - 2, 0)"),
        (n * m + n * e, "n*(e + m)"),
        (12 * n * (m + 1) // (4 * (m + 1)), "3*n"),
        (minimum(n, 2**63 - 1), "n"),
        (dims.from_end(n - 1, n), "n - 1"),
        (dims.where(equal(dims.indicator(equal(n, 1)), 0), n, m), "(m if n == 1 else n)"),
    ],
)
def test_spelling(size, text):
    assert str(size) == text


@pytest.mark.parametrize(
    ("conditions", "size", "plain"),
    [
        ([], minimum(n, 1) + maximum(n - 1, 0), n),
        ([], n // 2 + (n + 1) // 2, n),
        ([], n + m + -(n + m) % 4, 4 * ((n + m + 3) // 4)),
        ([], n // 2 - (n + 2) // 4, n // 4),
        ([equal(m, 0), equal(n, 3)], n // m, 0),
        ([at_most(n, 512)], dims.broadcast(n, minimum(n, 512)), n),
        ([equal(m, n + 1)], n * m, n * n + n),
        ([equal(m, n - 3)], maximum(n, 3), n),
        ([equal(n % 4, 0)], 8 * m * (n // 4), 2 * m * n),
        ([at_most(n, 2), at_most(2, n)], n * m, 2 * m),
        ([at_most(2, n), at_most(2, m)], maximum((n - 2) * (m - 2), 0), (n - 2) * (m - 2)),
    ],
)
def test_simplifying(conditions, size, plain):
    assert given(*conditions).simplify(size) == plain


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        (at_most(1, n // 5 - 1), "10 <= n"),
        (at_most(1, maximum(n - 3, 0)), "4 <= n"),
        (broadcasts(n, minimum(n, 512)), "n <= 512"),
        (equal(n + 1, minimum(n + 1, 512)), "n <= 511"),
        (equal(2048, 2048 * n), "n == 1"),
        (equal(6 * n, 24 * (n // 4)), "n%4 == 0"),
    ],
)
def test_restating(condition, text):
    assert str(Facts().restate(condition)) == text


def test_one_broadcasts_with_a_cap_of_zero():
    assert Facts().restate(broadcasts(n, minimum(n, 2 * m))).holds({"n": 1, "m": 0})


def test_what_a_branch_assumes_stays_in_it():
    facts = given(at_most(n, 9))
    facts.branch().assume(equal(n, 1))
    assert facts.decide(equal(n, 1)) is None
    assert facts.decide(equal(n, 10)) is False


def test_a_dim_has_no_truth_value():
    for doubtful in (n, equal(n, m)):
        with pytest.raises(TypeError, match="depend"):
            bool(doubtful)
