"""Changing a dim of the inputs: re-batching, renaming and pinning."""

from ir.passes.batching.set_dim import set_dim

__all__ = ["set_dim"]
