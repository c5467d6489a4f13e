"""The interpreter, or anything else that runs a graph, as an ONNX backend."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, TypeAlias

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, defs, helper
from onnx.backend import base

import ir
from frontend.conversion import convert
from ir.core.op import Input
from opsets.engine.registry import Translators
from opsets.engine.schema import canonical_domain

Program: TypeAlias = Callable[[Mapping[str, Any]], Mapping[str, Any]]
"""From feeds to outputs, both by name."""


class PreparedModel(base.BackendRep):
    """``outputs`` is the model's own list, which may name a value twice."""

    def __init__(self, graph: ir.Graph, outputs: Sequence[str] | None, program: Program) -> None:
        self.graph = graph
        self._program = program
        self._names = list(graph.outputs if outputs is None else outputs)
        self._as_tuple = base.namedtupledict("Outputs", self._names)

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """``inputs`` is a dict by name, a list in the model's order, or a lone array."""
        outputs = self._program(named_feeds(self.graph, inputs))
        return self._as_tuple(*(outputs[name] for name in self._names))


def named_feeds(graph: ir.Graph, inputs: Any) -> Mapping[str, Any]:
    """A list may leave out the inputs that have defaults."""
    if isinstance(inputs, Mapping):
        return inputs
    given = inputs if isinstance(inputs, list | tuple) else [inputs]
    names = required_inputs(graph) if len(given) < len(graph.inputs) else list(graph.inputs)
    if len(given) != len(names):
        raise ir.InputError(f"the model takes the inputs {names}, but is given {len(given)}")
    return dict(zip(names, given, strict=True))


def required_inputs(graph: ir.Graph) -> list[str]:
    """The names of the inputs that have no default."""
    ops = {name: value.producer.op for name, value in graph.inputs.items()}
    return [name for name, op in ops.items() if isinstance(op, Input) and op.default is None]


class Backend(base.Backend):
    _devices: ClassVar[Collection[str]] = ("CPU",)
    _translators: ClassVar[Translators | None] = None

    @staticmethod
    def _build(graph: ir.Graph, device: str) -> Program:
        return partial(ir.run, graph)

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **options: Any) -> PreparedModel:
        cls._require_device(device)
        graph = convert(model, unsupported_dtypes="keep", translators=cls._translators)
        listed = [o.name for o in model.graph.output] if isinstance(model, ModelProto) else None
        return PreparedModel(graph, listed, cls._build(graph, device))

    @classmethod
    def build(cls, graph: ir.Graph, device: str = "CPU") -> Program:
        """As ``prepare``, for a model that is converted already."""
        cls._require_device(device)
        return cls._build(graph, device)

    @classmethod
    def _require_device(cls, device: str) -> None:
        if not cls.supports_device(device):
            raise ValueError(f"the backend runs on {' or '.join(cls._devices)}, not on {device!r}")

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """Run one node at ``opset_version``, or else at the newest opset of its domain."""
        names = list(filter(None, node.input))
        if not isinstance(inputs, Mapping) and len(inputs) != len(names):
            raise ir.InputError(f"the node takes the inputs {names}, but is given {len(inputs)}")
        feeds = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        declared = [_declare(name, value) for name, value in feeds.items()]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        _, newest = defs.C.schema_version_map().get(canonical_domain(node.domain), (1, 1))
        model = helper.make_model(
            helper.make_graph([node], "node", declared, results),
            opset_imports=[helper.make_opsetid(node.domain, options.get("opset_version", newest))],
        )
        return cls.prepare(model, device).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] in cls._devices


def as_backend(
    build: Callable[[ir.Graph, str], Program],
    devices: Collection[str] = ("CPU",),
    translators: Translators | None = None,
) -> type[base.Backend]:
    """An ONNX backend, for ``conformance``, ``compare`` and ``onnx.backend.test``.

    It converts each model with ``translators`` and every dtype kept. ``build(graph, device)`` then
    gives a function from feeds to outputs, such as an ``ir.Executor``. A device is spelled as ONNX
    spells it: ``CPU`` or ``CUDA:1``.
    """
    names = (devices,) if isinstance(devices, str) else tuple(devices)
    members = {"_build": staticmethod(build), "_devices": names, "_translators": translators}
    return type("Backend", (Backend,), members)


def _declare(name: str, value: Any) -> ValueInfoProto:
    """A list of arrays is a sequence."""
    is_sequence = isinstance(value, list) and value and isinstance(value[0], np.ndarray)
    array = np.asarray(value[0] if is_sequence else value)
    code = helper.np_dtype_to_tensor_dtype(
        np.dtype(object) if array.dtype.kind in "SU" else array.dtype
    )
    if is_sequence:
        return helper.make_tensor_sequence_value_info(name, code, None)
    return helper.make_tensor_value_info(name, code, array.shape)
