"""The same function in fewer ops."""

from ir.passes.simplify.rounds import simplify

__all__ = ["simplify"]
