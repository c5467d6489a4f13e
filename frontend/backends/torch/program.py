"""What a module computes, apart from the tensors that it holds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

import torch
from torch.utils._pytree import tree_leaves

import ir
from frontend.backends.torch import roles
from frontend.backends.torch.kernels import TARGET, kernels_for
from frontend.backends.torch.raising import raised
from frontend.backends.torch.tensors import FLOATS, HELD_AS, Array, Placement, Tensor, to_numpy
from frontend.backends.torch.tracer import TorchTracer

_PROGRAMS: WeakValueDictionary[str, Program] = WeakValueDictionary()


class Program:
    """Holds no tensor and never changes, so the copies of a module share it."""

    def __init__(self, graph: ir.Graph) -> None:
        self._source = graph
        self.required = [name for name, x in graph.inputs.items() if roles.stored(x) is None]
        self.optional = [name for name in graph.inputs if name not in self.required]
        # A pattern must see its 0.5 as a constant, but not take a weight of ones for no weight.
        exposed = ir.expose_weights(roles.with_weights_marked(graph), scalars=False)
        self._graph = graph = ir.expose_weights(raised(exposed, TARGET))
        _require_tensors(graph)
        self._executors: dict[Placement, ir.Executor] = {}
        executor = self._executor(Placement(torch.device("cpu")))
        self.weights: dict[str, Array] = {
            name: array
            for name, x in graph.inputs.items()
            if (array := roles.stored(x)) is not None
        }
        self.trainable = roles.trainable(graph, self.weights)
        self.constants: dict[str, Array] = executor.weights | executor.constants
        used = {HELD_AS.get(value.dtype) for value in _values(executor.graph)}
        self.floats = [dtype for dtype in FLOATS if dtype in used or dtype == torch.float32]
        self.is_traceable = not roles.reads_data(executor.graph)
        self.key = uuid4().hex
        _PROGRAMS[self.key] = self

    def __deepcopy__(self, memo: Any) -> Program:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self._source,)

    def __call__(
        self,
        inputs: Sequence[Any],
        weights: Sequence[Tensor],
        constants: Sequence[Tensor],
        samples: Sequence[Tensor],
    ) -> Any:
        placement = self.placement(samples)
        feeds = dict(zip(self.weights, weights, strict=True))
        for name, feed in zip([*self.required, *self.optional], inputs, strict=True):
            if feed is not None:
                _check_input(name, self._graph.inputs[name].type, feed, placement)
                feeds[name] = feed
        named = dict(zip(self.constants, constants, strict=True))
        outputs = tuple(self._executor(placement).apply(named, feeds).values())
        return outputs[0] if len(outputs) == 1 else outputs

    def placement(self, samples: Sequence[Tensor]) -> Placement:
        """``samples`` has a tensor for each of ``floats``, to show what ``.to()`` made of it."""
        pairs = zip(self.floats, (x.dtype for x in samples), strict=True)
        return Placement(samples[0].device, tuple((old, new) for old, new in pairs if old != new))

    def _executor(self, placement: Placement) -> ir.Executor:
        if placement not in self._executors:
            self._executors[placement] = ir.Executor(
                self._graph,
                kernels_for(placement),
                upload=placement.upload,
                download=to_numpy,
                target=TARGET,
                tracer=TorchTracer(placement),
            )
        return self._executors[placement]


def _run(key: str, *tensors: Any) -> Any:
    """``torch.compile`` guards on a string by its value, and so tells two programs apart."""
    return _PROGRAMS[key](*tensors)


run_traced: Callable[..., Any] = torch.compiler.allow_in_graph(_run)
"""Dynamo leaves the executor's Python unread, and the compiler sees the kernels that it calls."""
run_eagerly: Callable[..., Any] = torch.compiler.disable(
    lambda *arguments: _run(*arguments), reason="the data decides a size"
)


def _values(graph: ir.Graph) -> Iterator[ir.Value]:
    return (value for node in graph.walk() for value in node.outputs)


def _require_tensors(graph: ir.Graph) -> None:
    """The keys of a map stay on the host, and may be strings."""
    for value in _values(graph):
        on_host = value.users and all(isinstance(n.op, ir.ops.ZipMaps) for n in value.users)
        if value.dtype not in HELD_AS and not on_host:
            what = "strings" if value.dtype.hasobject else value.dtype
            subject = repr(value.name) if value.name else value.producer.place
            raise ir.TransformError(f"PyTorch has no tensors of {what}, which {subject} needs")


def _check_input(name: str, type: ir.Type, feed: Any, placement: Placement) -> None:
    """PyTorch would promote a wrong dtype, silently."""
    dtype = placement.dtype(type.dtype)
    for x in tree_leaves(feed):
        if not isinstance(x, torch.Tensor):
            raise ir.InputError(f"input {name!r} must hold tensors, not {x.__class__.__name__}")
        is_cast = dtype in FLOATS and x.dtype in FLOATS and _autocasts(x)
        if x.dtype != dtype and not is_cast:
            raise ir.InputError(f"input {name!r} is {x.dtype}, but the module takes {dtype}")


def _autocasts(x: Tensor) -> bool:
    device = x.device.type
    return bool(torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device))
