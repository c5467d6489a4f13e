"""Running a graph on someone else's tensors, given a kernel for each op."""

from ir.runtime.executor.executor import Executor

__all__ = ["Executor"]
