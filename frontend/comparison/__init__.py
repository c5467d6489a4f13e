"""Finding the ONNX node at which a backend departs from the interpreter."""

from frontend.comparison.cases import ComparisonError
from frontend.comparison.comparing import Comparison, Departure, compare

__all__ = ["Comparison", "ComparisonError", "Departure", "compare"]
