"""Passes: each returns a new graph and leaves its argument alone."""
