"""Finding numbers that meet conditions."""

from __future__ import annotations

import math
import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from ir.core.dims.bounds import Bounds
from ir.core.dims.conditions import Condition
from ir.core.dims.functions import substitute
from ir.core.dims.polynomial import Atom, Size, terms_of

_USUAL = (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 24, 31, 32, 48, 64, 96, 128, 224, 256, 1000)
_MOST_TRIES = 4000
_MOST_STEPS = 50_000
_STRETCH = 2048
_POWERS = [2**n for n in range(12, 25)]


def solutions(
    conditions: Collection[Condition], variables: Collection[Atom]
) -> Iterator[dict[str, int]]:
    """A seeded sample of the solutions, for these variables and those that conditions tie to them.

    It tries usual sizes and numbers near the conditions' own, so it may miss what solutions exist.
    """
    due = _by_last_variable(conditions, variables)
    chance, tries = random.Random(0), 0
    while due and tries < _MOST_TRIES:
        found: dict[str, int] = {}
        for variable, demands in due.items():
            seeds = {*found.values(), *_seeds(demands)}
            numbers = sorted({*_USUAL, *(n + step for n in seeds for step in (0, 1, n))})
            for number in chance.sample(numbers, len(numbers)):
                found[variable.name], tries = number, tries + 1
                if all(demand.holds(found) for demand in demands):
                    break
            else:
                break
        else:
            yield found


def nearest_solution(
    conditions: Collection[Condition],
    wanted: Mapping[Atom, int],
    floors: Mapping[Atom, int] | None = None,
) -> dict[Atom, int] | None:
    """Each variable at the first number from its wanted one upwards, or else below, that works.

    None is below its floor, which is 1 by default. Conditions on other variables are passed over.
    The search is bounded, so it may miss what solutions exist.
    """
    floors = dict.fromkeys(wanted, 1) | dict(floors or {})
    bounds = Bounds(ranges={variable: (low, math.inf) for variable, low in floors.items()})
    tries = iter(range(_MOST_STEPS))

    def search(order: Sequence[Atom], demands: Sequence[Condition]) -> dict[Atom, int] | None:
        if not order:
            return {}
        variable, *rest = order
        own = [demand for demand in demands if demand.variables <= {variable}]
        tied = [demand for demand in demands if not demand.variables <= {variable}]
        numbers = _from(max(wanted[variable], floors[variable]), floors[variable], _seeds(own))
        for number, _ in zip(numbers, tries, strict=False):
            if all(demand.holds({variable.name: number}) for demand in own):
                pin = partial(substitute, values={variable: number})
                left = [demand.map(pin) for demand in tied]
                if is_possible(left) and (found := search(rest, left)) is not None:
                    return {variable: number, **found}
        return None

    def is_possible(demands: Sequence[Condition]) -> bool:
        return all(demand.decide(bounds) is not False for demand in demands)

    relevant = [condition for condition in conditions if condition.variables <= wanted.keys()]
    solution: dict[Atom, int] = {}
    for first in wanted:
        if first not in solution:
            due = _by_last_variable(relevant, [first])
            demands = [demand for some in due.values() for demand in some]
            if not is_possible(demands) or (found := search(list(due), demands)) is None:
                return None
            solution |= found
    return solution


def _by_last_variable(
    conditions: Collection[Condition], variables: Collection[Atom]
) -> dict[Atom, list[Condition]]:
    """The variables and those tied to them, each with the conditions that it completes."""
    order = sorted(variables, key=str)
    for variable in order:  # grows as ties are found
        for condition in conditions:
            if variable in condition.variables:
                order += sorted(condition.variables.difference(order), key=str)
    due: dict[Atom, list[Condition]] = {variable: [] for variable in order}
    for condition in conditions:
        if not condition.variables.isdisjoint(order):
            due[max(condition.variables, key=order.index)].append(condition)
    return due


def _from(start: int, floor: int, seeds: Collection[int]) -> Iterator[int]:
    """Every number for a stretch, then the few that the conditions suggest, then downwards."""
    end = start + _STRETCH
    yield from range(start, end)
    quotients = {n // divisor for n in seeds for divisor in seeds if divisor}
    far = {n + step for n in {*seeds, *quotients, *_POWERS} for step in (0, 1, n)}
    yield from sorted(n for n in far if end <= n <= _POWERS[-1])
    yield from range(start - 1, floor - 1, -1)


def _seeds(conditions: Collection[Condition]) -> set[int]:
    return {abs(n) for c in conditions for side in (c.left, c.right) for n in _numbers(side)}


def _numbers(size: Size) -> Iterator[int]:
    for monomial, coefficient in terms_of(size):
        yield coefficient
        for atom in monomial:
            for argument in atom.args:
                yield from _numbers(argument)
