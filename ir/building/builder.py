"""The builder: it types, folds and simplifies each op as it is emitted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from attrs import evolve
from numpy.typing import ArrayLike, DTypeLike

from ir.building import symbolic_values
from ir.building.folding import Allowance, Folded, as_constants, fold, may_be_weight
from ir.building.methods import OpMethods
from ir.building.symbols import Symbols, facts_about
from ir.core import dims
from ir.core.dims import Atom, Condition, Size
from ir.core.dims.comparisons import Ordering
from ir.core.dtypes import BOOL, INT64, STRING, Array, DType
from ir.core.emitter.essentials import Closure, Site
from ir.core.errors import TypingError
from ir.core.graph import Constraint, Graph, Node, Origin, Value
from ir.core.liveness import live_nodes
from ir.core.op import Constant, Input, Op, as_tuple, read_only
from ir.core.types import Shape, TensorType, Type
from ir.ops.sizes import Check, Sizes

_SHARED_CONSTANT_SIZE = 16
_KNOWN_OR_CAPTURED = (Constant, Sizes, Input)


class Builder(OpMethods):
    """Makes one graph. ``origin`` is given to each node that is emitted while it is set."""

    def __init__(self, name: str = "main", parent: Builder | None = None) -> None:
        self.origin: Origin | None = parent.origin if parent else None
        self._name = name
        self._parent = parent
        self._is_nested = parent is not None
        self._symbols: Symbols = Symbols(self.require, parent._symbols if parent else None)
        self._nodes: dict[Node, None] = {}
        self._inputs: dict[str, Value] = {}
        self._captures: dict[Value, Value] = {}
        self._input_symbols: set[Atom] = set()
        self._constraints: list[Constraint] = []
        self._emitted: dict[Hashable, tuple[Value, ...]] = {}
        self._inferred: dict[Hashable, Sequence[Type]] = {}
        self._of_formulas: dict[Hashable, tuple[Value, int]] = {}
        self._withheld: dict[Value, Folded] = parent._withheld if parent else {}
        self._allowance: Allowance = parent._allowance if parent else Allowance()
        self._site = Site()
        self._sites_taken: Counter[Origin | None] = Counter()

    @property
    def inputs(self) -> Mapping[str, Value]:
        """Those of the outermost graph."""
        return self._parent.inputs if self._parent else MappingProxyType(self._inputs)

    @property
    def revision(self) -> int:
        """What is worked out from formulas is the same for as long as this is."""
        return self._symbols.facts.revision

    def is_shared(self, value: Value) -> bool:
        """Whether it is a tensor of formulas or a constant of the kind that is made only once."""
        if isinstance(op := value.producer.op, Constant) and op.array.size <= _SHARED_CONSTANT_SIZE:
            return self._emitted.get(_content(op.array)) == (value,)
        return isinstance(op, Sizes)

    def input(self, name: str, type: Type, default: Array | None = None) -> Value:
        op = Input(None if default is None else read_only(default))
        (value,) = self._add(Node(op, (), [type], None))
        value.name = name
        self._inputs[_unused(name, self._inputs)] = value
        if not self._is_nested:
            self._symbols.declare(value)
        if self._is_nested or any(map(dims.reads_data, type.shape or ())):
            self._symbols.settle([value], name)
        self._input_symbols.update(*map(dims.variables_of, value.type.shape or ()))
        return value

    def constant(self, array: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        array = np.asarray(array, dtype)
        if array.size > _SHARED_CONSTANT_SIZE or array.dtype == STRING:
            return self._add_constant(Constant(array))
        key = _content(array)
        if key not in self._emitted:
            self._emitted[key] = (self._add_constant(Constant(array)),)
        return self._emitted[key][0]

    def weight(self, name: str, array: Array) -> Value:
        """A constant that is not merged with an equal one, and that ``expose_weights`` can find."""
        (value,) = self.apply(Constant.sourced(array, name if may_be_weight(array) else None))
        value.name = value.name or name
        return value

    def apply(self, op: Op, *operands: Value) -> tuple[Value, ...]:
        if isinstance(op, Constant):
            shared = op.array.size <= _SHARED_CONSTANT_SIZE and op.source is None
            return (self.constant(op.array) if shared else self._add_constant(op),)
        if op.size_operands:
            numbered = enumerate(operands)
            operands = tuple(
                [self._unwrapped(x) if i in op.size_operands else x for i, x in numbered]
            )
        if not op.pure:
            return self._append(op, operands, self._infer(op, operands))
        key = op, operands
        if (results := self._emitted.get(key)) is None:
            results = self._emitted[key] = self._cheapest(op, operands)
        return results

    def emitted(self, op: Op, *operands: Value) -> tuple[Value, ...] | None:
        """The op's results, if this graph has them already."""
        return self._emitted.get((op, operands))

    def _unwrapped(self, sizes: Value) -> Value:
        """A size operand with the formulas that the op's type rule sees in it."""
        op = sizes.producer.op
        if isinstance(op, Sizes) and any(map(self._symbols.wrapping.stands_in, op.formulas)):
            return self.from_sizes(self.sizes(sizes), op.shape, op.dtype)
        return sizes

    def _infer(self, op: Op, operands: Sequence[Value]) -> Sequence[Type]:
        if not hasattr(op.infer, "is_from_types"):
            return as_tuple(op.infer(self, *operands))
        seen: list[Type | Value] = [x.type for x in operands]
        for position in op.size_operands:
            seen[position] = operands[position]
        key = op, self._symbols.facts.revision, *seen
        if (types := self._inferred.get(key)) is None:
            types = as_tuple(op.infer(self, *operands))
            if all(x.type.shape is not None for x in operands):  # equal types may differ in cases
                self._inferred[key] = types
        return types

    def _cheapest(self, op: Op, operands: tuple[Value, ...]) -> tuple[Value, ...]:
        types = self._infer(op, operands)
        if (simpler := op.simplify(self, *operands)) is not None:
            return as_tuple(simpler)
        for operand in operands:  # most come from the feeds, and not from constants and sizes alone
            is_source = isinstance(operand.producer.op, _KNOWN_OR_CAPTURED)
            if not is_source and operand not in self._allowance.unfolded:
                return self._append(op, operands, types)
        folded = fold(op, operands, types, self._withheld, self._allowance)
        if folded is not None and all(result.may_be_stored for result in folded):
            constants = as_constants(op, operands, folded)
            return tuple(self.apply(constant)[0] for constant in constants)
        if symbolic_values.can_evaluate(op, operands, types) and all(
            operand.constant is not None or self.is_symbolic(operand) for operand in operands
        ):
            dtype = types[0].dtype
            formulas = self._symbols.evaluate_symbolic(
                op, list(map(self._symbols.formulas, operands)), dtype
            )
            if formulas is not None:
                return (self.from_sizes(formulas.ravel(), formulas.shape, dtype),)
        results = self._append(op, operands, types)
        self._allowance.leave_to_run(op, operands, results)
        if folded:
            self._withheld.update(zip(results, folded, strict=True))
        return results

    def require(self, condition: Condition | Ordering | bool, reason: str = "") -> None:
        """A comparison of sizes will do, as in ``b.require(x.shape[0] == 8)``."""
        if not isinstance(condition, Condition):
            condition = dims.as_condition(condition)
        if not reason:
            reason = f"{condition} is required" if condition.variables else "a requirement is false"
        answer = self.decide(condition)
        if answer:
            return
        facts = self._symbols.facts
        if answer is False:
            if not self._is_nested:
                raise TypingError(reason)
            self._append(Check(reason), [self.constant(False)], ())  # the subgraph may never run
            return
        plain = facts.restate(condition)
        if not self._is_nested and plain.variables <= self._input_symbols:
            self._constraints.append(Constraint(plain, reason, self.origin))
        else:
            self._append(Check(reason), [self.from_sizes([dims.indicator(plain)], (), BOOL)], ())
        facts.assume(plain)

    def decide(self, condition: Condition) -> bool | None:
        return self._symbols.facts.decide(condition)

    def can_fail(self, condition: Condition) -> bool:
        return self._symbols.facts.can_fail(condition)

    def simplify(self, size: Size) -> Size:
        return self._symbols.facts.simplify(size)

    def sizes(self, value: Value) -> tuple[Size, ...]:
        if (array := value.constant) is not None and array.dtype == INT64:
            return tuple(array.ravel().tolist())
        match value.producer.op:
            case Sizes(formulas, _, dtype) if dtype == INT64:
                if not any(map(dims.reads_data, formulas)):  # so nothing in them has wrapped
                    return tuple(map(self._symbols.facts.simplify, formulas))
        return tuple(self._symbols.sizes(value).ravel())

    def formulas(self, value: Value) -> tuple[Size, ...]:
        return tuple(map(self.simplify, self._symbols.formulas(value).ravel()))

    def from_sizes(self, formulas: Iterable[Size], shape: tuple[int, ...], dtype: DType) -> Value:
        key = (formulas := tuple(formulas)), tuple(shape), dtype
        value, revision = self._of_formulas.get(key, (None, None))
        if value is None or revision != self.revision:
            value = self._from_sizes(formulas, shape, dtype)
            self._of_formulas[key] = value, self.revision
        return value

    def _from_sizes(self, formulas: Shape, shape: tuple[int, ...], dtype: DType) -> Value:
        plain = (self._symbols.wrapping.congruent(size, dtype) for size in formulas)
        sizes = [symbolic_values.wrapped(self.simplify(size), dtype) for size in plain]
        if all(isinstance(size, int) for size in sizes):
            return self.constant(np.array(sizes, dtype).reshape(shape))
        op, operands = self._symbols.reader(sizes, shape, dtype)
        key = op, tuple(operands)
        if key not in self._emitted:
            self._emitted[key] = self._append(op, operands, [TensorType(dtype, shape)])
        return self._emitted[key][0]

    def is_symbolic(self, value: Value) -> bool:
        return isinstance(self._symbols.original(value).producer.op, Sizes)

    def knows(self, size: Size) -> bool:
        return self._symbols.follows_from_shapes(size)

    def next_site(self) -> Site:
        self._sites_taken[self.origin] += 1
        return self._site.within[self._name, self.origin, self._sites_taken[self.origin]]

    def nested(self, name: str, site: Site | None = None, given: Condition | None = None) -> Self:
        inner = type(self)(name, self)
        inner._site = site or inner._site
        if given is not None:
            inner._symbols.facts.assume(given)
        return inner

    def close(self, results: Sequence[Value]) -> Closure:
        outputs: dict[str, Value] = {}
        for value in map(self._local, results):
            outputs[_unused(value.name or "result", outputs)] = value
        nodes = self._live(outputs.values())
        live = set(nodes)
        used = {
            o: i for o, i in self._captures.items() if i.producer in live and i.constant is None
        }
        inputs = dict(self._inputs)
        for inner in used.values():
            inputs[_unused(inner.name or "captured", inputs)] = inner
        return Closure(Graph(nodes, inputs, outputs, name=self._name), tuple(used))

    def finish(
        self, outputs: Mapping[str, Value], metadata: Mapping[str, Any] | None = None
    ) -> Graph:
        """The graph, without the nodes on which no output or check depends."""
        nodes = self._live(outputs.values())
        constraints = _needed(self._constraints, facts_about(self._inputs.values()))
        return Graph(nodes, self._inputs, outputs, constraints, self._name, metadata)

    def _live(self, outputs: Iterable[Value]) -> list[Node]:
        return live_nodes(self._nodes, [*outputs, *self._inputs.values()])

    def _append(
        self, op: Op, operands: Sequence[Value], types: Sequence[Type]
    ) -> tuple[Value, ...]:
        for operand in operands:
            if operand.producer not in self._nodes:
                operands = tuple(map(self._local, operands))
                break
        node = Node(op, operands, types, self.origin)
        for type in types:
            if not self._symbols.is_settled(type):
                self._symbols.settle(node.outputs, self.origin.label if self.origin else op.name)
                break
        return self._add(node)

    def _add(self, node: Node) -> tuple[Value, ...]:
        self._nodes[node] = None
        return node.outputs

    def _add_constant(self, op: Constant) -> Value:
        return self._add(Node(op, (), [TensorType.of(op.array)], self.origin))[0]

    def require_defined(self, value: Value) -> None:
        scope: Builder | None = self
        while scope and value.producer not in scope._nodes:
            scope = scope._parent
        if not scope:
            raise TypingError(f"{value!r} is used before definition, or belongs to another graph")

    def _local(self, value: Value) -> Value:
        """The value itself or, if it belongs to an enclosing graph, what stands for it here."""
        if value.producer in self._nodes:
            return value
        if value not in self._captures:
            self.require_defined(value)
            op = value.producer.op if value.constant is not None else Input()
            (inner,) = self._add(Node(op, (), [value.type], value.producer.origin))
            inner.name = value.name
            self._captures[value] = inner
            self._symbols.captured(inner, value)
        return self._captures[value]


def _content(array: Array) -> Hashable:
    return array.dtype, array.shape, array.tobytes()


def _needed(constraints: Sequence[Constraint], facts: dims.Facts) -> list[Constraint]:
    """Each put plainly, or dropped, given the later ones; the earlier have had their say."""
    needed = []
    for constraint in reversed(constraints):
        if not facts.decide(constraint.condition):
            plain = facts.restate(constraint.condition)
            facts.assume(plain)
            shorter = len(str(plain)) < len(str(constraint))
            needed.append(evolve(constraint, condition=plain) if shorter else constraint)
    return needed[::-1]


def _unused(name: str, taken: Mapping[str, object]) -> str:
    while name in taken:
        name = f"{name}.{len(taken)}"
    return name
