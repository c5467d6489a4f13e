"""The walk over a graph: it finds each node's operands, and calls its translator."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from attrs import evolve, field, frozen
from onnx import (
    FunctionProto,
    GraphProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
)

from ir import Builder, Origin, Value
from ir.core.dtypes import Array
from ir.core.errors import Hint, Option, OversizedError, TypingError, UnknownRankError
from opsets.engine.library import Library, Opsets
from opsets.engine.node import Attribute, Node
from opsets.engine.ordering import live_nodes, parameters, place_of
from opsets.engine.ranks import at_each_rank, misfit
from opsets.engine.registry import Translation
from opsets.engine.survey import require_depth
from opsets.engine.tensors import decode_tensor, name_of
from opsets.errors import ConversionError, InvalidModelError, LimitError, UnsupportedError

_DECLARE_SHAPES = Hint("If an input's shape decides it, declare that with {}.", (Option("shapes"),))


def initializers_of(graph: GraphProto) -> dict[str, TensorProto | SparseTensorProto]:
    found: dict[str, TensorProto | SparseTensorProto] = {}
    tensors: list[TensorProto | SparseTensorProto] = [*graph.initializer, *graph.sparse_initializer]
    for tensor in tensors:
        if (
            found.setdefault(name_of(tensor), tensor) is not tensor
            and found[name_of(tensor)] != tensor
        ):
            raise InvalidModelError(f"initializer {name_of(tensor)!r} is defined twice")
    return found


@frozen
class Scope:
    """The names of one graph or function body, and all else that its nodes can see."""

    library: Library
    model_path: Path | None
    opsets: Opsets
    values: dict[str, Value] = field(factory=dict)
    initializers: Mapping[str, TensorProto | SparseTensorProto] = field(factory=dict)
    builder: Builder | None = None
    parent: Scope | None = None
    arguments: Mapping[str, Attribute] | None = None
    """The attributes of the function call that is being inlined."""
    omitted: frozenset[str] = frozenset()
    """The function's inputs that the call leaves out."""
    prefix: str = ""
    """Sets the names inside one function call apart from those of another."""
    depth: int = 0

    def decode(self, tensor: TensorProto | SparseTensorProto) -> Array:
        return decode_tensor(tensor, self.model_path)

    def inline(self, b: Builder, graph: GraphProto, arguments: Sequence[Value]) -> list[Value]:
        """Translate a subgraph of one of this scope's nodes."""
        names = [item.name for item in parameters(graph, len(arguments))]
        if len(set(names)) < len(names):
            raise InvalidModelError(f"subgraph {graph.name!r} lists an input twice")
        inner = evolve(
            self._deeper(),
            values=dict(zip(names, arguments, strict=True)),
            initializers=initializers_of(graph),
            omitted=frozenset(),
            parent=self,
        )
        return inner.walk(b, graph.node, [output.name for output in graph.output])

    def walk(self, b: Builder, nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[Value]:
        scope = evolve(self, builder=b)
        outer_origin = b.origin
        for node in live_nodes(nodes, outputs):
            scope._visit(b, node)
        b.origin = outer_origin
        return [scope._result(name) for name in outputs]

    def _result(self, name: str) -> Value:
        if (value := self._look_up(name)) is None:
            raise InvalidModelError(f"input {name!r} is omitted, and cannot be an output")
        return value

    def _deeper(self) -> Scope:
        require_depth(self.depth + 1)  # a graph that is passed to a function escapes the survey
        return evolve(self, depth=self.depth + 1)

    def _look_up(self, name: str) -> Value | None:
        """The innermost value of this name, or None if that is an omitted input."""
        scope: Scope | None = self
        while scope:
            if name not in scope.values and name in scope.initializers and scope.builder:
                origin, scope.builder.origin = scope.builder.origin, None
                scope._define(name, scope.builder.constant(self.decode(scope.initializers[name])))
                scope.builder.origin = origin
            if name in scope.values:
                return scope.values[name]
            if name in scope.omitted:
                return None
            scope = scope.parent
        raise InvalidModelError(f"value {name!r} is not defined")

    def _define(self, name: str, value: Value) -> None:
        self.values[name] = value
        if value.name is None:
            value.name = self.prefix + name

    def _visit(self, b: Builder, proto: NodeProto) -> None:
        target = self.library.resolve(proto, self.opsets)
        outputs = _without_trailing_blanks(proto.output[:])
        origin = b.origin = Origin(
            proto.name and self.prefix + proto.name,
            proto.op_type,
            target.version if isinstance(target, Translation) else None,
            tuple(name and self.prefix + name for name in outputs),
        )
        try:
            operands = [self._look_up(name) if name else None for name in proto.input[:]]
            while operands and operands[-1] is None:
                operands.pop()
            attributes = self._attributes(proto)
            if isinstance(target, Translation):
                translate = partial(self._translate, target, proto, attributes)
                results = at_each_rank(b, operands, translate, proto)
            else:
                results = self._call(b, target, origin, operands, attributes)
            self._bind(outputs, results)
        except UnknownRankError as error:
            raise UnsupportedError(f"{origin}: {error.message}.", _DECLARE_SHAPES) from error
        except OversizedError as error:
            raise LimitError(f"{origin}: {error.message}") from error
        except TypingError as error:
            raise InvalidModelError(f"{origin}: {error.message}", error.hint) from error
        except ConversionError as error:
            raise type(error)(f"{origin}: {error.message}", error.hint) from error.__cause__
        except MemoryError as error:
            raise LimitError(f"{origin}: there is not enough memory to convert it") from error
        except (ArithmeticError, LookupError, ValueError) as error:
            raise InvalidModelError(f"{origin}: {misfit(error)}") from error

    def _attributes(self, proto: NodeProto) -> dict[str, Attribute]:
        """A reference to an attribute that the call omits is itself omitted."""
        found = (
            (a.name, self._argument(a.ref_attr_name) if a.ref_attr_name else Attribute(a, self))
            for a in proto.attribute[:]
            if a.name[:2] != "__"  # ONNX leaves such names to tools, for their own notes
        )
        return {name: attribute for name, attribute in found if attribute is not None}

    def _argument(self, name: str) -> Attribute | None:
        if self.arguments is None:
            raise InvalidModelError(f"it refers to attribute {name!r}, but is in no function")
        return self.arguments.get(name)

    def _bind(self, outputs: Sequence[str], results: Sequence[Value | None]) -> None:
        for position, name in enumerate(outputs):
            if not name:
                continue
            if position >= len(results) or (value := results[position]) is None:
                raise InvalidModelError(f"it cannot make output {name!r}")
            if name in self.values or name in self.initializers:
                raise InvalidModelError(f"value {name!r} is defined twice")
            self._define(name, value)

    def _translate(
        self,
        translation: Translation,
        proto: NodeProto,
        attributes: Mapping[str, Attribute],
        b: Builder,
        operands: Sequence[Value | None],
    ) -> Sequence[Value | None]:
        schema, outputs = translation.schema, proto.output[:]
        bound: dict[str, str] = {}
        departures: list[str] = []
        if schema:
            protos = {name: given.proto for name, given in attributes.items()}
            schema.inputs.check_count(len(operands), len(proto.input))
            schema.inputs.check_given(operands)
            schema.outputs.check_count(len(_without_trailing_blanks(outputs)), len(outputs))
            schema.check_attributes(protos)
            departures += schema.departures(protos)
            schema.inputs.check_types(operands, bound)
        node = Node(operands, attributes, outputs, schema, self)
        made = translation.translator(b, node)
        if not isinstance(made, Value | Sequence):
            found = type(made).__name__
            raise TypeError(f"the translator of {proto.op_type} gives a {found}, not an ir.Value")
        results = [made] if isinstance(made, Value) else made[: len(outputs)]
        for lost in node._unread():
            what = f"attribute {lost!r}" if isinstance(lost, str) else f"input {lost}"
            raise UnsupportedError(f"{what} is not supported")
        if schema:
            try:
                schema.outputs.check_types(results, bound)
            except InvalidModelError:
                if proto.op_type != "Constant":  # exporters wrote integers before opset 9
                    raise
                departures.append("this element type is not standard at its opset")
        for what in departures + node._departures:
            self.library.departures.note(f"{proto.op_type}: {what}", place_of(proto))
        return results

    def _call(
        self,
        b: Builder,
        function: FunctionProto,
        origin: Origin,
        operands: Sequence[Value | None],
        attributes: Mapping[str, Attribute],
    ) -> Sequence[Value | None]:
        if len(operands) > len(function.input):
            raise InvalidModelError(
                f"it has {len(operands)} inputs, and the function takes {len(function.input)}"
            )
        if len(set(function.input)) < len(function.input):
            raise InvalidModelError("the function lists an input twice")
        given = zip(function.input, operands, strict=False)
        values = {name: value for name, value in given if value is not None}
        inner = evolve(
            self._deeper(),
            opsets=self.library.opsets_of(function),
            values=values,
            omitted=frozenset(function.input) - values.keys(),
            initializers={},
            parent=None,
            arguments=attributes,
            prefix=f"{origin.label}/",
        )
        # A default that is a graph is written in the function, and sees its names.
        defaults = {a.name: Attribute(a, inner) for a in function.attribute_proto}
        inner = evolve(inner, arguments={**defaults, **attributes})
        # An output that the call omits may well need an input that it omits.
        wanted = [
            name for name, given in zip(function.output, origin.outputs, strict=False) if given
        ]
        results = dict(zip(wanted, inner.walk(b, function.node, wanted), strict=True))
        for value in set(results.values()).difference(operands):
            if value.name and value.name.startswith(inner.prefix):
                value.name = None  # the caller's name for it is the one that users know
        return [results.get(name) for name in function.output]


def _without_trailing_blanks(names: Iterable[str]) -> list[str]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return kept
