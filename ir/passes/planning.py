"""What a compiler with static buffers asks: which data decides shapes, and how large they get."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

import ir.ops as ops
from ir.building.symbolic_values import stated_formulas
from ir.core import dims
from ir.core.dims import Atom, Kind, Size
from ir.core.dims.polynomial import from_atom, terms_of
from ir.core.graph import Graph, Node, Value
from ir.core.types import VARYING, TensorType
from ir.ops.control import NO_LIMIT
from ir.ops.structural import STRUCTURAL
from ir.passes.cutting.cutter import data_operands


def static_inputs(graph: Graph) -> frozenset[str]:
    """The names of the inputs whose values, and not only whose shapes, decide some shape."""
    deciding = _deciding_values(graph, ())
    return frozenset(name for name, value in graph.inputs.items() if value in deciding)


def _deciding_values(graph: Graph, outputs: Iterable[Value]) -> set[Value]:
    """Those that decide a shape, or the values of ``outputs``."""
    deciding = set(outputs)
    opening = {node for node, _ in _new_symbols(graph)}
    for node in reversed(graph.nodes):
        op = node.op
        if not deciding.isdisjoint(node.outputs) and not isinstance(op, ops.ShapeOf):
            deciding.update(data_operands(node))
        is_open = node in opening or any(map(_is_open, node.outputs))
        if op.subgraphs:
            deciding.update(_deciding_operands(node, is_open))
        elif is_open and op.size_operands:
            deciding.update(node.inputs[position] for position in op.size_operands)
        elif node in opening and isinstance(op, ops.SequenceAt):
            deciding.add(node.inputs[1])
        elif node in opening and not isinstance(op, STRUCTURAL):
            deciding.update(node.inputs)
    return deciding


def _deciding_operands(node: Node, is_open: bool) -> Iterator[Value]:
    op = node.op
    if isinstance(op, ops.If):
        yield from node.inputs[:1] if is_open else ()
        for branch, arguments in zip(op.subgraphs, op.arguments(node.inputs[1:]), strict=True):
            inner = _deciding_values(branch, ())
            pairs = zip(arguments, branch.inputs.values(), strict=True)
            yield from (x for x, own in pairs if own in inner)
        return
    assert isinstance(op, ops.Scan | ops.While)
    state, drivers, _, captures = op.parts(node.inputs)
    inputs, outputs = list(op.body.inputs.values()), list(op.body.outputs.values())
    trips_matter = is_open and isinstance(op, ops.While)
    wanted, inner = {outputs[-1]} if trips_matter else set(), set[Value]()
    while (found := _deciding_values(op.body, wanted)) != inner:  # state passes it on
        inner = found
        wanted |= {outputs[i] for i in range(op.states) if inputs[i] in inner}
    yield from drivers if trips_matter else ()
    arguments = [*state, *(drivers if isinstance(op, ops.Scan) else [None]), *captures]
    yield from (x for x, own in zip(arguments, inputs, strict=True) if x and own in inner)


def _is_open(value: Value) -> bool:
    type = value.type
    while not isinstance(type, TensorType):
        if getattr(type, "length", 0) == VARYING:
            return True
        type = type.element
    return type.shape is None or VARYING in type.shape


def _new_symbols(graph: Graph) -> Iterator[tuple[Node, list[tuple[Atom, int, int]]]]:
    """Each node that gives symbols their meaning, and the result and the axis of each."""
    seen: set[Atom] = set()
    for value in graph.inputs.values():
        seen |= dims.variables_in(value.type.shape or ())
    for node in graph.nodes:
        found = []
        for position, value in enumerate(node.outputs):
            for axis, size in enumerate(value.type.shape or ()):
                if (atom := dims.as_atom(size)) and not atom.args and atom not in seen:
                    seen.add(atom)
                    found.append((atom, position, axis))
        if found:
            yield node, found


def upper_bounds(graph: Graph) -> dict[str, Size | None]:
    """For each symbol that data decides, a formula of the inputs' sizes as its limit, or None."""
    return {atom.name: bound for atom, bound in _bounds(graph, {}).items()}


