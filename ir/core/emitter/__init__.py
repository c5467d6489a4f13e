"""What an op's rules may ask of the builder.

The ops are written with these shorthands, so the shorthands find them by name.
"""

from ir.core.emitter.emitter import Emitter

__all__ = ["Emitter"]
