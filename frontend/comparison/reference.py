"""The interpreter's value for every name in a model, and test cases that are cut from them."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from onnx import (
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    TypeProto,
    helper,
    numpy_helper,
)

import ir
from frontend.comparison.cases import Case
from frontend.comparison.measuring import cast
from frontend.loading import Model, load
from ir.core.dtypes import BFLOAT16, FLOAT16, FLOAT32
from ir.passes.legalize import retype
from opsets.engine.library import Library
from opsets.engine.model import Shapes, translate_model
from opsets.engine.ordering import live_nodes, reads, subgraphs_of
from opsets.engine.registry import Translation, Translators
from opsets.engine.tensors import decode_tensor
from opsets.engine.walker import initializers_of

_FIRST_IR_WITH_PLAIN_INITIALIZERS = 4
_WIDER: Mapping[Any, Any] = {FLOAT16: FLOAT32, BFLOAT16: FLOAT32}


class Reference:
    """``nodes`` are those of the top graph that the outputs need, in run order."""

    def __init__(
        self,
        model: Model,
        feeds: Mapping[str, Any],
        shapes: Shapes,
        translators: Translators | None,
    ) -> None:
        self._model, self._path = load(model)
        self._library = Library(self._model, translators)
        self._initializers = initializers_of(self._model.graph)
        self._feeds, self._translators = feeds, translators
        self.nodes = live_nodes(self._model.graph.node, (o.name for o in self._model.graph.output))
        made = [name for node in self.nodes for name in outputs_of(node)]
        inputs = [item.name for item in self._model.graph.input]
        fed = [name for name in inputs if name in feeds or name not in self._initializers]
        exposed = ModelProto()
        exposed.CopyFrom(self._model)
        exposed.graph.output.extend(map(helper.make_empty_tensor_value_info, [*fed, *made]))
        self._graph = translate_model(exposed, self._path, shapes, {}, False, translators)
        self._values = ir.run(self._graph, feeds, optimize=False)
        self._drawn = _drawn_at_random(self._graph)

    @cached_property
    def in_float32(self) -> Mapping[str, Any] | None:
        """Each value if only it were rounded to a narrow float. None if there are no such."""
        graph = self._graph
        if not any(x.dtype in _WIDER for node in graph.walk() for x in node.outputs):
            return None
        feeds = {
            name: cast(self._values[name], FLOAT32) if graph.inputs[name].dtype in _WIDER else feed
            for name, feed in self._feeds.items()
        }
        try:
            values = ir.run(retype(graph, _WIDER), feeds, optimize=False)
        except ir.Error:  # as where the bits of a narrow float are read
            return None
        return {name: cast(x, graph.outputs[name].dtype) for name, x in values.items()}

    def of_case(self, case: Case, inputs: Mapping[str, Any]) -> Reference:
        return Reference(case.model, inputs, {}, self._translators)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def origin_of(self, node: NodeProto) -> ir.Origin:
        target = self._library.resolve(node, self._library.opsets)
        version = target.version if isinstance(target, Translation) else None
        return ir.Origin(node.name, node.op_type, version, tuple(outputs_of(node)))

    def is_random(self, node: NodeProto) -> bool:
        return any(self._graph.outputs[name] in self._drawn for name in outputs_of(node))

    def case(self, nodes: Sequence[NodeProto], fed: Container[str] = ()) -> Case:
        """A model of these nodes, with all their results as outputs, that needs no other file.

        What is constant becomes an initializer, unless it is to be ``fed``.
        """
        made = {name: self._values[name] for node in nodes for name in outputs_of(node)}
        needed = dict.fromkeys(n for node in nodes for n in reads(node) if n and n not in made)
        model = ModelProto(
            ir_version=max(self._model.ir_version, _FIRST_IR_WITH_PLAIN_INITIALIZERS),
            opset_import=self._model.opset_import or [helper.make_opsetid("", 1)],
            functions=self._model.functions,
        )
        graph, inputs = model.graph, {}
        graph.name = self._graph.name
        graph.node.extend(nodes)
        for name in needed:
            if name in self._initializers and name not in self._feeds:
                graph.initializer.append(self._embedded(self._initializers[name]))
            elif self._graph.outputs[name].constant is not None and name not in fed:
                graph.initializer.append(numpy_helper.from_array(self._values[name], name))
            else:
                inputs[name] = self._values[name]
                graph.input.add(name=name, type=self._input_type(name))
        for name, value in made.items():
            # A declared size would turn a wrong shape into a model that does not load.
            shape = [None] * value.ndim if hasattr(value, "ndim") else None
            graph.output.add(name=name, type=_encode(self._graph.outputs[name].type, shape))
        for tensor in _tensors_in([*graph.node, *(n for f in model.functions for n in f.node)]):
            tensor.CopyFrom(self._embedded(tensor))
        return Case(model, inputs, made)

    def _input_type(self, name: str) -> TypeProto:
        """The model's own inputs keep their symbols."""
        type = self._graph.outputs[name].type
        if name in self._graph.inputs and type.shape is not None:
            return _encode(type, [s if isinstance(s, int) else str(s) for s in type.shape])
        return _encode(type, getattr(self._values[name], "shape", None))

    def _embedded(self, tensor: TensorProto | SparseTensorProto) -> TensorProto:
        if isinstance(tensor, SparseTensorProto):
            return numpy_helper.from_array(decode_tensor(tensor, self._path), tensor.values.name)
        if tensor.data_location == TensorProto.EXTERNAL:
            return numpy_helper.from_array(decode_tensor(tensor, self._path), tensor.name)
        return tensor


def outputs_of(node: NodeProto) -> list[str]:
    return list(filter(None, node.output))


def _drawn_at_random(graph: ir.Graph) -> set[ir.Value]:
    """The values that hang on a random op by way of no other ONNX node's result."""
    named = set(graph.outputs.values())
    drawn: set[ir.Value] = set()
    for node in graph.nodes:
        if not node.op.pure or any(v in drawn and v not in named for v in node.inputs):
            drawn.update(node.outputs)
    return drawn


def _tensors_in(nodes: Sequence[NodeProto]) -> Iterator[TensorProto]:
    """Those in attributes and subgraphs whose data is in a file."""
    for node in nodes:
        tensors = [t for attribute in node.attribute for t in (attribute.t, *attribute.tensors)]
        for graph in subgraphs_of(node):
            tensors += [*graph.initializer, *_tensors_in(graph.node)]
        yield from (t for t in tensors if t.data_location == TensorProto.EXTERNAL)


def _encode(type: ir.Type, shape: Sequence[int | str | None] | None) -> TypeProto:
    match type:
        case ir.SequenceType():
            return helper.make_sequence_type_proto(_encode(type.element, None))
        case ir.OptionalType():
            return helper.make_optional_type_proto(_encode(type.element, shape))
        case ir.MapType():
            key = helper.np_dtype_to_tensor_dtype(type.key)
            return helper.make_map_type_proto(key, _encode(type.element, None))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(type.dtype), shape)
