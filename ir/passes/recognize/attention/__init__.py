"""Attention: ``steps`` finds it, ``scores`` sums the steps up, and ``heads`` lays it out."""

from ir.passes.recognize.attention.rules import RULES

__all__ = ["RULES"]
