"""What an op is, and the two ops that start a graph."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from attrs import field, frozen

from ir.dims import Size
from ir.dtypes import Array
from ir.mapped import Portable
from ir.ops import import_ops
from ir.types import TensorType, Type

if TYPE_CHECKING:
    from ir.building.emitter import Emitter
    from ir.graph import Graph, Value
    from ir.ops.batching import Batched


@frozen
class Op:
    """A primitive: its attributes are fields, and its rules are methods.

    Every rule takes the operands as positional arguments. A rule gives a single result as it is,
    and any other number of results as a tuple.
    """

    name: ClassVar[str]
    """The class name in snake case."""

    widens: ClassVar[bool] = False
    """The kernel and the decomposition see narrow floats as float32; results are rounded once."""

    pure: ClassVar[bool] = True
    """False for a random op, which is never folded or merged."""

    expands: ClassVar[bool] = False
    """True for an op that unpacks compact data, which is folded only if the result is small."""

    only_moves: ClassVar[bool] = False
    """True if ``follow`` moves elements without looking at them, and so serves any dtype."""

    guards: ClassVar[bool] = False
    """True for an op that must run although nothing reads it."""

    size_operands: ClassVar[tuple[int, ...]] = ()
    """The positions of the operands that hold sizes, which an ``Executor`` passes as plain ints."""

    def __init_subclass__(cls) -> None:
        if "name" not in cls.__dict__:
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()
        # Backends and passes know an op by its name, and would take one for the other.
        if not cls.is_built_in() and cls.name in built_in_names():
            raise TypeError(
                f"{cls.name!r} is the name of a built-in op; "
                f'give {cls.__name__} another, as in name = "my_{cls.name}"'
            )

    def infer(self, b: Emitter, *operands: Any, **_: Any) -> Type | tuple[Type, ...]:
        """The result types, given the operand values. Demands on sizes go to ``b.require``."""
        raise NotImplementedError(f"{self.name} has no type rule")

    def evaluate(self, *operands: Any, **_: Any) -> Any:
        """The op's definition in NumPy. It never writes to an operand, and may return a view."""
        raise NotImplementedError(f"{self.name} has no kernel")

    def simplify(self, b: Emitter, *operands: Any, **_: Any) -> Value | tuple[Value, ...] | None:
        """Values that are exactly the results and are cheaper to get, if there are any."""
        return None

    def follow(self, *operands: Any, **_: Any) -> Array | Size | None:
        """The kernel on small integer tensors whose elements are formulas, as object arrays."""
        return None

    def batch(self, b: Emitter, *operands: Any, **_: Any) -> Batched | tuple[Batched, ...] | None:
        """The op on a whole batch. Its operands are ``Batched``; if it is pure, not all are shared.

        None leaves the work to the decomposition or, last of all, to a loop over the samples.
        """
        return None

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        """Arithmetic operations in one run; a multiply-add counts as two."""
        return 0

    @property
    def subgraphs(self) -> tuple[Graph, ...]:
        return ()

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("ir.")

    @classmethod
    def defines(cls, rule: str) -> bool:
        """Whether the op has a rule of its own by that name."""
        return getattr(cls, rule) is not getattr(Op, rule)


class Composite(Op):
    """An op that can be spelled in simpler ones. Without a kernel, that is how it is run."""

    def decompose(self, b: Emitter, *operands: Any, **_: Any) -> Value | tuple[Value, ...]:
        raise NotImplementedError(f"{self.name} has no decomposition")


class Runner(Protocol):
    """Runs a subgraph on positional arguments."""

    def __call__(self, graph: Graph, arguments: Sequence[Any], /) -> Sequence[Any]: ...


class Inliner(Protocol):
    """Emits a subgraph's nodes again, on new arguments, as the current pass would have them."""

    def __call__(self, b: Emitter, graph: Graph, arguments: Sequence[Value], /) -> list[Value]: ...


class ControlFlow(Op):
    """An op with closed subgraphs. Its kernel takes a ``Runner`` before the operands."""

    @property
    def pure(self) -> bool:  # type: ignore[override]
        return all(node.op.pure for graph in self.subgraphs for node in graph.nodes)

    @property
    def guards(self) -> bool:  # type: ignore[override]
        return any(node.op.guards for graph in self.subgraphs for node in graph.nodes)

    def rebuild(self, b: Emitter, inline: Inliner, *operands: Value) -> Sequence[Value]:
        """Emit the op again, tracing its subgraphs afresh for these operands."""
        raise NotImplementedError(f"{self.name} cannot be rebuilt")


def read_only(array: Array) -> Array:
    """A view that cannot be written to."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


@frozen(eq=False)
class Input(Op):
    """A value that the caller feeds. ``default`` stands in if the feed is left out."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    default: Array | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Input, (None if self.default is None else Portable(self.default),)


@frozen(eq=False)
class Constant(Op):
    """A tensor that is known when the graph is built."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    array: Array = field(converter=read_only)

    def infer(self, b: Emitter) -> Type:
        return TensorType.of(self.array)

    def evaluate(self) -> Array:
        return self.array

    def __reduce__(self) -> tuple[Any, ...]:
        return Constant, (Portable(self.array),)


def derived_from(base: type[Op]) -> list[type[Op]]:
    """Every op class below ``base``: the built-in ones, and those that users have defined."""
    import_ops()
    return [below for op in base.__subclasses__() for below in (op, *derived_from(op))]


def built_in_names() -> set[str]:
    return {op.name for op in derived_from(Op) if op.__module__.startswith("ir.ops.")}


def as_tuple(results: Any) -> tuple[Any, ...]:
    """A rule's results, however many there are."""
    return results if isinstance(results, tuple) else (results,)
