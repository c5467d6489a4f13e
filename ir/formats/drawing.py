"""A picture of a graph, in Graphviz's DOT language or as SVG."""

from __future__ import annotations

import contextlib
import difflib
import html
import itertools
import subprocess
from collections import defaultdict
from collections.abc import Collection, Iterator

from ir.core.errors import Error, Hint, Option
from ir.core.graph import Graph, Node, Origin, Value
from ir.core.op import Composite, Constant, Input
from ir.formats.text import format_attributes, format_literal, printable

RADIUS = 2

_LARGEST_IN_NOTEBOOK = 300
_LONGEST_LINE = 72
_STYLE = (
    'graph [fontname="Helvetica", fontsize=10, ranksep=0.3, nodesep=0.3, labeljust=l]',
    'node [fontname="Helvetica", fontsize=10, shape=box, style="rounded,filled", color="#59636e"]',
    'edge [fontname="Helvetica", fontsize=9, color="#59636e", arrowsize=0.6]',
)
_PORT, _PRIMITIVE, _COMPOSITE = "#dafbe1", "#ffffff", "#ddf4ff"
_GROUP, _FOCUS = "#f1f3f5", "#fff1b8"


class DrawingError(Error):
    """A picture cannot be made."""


def to_dot(graph: Graph, around: str | None = None, radius: int = RADIUS) -> str:
    """DOT text, with a box around the ops of each source node. It needs no Graphviz.

    ``around`` names a source node or a value; only the source nodes at most ``radius`` steps
    before or after it are then drawn.
    """
    if around is None:
        lines = _Drawer().draw(graph, graph.nodes)
    else:
        graph, focus = _find(graph, around)
        lines = _Drawer(focus).draw(graph, _neighbourhood(graph, focus, radius))
    return "digraph model {\n" + "".join(f"  {line}\n" for line in (*_STYLE, *lines)) + "}\n"


def to_svg(graph: Graph, around: str | None = None, radius: int = RADIUS) -> str:
    """``to_dot``'s picture, laid out by Graphviz's ``dot`` program."""
    source = to_dot(graph, around, radius).encode()
    try:
        done = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, check=False)
    except OSError as error:
        hint = Hint(
            "Install Graphviz (apt install graphviz, brew install graphviz), or use {}.",
            (Option("format", "dot"),),
        )
        raise DrawingError(f"SVG needs Graphviz's dot program: {error.strerror}.", hint) from None
    if done.returncode:
        raise DrawingError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode()


def for_notebook(graph: Graph) -> dict[str, str]:
    """The graph by MIME type: always text, and a picture if one can be made and taken in."""
    bundle = {"text/plain": str(graph)}
    if sum(not _is_inline(node) for node in graph.walk()) <= _LARGEST_IN_NOTEBOOK:
        with contextlib.suppress(DrawingError):
            bundle["image/svg+xml"] = to_svg(graph)
    return bundle


def _is_inline(node: Node) -> bool:
    """Constants and formulas of symbols are written in the ops that use them."""
    return isinstance(node.op, Constant) or format_literal(node) is not None


def _unit(node: Node) -> Origin | Node:
    """What is drawn, and cut out, as a whole."""
    return node if node.origin is None or isinstance(node.op, Input) else node.origin


def _names(graph: Graph) -> Iterator[tuple[str, Node]]:
    for name, value in (*graph.inputs.items(), *graph.outputs.items()):
        yield name, value.producer
    for node in graph.nodes:
        own = [value.name for value in node.outputs]
        source = (node.origin.name, *node.origin.outputs) if node.origin else ()
        yield from ((name, node) for name in (*own, *source) if name)


def _find(top: Graph, name: str) -> tuple[Graph, set[Node]]:
    """The graph or subgraph that has the name, and the nodes there that it stands for."""
    graphs = [top, *(subgraph for node in top.walk() for subgraph in node.op.subgraphs)]
    for graph in graphs:
        if named := {node for known, node in _names(graph) if known == name}:
            drawn = {node for node in named if not _is_inline(node)}
            return graph, drawn or {user for n in named for user in graph.nx.successors(n)} or named
    close = difflib.get_close_matches(name, {known for g in graphs for known, _ in _names(g)})
    advice = f"the nearest names are {close}" if close else "it may have been folded away"
    raise DrawingError(f"the graph has no node or value {name!r}; {advice}")


def _neighbourhood(graph: Graph, focus: Collection[Node], radius: int) -> list[Node]:
    import networkx  # takes longer than drawing most graphs

    units: networkx.DiGraph[Origin | Node] = networkx.DiGraph()
    units.add_nodes_from(map(_unit, graph.nodes))
    units.add_edges_from(
        (_unit(a), _unit(b)) for a, b in graph.nx.edges() if not _is_inline(a) and not _is_inline(b)
    )
    near: set[Origin | Node] = set()
    for direction in (units, units.reverse(copy=False)):
        layers = networkx.bfs_layers(direction, list({_unit(node) for node in focus}))
        near.update(*itertools.islice(layers, radius + 1))
    return [node for node in graph.nodes if _unit(node) in near]


