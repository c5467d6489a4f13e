"""Ops that read a tensor between its elements."""