def _bounds(graph: Graph, outer: Mapping[Atom, Size | None]) -> dict[Atom, Size | None]:
    bounds = dict(outer)
    for node, symbols in _new_symbols(graph):
        for subgraph in node.op.subgraphs:
            if not isinstance(node.op, ops.If):  # a loop's state may grow on each trip
                given = {v for x in node.inputs for v in dims.variables_in(x.type.shape or ())}
                own = (dims.variables_in(x.type.shape or ()) for x in subgraph.inputs.values())
                bounds |= dict.fromkeys(set[Atom]().union(*own) - given)
            bounds = _bounds(subgraph, bounds)
        for atom, position, axis in symbols:
            limit = _limit(node, position, axis)
            bounds[atom] = None if limit is None else highest(limit, bounds)
    return bounds


def _limit(node: Node, position: int, axis: int) -> Size | None:
    match op := node.op:
        case ops.Nonzero() | ops.Slice() | ops.TopK():
            return node.inputs[0].shape[axis]
        case ops.NonMaxSuppression():
            images, classes, count = node.inputs[1].shape
            each = dims.maximum(_stated(node.inputs[2])[0], 0)
            return images * classes * dims.minimum(count, each)
        case ops.Reshape() if node.inputs[0].tensor.static_size:
            return node.inputs[0].tensor.static_size
        case ops.If():
            results = (list(branch.outputs.values())[position] for branch in op.subgraphs)
            shapes = [result.type.shape or () for result in results]
            return dims.maximum(*(shape[axis] for shape in shapes)) if all(shapes) else None
        case ops.While() if position >= op.states and axis == 0:
            (limit,) = _stated(node.inputs[op.states + 1])
            return None if limit in (NO_LIMIT, 2**31 - 1) else dims.maximum(limit, 0)
        case ops.Broadcast() | ops.Iota() | ops.Reshape() | ops.RandomUniform():
            return _stated(node.inputs[-1])[axis]
    return None


def _stated(value: Value) -> Sequence[Size]:
    """An integer tensor's formulas, with ``VARYING`` for those that it lacks."""
    formulas = stated_formulas(value)
    return [VARYING] * (value.tensor.static_size or 1) if formulas is None else [*formulas.ravel()]


def highest(size: Size, bounds: Mapping[Atom, Size | None]) -> Size | None:
    """A formula without the symbols of ``bounds``, and without data, that is never less."""

    def is_fixed(part: Size) -> bool:
        return not dims.reads_data(part) and bounds.keys().isdisjoint(dims.variables_of(part))

    def of_atom(atom: Atom) -> Size | None:
        if is_fixed(from_atom(atom)):
            return from_atom(atom)
        if not atom.args:
            return bounds.get(atom)
        if atom.kind is Kind.FLOORDIV:
            top, divisor = highest(atom.args[0], bounds), atom.args[1]
            return top // divisor if top is not None and _is_number_above_0(divisor) else None
        options = atom.args[2:] if atom.kind in (Kind.IF_EQUAL, Kind.IF_AT_MOST) else atom.args
        found = [top for option in options if (top := highest(option, bounds)) is not None]
        if atom.kind is Kind.MIN:
            return dims.minimum(*found) if found else None
        return dims.maximum(*found) if len(found) == len(options) else None

    total: Size = 0
    for atoms, coefficient in terms_of(size):
        factors = list(map(from_atom, atoms))
        is_signed = not all(dims.at_most(0, factor).decide() for factor in factors)
        if all(map(is_fixed, factors)):
            total += coefficient * dims.product(factors)
        elif is_signed and (coefficient < 0 or len(atoms) > 1):
            return None
        elif coefficient > 0:
            tops = [top for atom in atoms if (top := of_atom(atom)) is not None]
            if len(tops) < len(atoms):
                return None
            total += coefficient * dims.product(tops)
    return total


def _is_number_above_0(size: Size) -> bool:
    return isinstance(size, int) and size > 0
