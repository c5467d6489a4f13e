"""Control flow: the primitives, and the functions that trace Python callables into them.

A callable takes a builder of its own, and may use any outer value: that becomes an operand.
"""

from ir.ops.control.branching import If, branch
from ir.ops.control.loops import NO_LIMIT, Scan, While, scan, while_loop
from ir.ops.control.mapping import collect
from ir.ops.control.ranks import for_each_rank, has_cases

__all__ = [
    "NO_LIMIT",
    "If",
    "Scan",
    "While",
    "branch",
    "collect",
    "for_each_rank",
    "has_cases",
    "scan",
    "while_loop",
]
