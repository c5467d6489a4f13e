"""A graph as a file. docs/stored-graphs.md specifies the format."""

from ir.formats.stored.document import SUFFIX, is_stored, load, save
from ir.formats.stored.errors import FormatError

__all__ = ["SUFFIX", "FormatError", "is_stored", "load", "save"]
