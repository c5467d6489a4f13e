"""Finding numbers that meet conditions."""

from __future__ import annotations

import random
from collections.abc import Collection, Iterator

from ir.core.dims.conditions import Condition
from ir.core.dims.polynomial import Atom, Size, terms_of

_USUAL = (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 24, 31, 32, 48, 64, 96, 128, 224, 256, 1000)
_MOST_TRIES = 4000


def solutions(
    conditions: Collection[Condition], variables: Collection[Atom]
) -> Iterator[dict[str, int]]:
    """A seeded sample of the solutions, for these variables and those that conditions tie to them.

    It tries usual sizes and numbers near the conditions' own, so it may miss what solutions exist.
    """
    order = sorted(variables, key=str)
    for variable in order:  # grows as ties are found
        for condition in conditions:
            if variable in condition.variables:
                order += sorted(condition.variables.difference(order), key=str)
    due: dict[Atom, list[Condition]] = {variable: [] for variable in order}
    for condition in conditions:
        if not condition.variables.isdisjoint(order):
            due[max(condition.variables, key=order.index)].append(condition)
    chance, tries = random.Random(0), 0
    while order and tries < _MOST_TRIES:
        found: dict[str, int] = {}
        for variable, demands in due.items():
            sides = [side for demand in demands for side in (demand.left, demand.right)]
            seeds = {*found.values(), *(abs(n) for side in sides for n in _numbers(side))}
            numbers = sorted({*_USUAL, *(n + step for n in seeds for step in (0, 1, n))})
            for number in chance.sample(numbers, len(numbers)):
                found[variable.name], tries = number, tries + 1
                if all(demand.holds(found) for demand in demands):
                    break
            else:
                break
        else:
            yield found


def _numbers(size: Size) -> Iterator[int]:
    for monomial, coefficient in terms_of(size):
        yield coefficient
        for atom in monomial:
            for argument in atom.args:
                yield from _numbers(argument)
