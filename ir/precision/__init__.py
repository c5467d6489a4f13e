"""Mixed precision. It is a pass that runs its graph, and so stands above the runtime."""

from ir.precision.search import Float16Report, calibrate_float16, to_float16

__all__ = ["Float16Report", "calibrate_float16", "to_float16"]
