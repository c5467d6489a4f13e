"""Turning a graph of operators into protos, with a unique name for every value and node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from onnx import AttributeProto, GraphProto, NodeProto, TypeProto, ValueInfoProto, helper

from frontend.export.notes import annotate, notes_by_node
from frontend.export.operators import Operator, operator_of
from frontend.export.runtime_limits import is_slowed_by_names
from ir import Graph, MapType, OptionalType, SequenceType, TensorType, Type, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.types import VARYING, map_sizes
from opsets.engine.descriptions import Notes


def encode_type(type: Type, symbolic: bool = False) -> TypeProto:
    """A size that is a formula has that as its name if ``symbolic``, and else has none."""

    def dim(size: Size) -> int | str | None:
        if isinstance(size, int):
            return size if size >= 0 else None
        known = symbolic and dims.variables_of(size).isdisjoint(dims.variables_of(VARYING))
        return str(size) if known else None

    match type:
        case SequenceType():
            return helper.make_sequence_type_proto(encode_type(type.element, symbolic))
        case OptionalType():
            return helper.make_optional_type_proto(encode_type(type.element, symbolic))
        case MapType():
            key = helper.np_dtype_to_tensor_dtype(type.key)
            return helper.make_map_type_proto(key, encode_type(type.element, symbolic))
    shape = None if type.shape is None else list(map(dim, type.shape))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(type.dtype), shape)


class _Namespace:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = Counter(taken)

    def unique(self, wish: str) -> str:
        name = wish
        while name in self._uses:
            self._uses[wish] += 1
            name = f"{wish}_{self._uses[wish] - 1}"
        self._uses[name] = 1
        return name


class Encoder:
    """Encodes a top graph, whose inputs and outputs keep their names."""

    def __init__(self, graph: Graph, notes: Notes) -> None:
        self._notes, self._node_notes = notes, notes_by_node(graph, notes.get("nodes", {}))
        self._names = {wire: name for name, wire in (*graph.inputs.items(), *graph.outputs.items())}
        self._values, self._nodes = _Namespace(self._names.values()), _Namespace()
        self.constants: dict[str, Value] = {}
        """Those that the encoded nodes read. They all go in the top graph."""
        # Names from the source come first, so that none is lost to a made-up one.
        for node in graph.walk():
            for wire in (*operator_of(node).operands, *node.outputs):
                if wire and wire.name:
                    self._name(wire, wire.name)
        self._source_names = set(self._names.values())

    def notes_on(self, kind: str, name: str) -> Notes:
        """A made-up name may be that of a value which is gone, and has none of its notes."""
        return dict(self._notes.get(kind, {}).get(name, {})) if name in self._source_names else {}

    def _name(self, wire: Value, fallback: str) -> str:
        if wire not in self._names:
            self._names[wire] = self._values.unique(wire.name or fallback)
        if wire.constant is not None:
            self.constants[self._names[wire]] = wire
        return self._names[wire]

    def fill(self, proto: GraphProto, graph: Graph, notes: Notes, is_top: bool = False) -> None:
        proto.name = graph.name or "main"
        annotate(proto, notes)
        proto.input.extend(self._info(wire, wire.type, is_top) for wire in graph.inputs.values())
        for node in graph.nodes:
            notes = self._node_notes.get(node, {})
            self._fill_node(proto.node.add(), operator_of(node), node.outputs, notes)
        proto.output.extend(self._info(wire, wire.type, is_top) for wire in graph.outputs.values())
        proto.value_info.extend(self._inner_infos(graph, is_top))

    def _inner_infos(self, graph: Graph, is_top: bool) -> Iterator[ValueInfoProto]:
        """Inside a subgraph, sizes rest on what only a run of it makes true, so none is stated."""
        outputs = set(graph.outputs.values())
        symbolic = is_top and not is_slowed_by_names(graph)
        made = (wire for node in graph.nodes for wire in node.outputs if wire not in outputs)
        for wire in (*made, *(self.constants.values() if is_top else ())):
            is_stated = is_top and wire.constant is None and wire.type.shape is not None
            if is_stated or self.notes_on("values", self._names[wire]):
                type = wire.type if is_top else map_sizes(wire.type, lambda _: VARYING)
                yield self._info(wire, type, symbolic)

    def _info(self, wire: Value, type: Type, symbolic: bool) -> ValueInfoProto:
        info = helper.make_value_info(self._name(wire, "state"), encode_type(type, symbolic))
        annotate(info, self.notes_on("values", info.name))
        return info

    def _fill_node(
        self, node: NodeProto, op: Operator, results: Sequence[Value], notes: Notes
    ) -> None:
        annotate(node, notes)
        node.op_type, node.name = op.type, self._nodes.unique(op.label or op.type)
        if op.domain:
            node.domain = op.domain
        node.input.extend(self._name(wire, "constant") if wire else "" for wire in op.operands)
        node.output.extend(self._name(wire, op.type.lower()) for wire in results)
        for key, value in sorted(op.attributes.items()):
            if isinstance(value, Graph):
                node.attribute.append(helper.make_attribute(key, GraphProto()))
                self.fill(node.attribute[-1].g, value, notes.get("graphs", {}).get(key, {}))
            elif type(value) is int:  # the commonest, which the helper is slow to tell
                node.attribute.add(name=key, type=AttributeProto.INT, i=value)
            elif isinstance(value, TensorType | SequenceType | MapType):
                node.attribute.append(helper.make_attribute(key, encode_type(value)))
            else:
                node.attribute.append(helper.make_attribute(key, value))
