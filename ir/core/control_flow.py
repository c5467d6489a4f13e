"""What an op with subgraphs is."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from ir.core.emitter import Emitter
from ir.core.graph import Graph, Value
from ir.core.op import Op


class Inliner(Protocol):
    """Emits a subgraph's nodes again, on new arguments, as the current pass would have them."""

    def __call__(self, b: Emitter, graph: Graph, arguments: Sequence[Value], /) -> list[Value]: ...


class ControlFlow(Op):
    """An op with closed subgraphs. It has no kernel: the runtime runs it."""

    @cached_property
    def pure(self) -> bool:  # type: ignore[override]
        return all(node.op.pure for graph in self.subgraphs for node in graph.nodes)

    @cached_property
    def guards(self) -> bool:  # type: ignore[override]
        return any(node.op.guards for graph in self.subgraphs for node in graph.nodes)

    def rebuild(self, b: Emitter, inline: Inliner, *operands: Value) -> Sequence[Value]:
        """Emit the op again, tracing its subgraphs afresh for these operands."""
        raise NotImplementedError(f"{self.name} cannot be rebuilt")
