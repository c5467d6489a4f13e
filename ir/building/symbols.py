"""The variables that a builder knows, and the values from which a run reads them."""

from __future__ import annotations

import math
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from attrs import evolve

from ir.building import floats, symbolic_values
from ir.building.wrapping import Wrapping
from ir.core import dims, dtypes
from ir.core.dims import Atom, Condition, Dim, Facts, Size
from ir.core.dtypes import Array, DType
from ir.core.errors import OversizedError, TypingError, UnknownRankError
from ir.core.graph import FITS_INT32, Value
from ir.core.op import Op
from ir.core.types import VARYING, TensorType, Type, map_sizes
from ir.ops.convert import Cast
from ir.ops.sizes import Sizes, Source

_MOST_AXES = 64  # NumPy's limit
_MOST_ELEMENTS = 2**16
_SIZE_DTYPES = (dtypes.INT32, dtypes.INT64)
_LOOK_BACK = 16  # nodes that are searched for the formula of a tensor that is read from data


class Symbols:
    """One graph's scope. A subgraph's scope sees its parent's, and adds nothing to it."""

    def __init__(self, require: Callable[[Condition, str], None], parent: Symbols | None) -> None:
        self._require = require
        self.facts: Facts = parent.facts.branch() if parent else Facts()
        self._sources: ChainMap[Atom, tuple[Value, int]] = ChainMap()
        self._formulas: ChainMap[Value, Array] = ChainMap()
        self._stand_ins: ChainMap[Size, Dim] = ChainMap()
        self._visible_sizes: set[Size] = set()
        self._settled_at: dict[Type, int] = {}
        self._names: Counter[str] = Counter()
        self._outer: dict[Value, Value] = {}
        self._root: Symbols = parent._root if parent else self
        self.wrapping: Wrapping = Wrapping(self._dtype_of, parent.wrapping if parent else None)
        if parent:
            self._sources = parent._sources.new_child()
            self._formulas = parent._formulas.new_child()
            self._stand_ins = parent._stand_ins.new_child()
            self._names, self._outer = parent._names, parent._outer

    def declare(self, value: Value) -> None:
        """Let an input define the symbols that it is the first to have."""
        for axis, size in enumerate(value.type.shape or ()):
            atom = dims.as_atom(size)
            if atom and atom.kind is dims.Kind.SYMBOL and atom not in self._sources:
                self._names[atom.name] += 1
                self._define(atom, value, axis)

    def captured(self, inner: Value, outer: Value) -> None:
        self._outer[inner] = outer

    def settle(self, values: Iterable[Value], label: str) -> None:
        """Simplify the sizes of one node's results, and give a symbol to each with no formula."""
        named: dict[Size, Dim] = {}
        for value in values:
            type = value.type
            if not isinstance(type, TensorType) or type.cases:
                value.type = map_sizes(type, self._visible)
                continue
            require_few_axes(len(type.shape or ()))
            if math.prod(n for n in type.shape or () if isinstance(n, int) and n) >= 2**63:
                raise OversizedError("its result has more elements than int64 can count")
            if not all(map(self._is_settled, type.shape or ())):
                axes = enumerate(value.shape)
                shape = [self._settled(size, value, axis, label, named) for axis, size in axes]
                value.type = evolve(type, shape=shape)
            elif type.shape is not None:
                self._settled_at[type] = self.facts.revision

    def is_settled(self, type: Type) -> bool:
        """Whether ``settle`` has seen the type, and would again leave it as it is."""
        return self._settled_at.get(type) == self.facts.revision

    def _is_settled(self, size: Size) -> bool:
        return isinstance(size, int) or (
            size in self._visible_sizes and self.facts.simplify(size) == size
        )

    def _settled(
        self, size: Size, value: Value, axis: int, label: str, named: dict[Size, Dim]
    ) -> Size:
        size = self.facts.simplify(size)
        if self.follows_from_shapes(size) and not dims.is_unwieldy(size):
            if self.facts.decide(exists := dims.at_most(0, size)) is None:
                self.facts.assume(exists)  # as after a branch, whose own checks made it so
            self._visible_sizes.add(size)
            return size
        if (earlier := named.get(size, self._stand_ins.get(size))) is not None:
            return earlier
        fresh = dims.symbol(self._unique(f"{label}:{axis}"))
        (atom,) = dims.variables_of(fresh)
        self._define(atom, value, axis)
        if self._knows(size):
            self._stand_ins[size] = fresh
            if dims.reads_data(size):
                self.facts.assume(dims.equal(fresh, size))
        elif dims.variables_of(size).isdisjoint(dims.variables_of(VARYING)):
            named[size] = fresh  # a subgraph's formula: the same wherever this node has it
        elif (capped := dims.as_atom(size)) and capped.kind is dims.Kind.MIN:
            for limit in filter(self._knows, capped.args):  # no formula, but an upper limit
                self.facts.assume(dims.at_most(fresh, limit))
        return fresh

    def _visible(self, size: Size) -> Size:
        size = self.facts.simplify(size)
        return size if self.follows_from_shapes(size) and not dims.is_unwieldy(size) else VARYING

    def follows_from_shapes(self, size: Size) -> bool:
        return self._knows(size) and not dims.reads_data(size)

    def _knows(self, size: Size) -> bool:
        return isinstance(size, int) or all(v in self._sources for v in dims.variables_of(size))

    def _define(self, variable: Atom, value: Value, index: int) -> None:
        self._sources[variable] = value, index
        self.facts.declare(variable)

    def _unique(self, name: str) -> str:
        while self._names[name]:
            self._names[name] += 1
            name = f"{name}.{self._names[name]}"
        self._names[name] += 1
        return name

    def original(self, value: Value) -> Value:
        """The outermost value that a captured one stands for."""
        while value in self._outer:
            value = self._outer[value]
        return value

    def formulas(self, value: Value, look_back: int = _LOOK_BACK) -> Array:
        """An integer tensor's elements. Each with no formula, or that may wrap, is a variable."""
        value = self.original(value)
        found, dtype = self._as_written(value, look_back), value.dtype
        sizes = [
            size
            if self.wrapping.fits(size, dtype)
            else self.wrapping.variable(size, dtype, partial(self._element, value, index))
            for index, size in enumerate(found.ravel())
        ]
        return symbolic_values.as_formulas(sizes, found.shape)

    def sizes(self, value: Value, look_back: int = _LOOK_BACK) -> Array:
        """The elements of a tensor that is used as sizes, and so is taken not to wrap."""
        read = self._as_written if value.dtype == dtypes.INT64 else self.formulas
        found = read(self.original(value), look_back)
        return symbolic_values.as_formulas(list(map(self._as_size, found.ravel())), found.shape)

    def _as_size(self, formula: Size) -> Size:
        return self.facts.simplify(self.wrapping.unwrapped(formula, self._demand_fit))

    def _demand_fit(self, limit: Condition) -> bool:
        """A subgraph leaves the demand to the main graph if it can, and so needs no check."""
        if (answer := self.facts.decide(limit)) is not None:
            return answer
        is_outer = all(map(self._root.follows_from_shapes, (limit.left, limit.right)))
        (self._root if is_outer else self)._require(limit, FITS_INT32)
        self.facts.assume(limit)
        return True

    def evaluate_symbolic(self, op: Op, operands: Sequence[Array], dtype: DType) -> Array | None:
        found = symbolic_values.evaluate(op, operands, dtype)
        if found is None or any(self.wrapping.is_meant_to_wrap(x, dtype) for x in found.ravel()):
            return None
        return found

    def _as_written(self, value: Value, look_back: int) -> Array:
        if value.dtype not in dtypes.INTEGERS and value.dtype != dtypes.BOOL:
            raise TypingError(f"{value.type} cannot hold sizes or indices")
        found = symbolic_values.stated_formulas(value)
        if found is not None:
            return found
        if value not in self._formulas:
            node = value.producer
            if look_back and symbolic_values.can_evaluate(node.op, node.inputs, [value.type]):
                operands = [self._operand(operand, look_back - 1) for operand in node.inputs]
                found = self.evaluate_symbolic(node.op, operands, value.dtype)
            elif look_back and isinstance(node.op, Cast) and value.dtype in _SIZE_DTYPES:
                found = self._through_floats(node.inputs[0], look_back - 1)
            self._formulas[value] = self._elements(value) if found is None else found
        return self._formulas[value]

    def _operand(self, value: Value, look_back: int) -> Array:
        """What has been required since a formula grew too long to follow may shorten it again."""
        found = self.formulas(value, look_back)
        return symbolic_values.as_formulas(list(map(self._as_size, found.ravel())), found.shape)

    def _through_floats(self, value: Value, look_back: int) -> Array | None:
        """Only a tensor that is used as sizes is followed, since that puts limits on the inputs."""
        found = floats.truncated(value, lambda x: self._operand(x, look_back), self.original)
        if found is None:
            return None
        formulas, limits = found
        if not all(self.facts.decide(limit) or floats.is_roomy(limit) for limit in limits):
            return None
        if any(self.facts.decide(limit) is False for limit in limits):
            return None
        for limit in limits:
            self._require(limit, "a size that is computed in floats must come out exactly")
        return formulas

    def _elements(self, value: Value) -> Array:
        shape, count = value.tensor.static_shape, value.tensor.static_size
        name = value.name or value.producer.op.name
        if shape is None or count is None:
            raise UnknownRankError(f"the length of {name!r} is needed, but it is {value.type}")
        if count > _MOST_ELEMENTS:
            raise OversizedError(f"{name!r} has {count:,} sizes; the limit is {_MOST_ELEMENTS:,}")
        return symbolic_values.as_formulas([self._element(value, i) for i in range(count)], shape)

    def _element(self, value: Value, index: int) -> Dim:
        element = dims.element(self._unique(f"{value.name or value.producer.op.name}[{index}]"))
        (variable,) = element.variables
        self._define(variable, value, index)
        return element

    def _dtype_of(self, variable: Atom) -> DType:
        return self._sources[variable][0].dtype

    def reader(
        self, formulas: Iterable[Size], shape: tuple[int, ...], dtype: DType
    ) -> tuple[Sizes, list[Value]]:
        """The op that evaluates formulas in a run, and its operands."""
        formulas = tuple(formulas)
        operands: dict[Value, int] = {}
        sources = []
        variables = {variable for size in formulas for variable in dims.variables_of(size)}
        for variable in sorted(variables, key=str):
            if variable not in self._sources:
                raise TypingError(f"no value gives the size {variable}")
            value, index = self._sources[variable]
            sources.append(Source(variable, operands.setdefault(value, len(operands)), index))
        return Sizes(formulas, shape, dtype, tuple(sources)), list(operands)


def require_few_axes(rank: int) -> None:
    if rank > _MOST_AXES:
        raise OversizedError(f"its result has {rank} axes, and the most is {_MOST_AXES}")


def facts_about(inputs: Iterable[Value]) -> Facts:
    """Nothing yet but the order of the inputs' symbols."""
    facts = Facts()
    for value in inputs:
        for size in value.type.shape or ():
            if atom := dims.as_atom(size):
                facts.declare(atom)
    return facts
