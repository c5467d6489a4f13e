"""A pass for hardware without a divider: dividing by a constant becomes a multiplication.

Usage: python examples/rewrite_division.py MODEL
"""

import sys
from collections.abc import Sequence

import frontend
import ir


def multiply_instead(b: ir.Builder, node: ir.Node, operands: Sequence[ir.Value]) -> ir.Value | None:
    if node.op.name != "div":
        return None
    x, divisor = operands
    if divisor.constant is None or divisor.dtype.kind != "f":
        return None
    return b.mul(x, b.div(1, divisor))  # the builder folds the reciprocal


if __name__ == "__main__":
    print(ir.rewrite(frontend.convert(sys.argv[1]), multiply_instead))
