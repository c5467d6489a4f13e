"""What an op is, and the two ops that start a graph."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache
from itertools import permutations
from typing import Any, ClassVar, NamedTuple, TypeVar, get_args, get_type_hints

import numpy as np
from attrs import field, frozen

from ir.core import dtypes
from ir.core.dims import Size
from ir.core.dtypes import Array
from ir.core.errors import TypingError
from ir.core.mapped import Portable
from ir.core.types import TensorType, Type

F = TypeVar("F", bound=Callable[..., Any])

BUILT_IN: dict[str, type[Op]] = {}
"""The classes of ``ir.ops``, and their bases, by name."""


@frozen
class Op:
    """A primitive: its attributes are fields, and its rules are methods.

    Every rule takes the operands as positional arguments. A rule gives a single result as it is,
    and any other number of results as a tuple. ``b`` is an ``Emitter``.
    """

    name: ClassVar[str]
    """The class name in snake case."""

    widens: ClassVar[bool] = False
    """The kernel and the decomposition see narrow floats as float32; results are rounded once."""

    pure: ClassVar[bool] = True
    """False for a random op, which is never folded or merged."""

    expands: ClassVar[bool] = False
    """True for an op that unpacks compact data, which is never folded."""

    only_moves: ClassVar[bool] = False
    """True if ``evaluate_symbolic`` only moves elements, and so serves any dtype."""

    guards: ClassVar[bool] = False
    """True for an op that must run although nothing reads it."""

    size_operands: ClassVar[tuple[int, ...]] = ()
    """The positions of the operands that hold sizes, which an ``Executor`` passes as plain ints."""

    fallbacks: ClassVar[tuple[Callable[..., Any], ...]] = ()
    """Other spellings, best first, for a target that lacks the op or some form of it.

    Each is written as ``decompose`` is, and gives None where it does not apply.
    """

    forms: ClassVar[tuple[Callable[..., Any], ...]] = ()
    """Fallbacks that end in a plainer form of the op itself, for a target that has it under a test.

    As few are applied as will do, in this order.
    """

    def __init_subclass__(cls) -> None:
        if "name" not in cls.__dict__:
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()
        # Backends and passes know an op by its name, and would take one for the other.
        if not cls.is_built_in() and cls.name in BUILT_IN:
            raise TypeError(
                f"{cls.name!r} is the name of a built-in op; "
                f'give {cls.__name__} another, as in name = "my_{cls.name}"'
            )
        for given, alias in permutations(("evaluate_symbolic", "follow")):
            if given in cls.__dict__:
                setattr(cls, alias, cls.__dict__[given])
        if cls.__module__.startswith("ir.ops."):
            BUILT_IN[cls.name] = cls

    def __attrs_post_init__(self) -> None:
        for attribute in self.__attrs_attrs__:
            value = getattr(self, attribute.name)
            if type(value) in (list, range, str, type) and self.is_built_in():
                hint = _hints(type(self))[attribute.name]
                object.__setattr__(self, attribute.name, _stored(value, hint))

    def infer(self, b: Any, *operands: Any, **_: Any) -> Type | tuple[Type, ...]:
        """The result types, given the operand values. Demands on sizes go to ``b.require``."""
        raise NotImplementedError(f"{self.name} has no type rule")

    def evaluate(self, *operands: Any, **_: Any) -> Any:
        """The op's definition in NumPy. It never writes to an operand, and may return a view."""
        raise NotImplementedError(f"{self.name} has no kernel")

    def simplify(self, b: Any, *operands: Any, **_: Any) -> Any:
        """Values that are exactly the results and are cheaper to get, if there are any."""
        return None

    def evaluate_symbolic(self, *operands: Any, **_: Any) -> Array | Size | None:
        """The kernel on small integer tensors whose elements are formulas, as object arrays."""
        return None

    follow = evaluate_symbolic

    def batch(self, b: Any, *operands: Any, **_: Any) -> Any:
        """The op on a whole batch. Its operands are ``Batched``; if it is pure, not all are shared.

        None leaves the work to the decomposition or, last of all, to a loop over the samples.
        """
        return None

    def flops(self, operands: Sequence[Any], results: Sequence[Any]) -> Size:
        """Arithmetic operations in one run; a multiply-add counts as two."""
        return 0

    @property
    def subgraphs(self) -> tuple[Any, ...]:
        return ()

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("ir.")

    @classmethod
    @cache
    def operand_names(cls) -> tuple[str, ...]:
        """From the first rule that names them all. A ``*`` marks any number of them."""
        if isinstance(function := getattr(cls, "function", None), np.ufunc):
            return ("x", "y")[: function.nin]
        rules = (getattr(cls, rule, None) for rule in ("infer", "decompose", "evaluate", "formula"))
        lists = [_parameters(rule) for rule in rules if rule]
        return next((names for names in lists if "*" not in "".join(names)), lists[0])

    @classmethod
    def defines(cls, rule: str) -> bool:
        """Whether the op has a rule of its own by that name."""
        return getattr(cls, rule) is not getattr(Op, rule)


