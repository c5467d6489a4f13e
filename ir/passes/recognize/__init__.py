"""Raising spelled-out norms, activations and attention to composites. A module to a family."""

from ir.passes.recognize.raising import recognize

__all__ = ["recognize"]
