"""A graph as text, as a picture and as a file."""

from ir.core.graph import Graph
from ir.formats.text import format_graph


def _for_notebook(graph: Graph) -> dict[str, str]:
    from ir.formats.drawing import for_notebook

    return for_notebook(graph)


Graph.views.update(text=format_graph, notebook=_for_notebook)
