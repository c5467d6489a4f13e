"""The interpreter as an ONNX backend, for ``onnx.backend.test``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from onnx import ModelProto, NodeProto, defs, helper
from onnx.backend import base

import ir
from frontend.conversion import convert
from ir.ops.base import Input


class PreparedModel(base.BackendRep):
    def __init__(self, graph: ir.Graph) -> None:
        self.graph = graph

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """``inputs`` is a dict by name, a list in the model's order, or a lone array."""
        outputs = ir.run(self.graph, named_feeds(self.graph, inputs))
        return base.namedtupledict("Outputs", list(outputs))(*outputs.values())


def named_feeds(graph: ir.Graph, inputs: Any) -> Mapping[str, Any]:
    """A list may leave out the inputs that have defaults."""
    if isinstance(inputs, Mapping):
        return inputs
    given = inputs if isinstance(inputs, list | tuple) else [inputs]
    names = list(graph.inputs)
    if len(given) < len(names):
        names = [name for name in names if not _has_default(graph.inputs[name])]
    if len(given) != len(names):
        raise ir.InputError(f"the model takes the inputs {names}, but is given {len(given)}")
    return dict(zip(names, given, strict=True))


def _has_default(value: ir.Value) -> bool:
    return isinstance(value.producer.op, Input) and value.producer.op.default is not None


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **options: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise ValueError(f"the interpreter runs on the CPU, not on {device!r}")
        return PreparedModel(convert(model, unsupported_dtypes="keep"))

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        feeds = dict(zip(filter(None, node.input), inputs, strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = options.get("opset_version", defs.onnx_opset_version())
        model = helper.make_model(
            helper.make_graph([node], "node", declared, results),
            opset_imports=[helper.make_opsetid(node.domain, opset)],
        )
        return cls.prepare(model, device).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"
