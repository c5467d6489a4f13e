"""The walk over a graph: it finds each node's operands, and calls its translator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import evolve, field, frozen
from onnx import (
    FunctionProto,
    GraphProto,
    SparseTensorProto,
    TensorProto,
)

from ir import Builder, Origin, Value
from ir.core.dtypes import Array
from ir.core.errors import Hint, Option, OversizedError, TypingError, UnknownRankError
from opsets.engine.framing import NO_WEIGHTS, Weights, are_equal
from opsets.engine.library import Library, Opsets
from opsets.engine.node import Attribute
from opsets.engine.ordering import parameters
from opsets.engine.ranks import misfit
from opsets.engine.registry import Translation
from opsets.engine.steps import Form, Owner, Step
from opsets.engine.survey import require_depth
from opsets.engine.tensors import decode_tensor, name_of
from opsets.engine.translating import Translating
from opsets.errors import ConversionError, InvalidModelError, LimitError, UnsupportedError

_DECLARE_SHAPES = Hint("If an input's shape decides it, declare that with {}.", (Option("shapes"),))


def initializers_of(
    graph: GraphProto, weights: Weights = NO_WEIGHTS
) -> dict[str, TensorProto | SparseTensorProto]:
    found: dict[str, TensorProto | SparseTensorProto] = {}
    tensors: list[TensorProto | SparseTensorProto] = [*graph.initializer, *graph.sparse_initializer]
    for tensor in tensors:
        if not are_equal(found.setdefault(name_of(tensor), tensor), tensor, weights):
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
    _targets: dict[Form, FunctionProto | Translation] = field(factory=dict, init=False)
    _translating: dict[Form, Translating] = field(factory=dict, init=False)

    def decode(self, tensor: TensorProto | SparseTensorProto) -> Array:
        return decode_tensor(tensor, self.model_path, self.library.weights)

    def inline(self, b: Builder, graph: GraphProto, arguments: Sequence[Value]) -> list[Value]:
        """Translate a subgraph of one of this scope's nodes."""
        names = [item.name for item in parameters(graph, len(arguments))]
        if len(set(names)) < len(names):
            raise InvalidModelError(f"subgraph {graph.name!r} lists an input twice")
        inner = evolve(
            self._deeper(),
            values=dict(zip(names, arguments, strict=True)),
            initializers=initializers_of(graph, self.library.weights),
            omitted=frozenset(),
            parent=self,
        )
        return inner.walk(b, graph, [output.name for output in graph.output])

    def walk(self, b: Builder, owner: Owner, outputs: Sequence[str]) -> list[Value]:
        scope = evolve(self, builder=b)
        outer_origin = b.origin
        for step in self.library.steps.live(owner, outputs):
            scope._visit(b, step)
        scope._translating.clear()  # each refers to the scope, which would wait for the collector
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
                array = self.decode(scope.initializers[name])
                scope._define(name, scope.builder.weight(self.prefix + name, array))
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

    def _visit(self, b: Builder, step: Step) -> None:
        form, prefix = step.form, self.prefix
        if (target := self._targets.get(form)) is None:
            target = self._targets[form] = self.library.resolve(step.proto, self.opsets)
        outputs = step.outputs[: form.outputs_given]
        origin = b.origin = Origin(
            step.name and prefix + step.name,
            form.operator,
            target.version if isinstance(target, Translation) else None,
            tuple(name and prefix + name for name in outputs) if prefix else outputs,
        )
        try:
            known = self.values.get
            operands = [
                known(name) or self._look_up(name) if name else None for name in step.inputs
            ]
            while operands and operands[-1] is None:
                operands.pop()
            if not isinstance(target, Translation):
                results = self._call(b, target, origin, operands, self._attributes(form))
            else:
                if (translating := self._translating.get(form)) is None:
                    translating = self._translating[form] = Translating(
                        target, self._attributes(form), self, self.library.departures
                    )
                results = translating.results(b, step, operands)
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

    def _attributes(self, form: Form) -> dict[str, Attribute]:
        """A reference to an attribute that the call omits is itself omitted."""
        found = (
            (a.name, self._argument(a.ref_attr_name) if a.ref_attr_name else Attribute(a, self))
            for a in form.attributes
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
        results = dict(zip(wanted, inner.walk(b, function, wanted), strict=True))
        for value in set(results.values()).difference(operands):
            if value.name and value.name.startswith(inner.prefix):
                value.name = None  # the caller's name for it is the one that users know
        return [results.get(name) for name in function.output]
