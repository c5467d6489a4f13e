"""If."""

from __future__ import annotations

from functools import partial

from ir import Builder, Value
from ir.core.errors import TypingError
from ir.ops.control import branch
from opsets import Node, translates
from opsets.engine.node import Body
from opsets.errors import InvalidModelError


@translates("If", 1, 11, 13, 16, 19, 21, 23, 24, 25)
def if_(b: Builder, node: Node) -> list[Value]:
    arms = (partial(_translate, node.graph(name)) for name in ("then_branch", "else_branch"))
    return branch(b, node.input("cond"), *arms)


def _translate(body: Body, b: Builder) -> list[Value]:
    """Operands that do not fit a node are left for ``branch`` to judge: it may never be run."""
    try:
        return body(b)
    except InvalidModelError as error:
        if isinstance(error.__cause__, TypingError):
            raise TypingError(error.message, error.hint) from error
        raise
