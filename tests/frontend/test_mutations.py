import random
from collections import Counter

import frontend
import ir
from opsets.engine.registry import registered
from tests.support.cases import CASES, load_case
from tests.support.mutation import mutated, outcome


def test_a_damaged_model_converts_or_raises_one_of_our_errors():
    rng, operators = random.Random(0), [operator for _, operator, _ in registered()]
    seen = Counter()
    for path in CASES:
        model, ((feeds, _), *_) = load_case(path)
        for _ in range(40):
            seen[type(outcome(mutated(rng, model, operators), feeds))] += 1
    assert {dict, frontend.InvalidModelError, frontend.UnsupportedError, ir.InputError} <= set(seen)
