"""A graph as text, as a picture and as a file."""

from ir.core.graph import Graph
from ir.formats.drawing import for_notebook
from ir.formats.text import format_graph

Graph.views.update(text=format_graph, notebook=for_notebook)
