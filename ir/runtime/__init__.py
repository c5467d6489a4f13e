"""Running a graph, on NumPy or on a backend's kernels."""
