"""A graph as a picture, under the name by which programs import it."""

from ir.formats.drawing import to_dot, to_svg

__all__ = ["to_dot", "to_svg"]
