"""Taking a graph apart."""

from ir.passes.cutting.extract import extract
from ir.passes.cutting.partition import Part, partition

__all__ = ["Part", "extract", "partition"]
