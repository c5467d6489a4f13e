"""From nodes to ONNX models."""

import re

from onnx import ModelProto, helper, numpy_helper, parser

IR_VERSION = 11


class Subgraph(str):
    """A graph attribute, in ONNX's text syntax."""


def node_proto(node, name_of, outputs):
    proto = helper.make_node(
        node.operator, [name_of(x) if x else "" for x in node.operands], outputs
    )
    for key, value in node.attributes.items():
        if isinstance(value, Subgraph):
            text = re.sub(r"\bc(\d)\b", lambda found: name_of(node.captured[int(found[1])]), value)
            value = parser.parse_graph(text)
        proto.attribute.append(helper.make_attribute(key, value))
    return proto


def declaration(name, value, shape=None):
    declare = (
        helper.make_tensor_sequence_value_info
        if value.is_sequence
        else helper.make_tensor_value_info
    )
    return declare(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def empty_model(opset):
    model = ModelProto(ir_version=IR_VERSION, opset_import=[helper.make_opsetid("", opset)])
    model.graph.name = "drawn"
    return model


class Cut:
    """The part of a drawn graph that computes ``outputs``, with the values ``fed`` as inputs."""

    def __init__(self, outputs, fed=()):
        self.outputs, self.fed = list(outputs), frozenset(fed)
        self.nodes, self.inputs, self.constants = [], [], []
        seen = set()
        for value in outputs:
            self._visit(value, seen)

    def _visit(self, value, seen):
        source = value if value.node is None or value in self.fed else value.node
        if source in seen:
            return
        seen.add(source)
        if source is value:
            (self.constants if value.is_constant else self.inputs).append(value)
            return
        for operand in source.reads:
            self._visit(operand, seen)
        self.nodes.append(source)

    def feeds(self, run):
        return {x.name: x.arrays[run] for x in self.inputs}

    def readings(self, run):
        return [node.readings[run] for node in self.nodes if run in node.readings]

    def model(self):
        """Outputs declare their ranks, which an export needs where fed axes leave them open."""
        model = empty_model(self.nodes[0].opset)
        graph = model.graph
        for x in self.inputs:
            graph.input.append(declaration(x.name, x, list(map(_dim, x.shape))))
        for x in self.constants:
            graph.initializer.append(numpy_helper.from_array(x.arrays[0], x.name))
        for node in self.nodes:
            names = [y.name + "_unread" * (y in self.fed) for y in node.results]
            graph.node.append(node_proto(node, lambda x: x.name, names))
        for y in self.outputs:
            graph.output.append(declaration(y.name, y, [None] * y.rank))
        return model


def _dim(size):
    """An open size is named after its number in each run."""
    return size if isinstance(size, int) else "n" + "_".join(map(str, size))
