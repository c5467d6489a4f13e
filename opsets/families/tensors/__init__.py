"""Operators that make, rearrange and index tensors without computing on their elements."""
