"""Ops on sequences and optionals."""
