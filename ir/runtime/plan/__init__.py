"""Turning a graph into a flat list of steps, once, so that a run does no graph work."""
