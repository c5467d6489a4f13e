"""A graph as a file. docs/stored-graphs.md specifies the format."""

from ir.formats.signature import SUFFIX, is_stored
from ir.formats.stored.document import load, save
from ir.formats.stored.errors import FormatError

__all__ = ["SUFFIX", "FormatError", "is_stored", "load", "save"]
