"""The parts of ``diff``: the interfaces, the results, and the first value that departs."""