_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def _stored(value: Any, hint: Any) -> Any:
    """An attribute as people write it: a list for a tuple, a word for a choice or a dtype."""
    if isinstance(value, list | range):
        return tuple(_stored(item, None) for item in value)
    if hint == dtypes.DType:
        return dtypes.named(value)
    for choice in (hint, *get_args(hint)):
        if isinstance(choice, type) and issubclass(choice, Enum):
            if value not in (words := [member.value for member in choice]):
                raise TypingError(f"{value!r} is not one of {', '.join(words)}")
            return choice(value)
    return value


def _parameters(rule: Callable[..., object]) -> tuple[str, ...]:
    return tuple(
        "*" * (p.kind is p.VAR_POSITIONAL) + p.name
        for p in inspect.signature(rule).parameters.values()
        if p.kind is not p.VAR_KEYWORD and p.name not in ("self", "b")
    )


class Composite(Op):
    """An op that can be spelled in simpler ones. Without a kernel, that is how it is run."""

    def decompose(self, b: Any, *operands: Any, **_: Any) -> Any:
        raise NotImplementedError(f"{self.name} has no decomposition")


def exact(fallback: F) -> F:
    """Marks a fallback that rounds no more than the op, and so takes narrow floats as they are."""
    fallback.is_exact = True  # type: ignore[attr-defined]
    return fallback


def from_types(infer: F) -> F:
    """Marks a type rule that reads only types and size operands, so that its answers are kept."""
    infer.is_from_types = True  # type: ignore[attr-defined]
    return infer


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
    source: str | Folding | None = field(default=None, init=False, repr=False)
    """The name of the weight that it is, or how it was folded from weights. No file keeps this."""

    @staticmethod
    def sourced(array: Array, source: str | Folding | None) -> Constant:
        constant = Constant(array)
        object.__setattr__(constant, "source", source)
        return constant

    def infer(self, b: Any) -> Type:
        return TensorType.of(self.array)

    def evaluate(self) -> Array:
        return self.array

    def __reduce__(self) -> tuple[Any, ...]:
        return Constant.sourced, (Portable(self.array), self.source)


class Folding(NamedTuple):
    """A constant is result ``position`` of ``op`` on others, the last of ``depth`` such steps."""

    op: Op
    operands: tuple[Constant, ...]
    position: int
    depth: int


def built_in(name: str, /, *attributes: Any, **named: Any) -> Op:
    return BUILT_IN[name](*attributes, **named) if attributes or named else _plain(name)


@cache
def _plain(name: str) -> Op:
    return BUILT_IN[name]()


def derived_from(base: type[Op]) -> list[type[Op]]:
    """Every op class below ``base``: the built-in ones, and those that users have defined."""
    return [below for op in base.__subclasses__() for below in (op, *derived_from(op))]


def as_tuple(results: Any) -> tuple[Any, ...]:
    """A rule's results, however many there are."""
    return results if isinstance(results, tuple) else (results,)
