"""What a backend has."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from attrs import field, frozen, validators
from numpy.typing import DTypeLike

from ir.core import dtypes
from ir.core.dtypes import FLOATS, INTEGERS, DType
from ir.core.graph import Node
from ir.ops.structural import STRUCTURAL

Test: TypeAlias = bool | Callable[[Node], object]


def _as_tests(ops: Iterable[str] | Mapping[str, Test]) -> Mapping[str, Test]:
    if isinstance(ops, Mapping):
        return dict(ops)
    return dict.fromkeys([ops] if isinstance(ops, str) else ops, True)


def _as_dtypes(changes: Mapping[DTypeLike, DTypeLike]) -> Mapping[DType, DType]:
    named = {dtypes.named(old): dtypes.named(new) for old, new in changes.items()}
    named = {old: new for old, new in named.items() if old != new}
    for old, new in named.items():
        if new in named or not any({old, new} <= kind for kind in (FLOATS, INTEGERS)):
            raise ValueError(
                f"{dtypes.onnx_name(new)} cannot stand in for {dtypes.onnx_name(old)}: "
                "a float takes a float and an integer an integer, which the target must have"
            )
    return named


@frozen(eq=False)
class Target:
    """``ops`` names the backend's ops, or maps each name to True or to a test of a node.

    ``retype`` maps each dtype that it lacks to the one that stands in, and no tensor may have more
    axes than ``max_rank``. What an ``Executor`` runs itself is always allowed.
    """

    ops: Mapping[str, Test] = field(converter=_as_tests)
    retype: Mapping[DType, DType] = field(default={}, converter=_as_dtypes)
    max_rank: int | None = field(default=None, validator=validators.optional(validators.ge(1)))

    def accepts(self, node: Node) -> bool:
        """Whether the backend can run the node as it stands."""
        return self.has_op(node) and not self.dtypes_lacked(node) and not self.ranks_lacked(node)

    def has_op(self, node: Node) -> bool:
        if isinstance(node.op, STRUCTURAL):
            return True
        test = self.ops.get(node.op.name, False)
        return bool(test(node) if callable(test) else test)

    def dtypes_lacked(self, node: Node) -> set[DType]:
        return self.retype.keys() & (value.dtype for value in (*node.inputs, *node.outputs))

    def ranks_lacked(self, node: Node) -> set[int]:
        if self.max_rank is None:
            return set()
        ranks = (len(value.type.shape or ()) for value in (*node.inputs, *node.outputs))
        return {rank for rank in ranks if rank > self.max_rank}
