"""Patterns of values, which read like the mathematics that they match.

Every class of ``ir.ops`` is here as a pattern: ``Erf(x)``, or ``Softmax(x, axis=3)``.
"""

from collections.abc import Callable
from functools import partial

import ir.ops as _ops
from ir.core.op import Op as _Op
from ir.passes.patterns.algebra import Any, Number, Pattern, either, op, product, total
from ir.passes.patterns.matching import Match, match

__all__ = ["Any", "Match", "Number", "Pattern", "either", "match", "op", "product", "total"]


def _pattern_of(name: str) -> Callable[..., Pattern]:
    kind = getattr(_ops, name, None)
    if not (isinstance(kind, type) and issubclass(kind, _Op)):
        raise AttributeError(f"there is no pattern or op {name!r}")
    return partial(op, kind)


# Within a package, mypy can read the type of a variable by this name, but not that of a function.
__getattr__: Callable[[str], Callable[..., Pattern]] = _pattern_of