class _Drawer:
    """Identifiers are numbers, so that names appear only inside labels."""

    def __init__(self, focus: Collection[Node] = ()) -> None:
        self._focus = {_unit(node) for node in focus}
        self._ids = (f"n{number}" for number in itertools.count())
        self._returns: list[str] = []

    def draw(self, graph: Graph, nodes: Collection[Node]) -> list[str]:
        """Edges out of subgraphs come last: inside a cluster they would pull their heads in."""
        lines = list(self._graph(graph, nodes))
        return lines + self._returns

    def _graph(self, graph: Graph, nodes: Collection[Node], owner: str = "") -> Iterator[str]:
        """``owner`` is the op that runs the graph, if it is a subgraph."""
        returned = {value.producer for value in graph.outputs.values()}
        ids = {node: next(self._ids) for node in nodes if node in returned or not _is_inline(node)}
        groups = defaultdict(list)
        for node in ids:
            groups[_unit(node)].append(node)
        for unit, members in groups.items():
            boxes = [self._box(node, ids[node]) for node in members]
            if isinstance(unit, Origin):
                operator = unit.operator + ("" if unit.version is None else f"-{unit.version}")
                title = _label(operator, *filter(None, [unit.name]), align="left")
                colour = _FOCUS if unit in self._focus else _GROUP
                boxes = self._cluster(
                    f'label={title}; style="rounded,filled"; color="{colour}"', boxes
                )
            yield from boxes
        for node, id in ids.items():
            for subgraph in node.op.subgraphs:
                inner = list(self._graph(subgraph, subgraph.nodes, id))
                yield from self._cluster(f"label={_label(subgraph.name)}; style=dashed", inner)
        yield from self._edges(graph, ids)
        yield from self._outputs(graph, ids, owner)

    def _cluster(self, attributes: str, lines: list[str]) -> list[str]:
        body = (f"  {line}" for line in (attributes, *lines))
        return [f"subgraph cluster_{next(self._ids)} {{", *body, "}"]

    def _box(self, node: Node, id: str) -> str:
        types = [str(value.type) for value in node.outputs]
        if isinstance(node.op, Input):
            colour = _FOCUS if node in self._focus else _PORT
            return _statement(id, _label(node.outputs[0].name or "input", *types), colour)
        operands = [_inline_operand(value) for value in node.inputs]
        details = [f"{slot}: {text}" for slot, text in enumerate(operands) if text is not None]
        attributes = filter(None, [", ".join(format_attributes(node.op))])
        label = _label(node.op.name, *attributes, *details, *(f"→ {type}" for type in types))
        return _statement(id, label, _COMPOSITE if isinstance(node.op, Composite) else _PRIMITIVE)

    def _edges(self, graph: Graph, ids: dict[Node, str]) -> Iterator[str]:
        """An edge that leaves the picture ends in a stub."""
        stubs: dict[Value, str] = {}
        for node, id in ids.items():
            drawn = [(slot, v) for slot, v in enumerate(node.inputs) if not _is_inline(v.producer)]
            for slot, value in [] if _is_inline(node) else drawn:
                if value.producer not in ids and value not in stubs:
                    stubs[value] = next(self._ids)
                    yield _stub(stubs[value], value.name or value.producer.op.name, str(value.type))
                marks = [f'label=" {slot}"'] if len(drawn) > 1 else []
                if len(value.producer.outputs) > 1:
                    marks.append(f'taillabel="#{value.producer.outputs.index(value)} "')
                source = ids.get(value.producer) or stubs[value]
                yield f"{source} -> {id}" + (f" [{', '.join(marks)}]" if marks else "")
            if hidden := [
                n for n in graph.nx.successors(node) if n not in ids and not _is_inline(n)
            ]:
                stub = next(self._ids)
                yield _stub(stub, f"{len(hidden)} more")
                yield f"{id} -> {stub} [style=dotted]"

    def _outputs(self, graph: Graph, ids: dict[Node, str], owner: str) -> Iterator[str]:
        for name, value in graph.outputs.items():
            if value.producer in ids:
                port = next(self._ids)
                yield _statement(port, _label(name, str(value.type)), _PORT)
                yield f"{ids[value.producer]} -> {port}"
                if owner:
                    self._returns.append(f"{port} -> {owner} [style=dashed]")


def _inline_operand(value: Value) -> str | None:
    if not _is_inline(value.producer):
        return None
    named = f"{_shortened(value.name, _LONGEST_LINE // 2)} " if value.name else ""
    return format_literal(value.producer) or f"{named}{value.type}"


def _statement(id: str, label: str, colour: str) -> str:
    return f'{id} [label={label}, fillcolor="{colour}"]'


def _stub(id: str, *lines: str) -> str:
    return f'{id} [label={_label(*lines)}, style="rounded,dotted", fontcolor="#59636e"]'


def _label(title: str, *lines: str, align: str = "center") -> str:
    """An HTML-like label. Graphviz expands backslash escapes there too."""
    head, *rest = (
        html.escape(_shortened(printable(line), _LONGEST_LINE)).replace("\\", "\\\\")
        for line in (title or " ", *lines)
    )
    return "<" + "".join(f'{line}<br align="{align}"/>' for line in (f"<b>{head}</b>", *rest)) + ">"


def _shortened(text: str, length: int) -> str:
    half = length // 2
    return text if len(text) <= length else f"{text[:half]}…{text[1 - half :]}"
