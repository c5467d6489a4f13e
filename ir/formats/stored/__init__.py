"""A graph as a file. docs/stored-graphs.md specifies the format."""

from ir.formats.stored.document import is_stored, load, save
from ir.formats.stored.errors import FormatError

__all__ = ["FormatError", "is_stored", "load", "save"]
