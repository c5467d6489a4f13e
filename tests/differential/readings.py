"""Where docs/spec-readings.md departs from onnxruntime.

A reading excuses nothing. It says which operands it concerns, and then either gives the right
results, which every path is held to, or names the one refusal that is allowed in their place.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

READINGS = []


class Reading(NamedTuple):
    operators: tuple
    quote: str
    """Words from its line of the page."""
    rule: Callable
    refusal: str | None
    binds_exports: bool
    """False if an export has no one result to be held to. Only ever so where a tensor is empty."""

    @property
    def name(self):
        return self.rule.__name__.replace("_", " ")

    def allows(self, error):
        return bool(self.refusal and re.search(self.refusal, str(error)))


def reading(operators, quote, refusal=None, binds_exports=True):
    """Register ``rule(node, run, results)``. It returns the right results, or None to pass."""

    def register(rule):
        READINGS.append(Reading(tuple(operators.split()), quote, rule, refusal, binds_exports))
        return rule

    return register


def apply(node, run, results):
    """onnxruntime's results, corrected. The node keeps the reading that applied."""
    for entry in READINGS:
        if node.operator in entry.operators and (right := entry.rule(node, run, results)):
            node.readings[run] = entry
            return right
    return results
