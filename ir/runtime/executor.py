"""The part of a backend that is the same in all of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from attrs import evolve

from ir.core import dtypes
from ir.core.dtypes import FLOATS, INT64, NARROW_FLOATS, Array
from ir.core.errors import EvaluationError, InputError, MissingOpsError
from ir.core.graph import Graph, Node, Value
from ir.core.op import Input
from ir.ops import While
from ir.ops.structural import STRUCTURAL
from ir.passes.legalize import decompose, legalize
from ir.passes.target import Target
from ir.runtime import calling
from ir.runtime.control import Subroutine
from ir.runtime.feeds import check_feeds
from ir.runtime.hoisting import Hoisting, Staged
from ir.runtime.placement import Placement, as_is, blaming, each_tensor
from ir.runtime.plan import Plan, Program, Run, WithRun, is_source
from ir.runtime.structure import Structure, borrowed_kernels
from ir.runtime.tracer import Tracer


class Executor:
    """A graph, made ready to run on a backend. Call it as ``ir.run``, with feeds by name.

    ``kernels`` maps op names to functions ``kernel(*operands, **attributes)``. The graph is
    legalized to them, or to ``target``, and ``MissingOpsError`` lists what is left. Control flow,
    containers, ``sizes``, ``shape`` and ``check`` need no kernel.

    ``upload`` makes a tensor, which must have a ``shape``, from a NumPy array, and ``download``
    does the reverse. Unless ``widen`` is False, arithmetic on floats narrower than 32 bits is
    wrapped in casts, so that its kernels see float32. With a ``tracer``, ``apply`` can be traced.
    """

    def __init__(
        self,
        graph: Graph,
        kernels: Mapping[str, Callable[..., Any]],
        *,
        upload: Callable[[Array], Any],
        download: Callable[[Any], Array],
        widen: bool = True,
        target: Target | None = None,
        tracer: Tracer | None = None,
    ) -> None:
        if unused := sorted(kernels.keys() & {op.name for op in STRUCTURAL}):
            raise ValueError(f"the executor runs {unused} itself; leave them out of the kernels")
        target = target or Target(kernels.keys())
        self.graph = _legalized(graph, kernels, target, widen)
        self._model = graph if target.retype else self.graph
        self._placement = place = Placement(upload, download, tracer or Tracer())
        self._structure = Structure(kernels, place, target.retype.get(INT64, INT64))
        self._sites = 0
        self._run = self._subroutine(self.graph, [as_is] * len(self.graph.outputs))
        self._to_host = list(map(place.to_host, self.graph.outputs.values()))
        self._operands = dict(place.constants)  # a call hands out the others from the host
        self._to_backend = list(map(place.to_backend, self.graph.outputs.values()))
        self._defaults = {
            name: default
            for name, value in self.graph.inputs.items()
            if (default := cast(Input, value.producer.op).default) is not None
        }
        self.weights: dict[str, Array] = {}
        """The model's tensors that kernels read, by the model's names."""
        self.constants: dict[str, Array] = {}
        """The other constants that they read, such as the 0.5 of a GELU."""
        for name, value in place.constants.items():
            array = cast(Array, value.constant)
            is_weight = value.name and (value.producer.origin is None or array.size > 1)
            (self.weights if is_weight else self.constants)[name] = array
        if tracer is None:
            _ = self._uploaded  # a backend that traces may never want them all on one device

    def __call__(self, feeds: Mapping[str, Any] | None = None) -> dict[str, Any]:
        feeds = {} if feeds is None else feeds
        arrays = check_feeds(self._model, feeds)
        constants, defaults = self._uploaded
        arguments = [
            defaults[name] if name in defaults and name not in feeds else self._upload(name, feed)
            for name, feed in zip(self.graph.inputs, arrays, strict=True)
        ]
        if self._model is not self.graph:  # retyping may have added constraints
            uploaded = dict(zip(self.graph.inputs, arguments, strict=True))
            check_feeds(self.graph, uploaded, self._placement.tracer)
        run, outputs = Run(constants), {}
        results = zip(self.graph.outputs, self._to_host, self._run(run, arguments), strict=True)
        for name, read, held in results:
            result = blaming("moving a result", read, run, held)
            type = self.graph.outputs[name].type
            outputs[name] = each_tensor(partial(self._handed_out, name), type, result)
        return outputs

    def apply(
        self, weights: Mapping[str, Any], inputs: Mapping[str, Any], key: Any = None
    ) -> dict[str, Any]:
        """The outputs as a pure function of the backend's own tensors, in ``graph``'s dtypes.

        Of ``self.weights`` and ``self.constants``, any that ``weights`` lacks is uploaded anew.
        ``key`` goes to the tracer's ``seed``.
        """
        known, constants = self._placement.constants, dict(weights)
        for name, tensor in weights.items():
            if name not in known:
                raise InputError(f"there is no weight {name!r}")
            if found := calling.misfit(tensor, known[name]):
                raise InputError(f"weight {name!r} must be {known[name].type}, but it has {found}")
        for name in known:
            if name not in constants:
                constants[name] = self._upload_constant(known[name])
        left_out = [name for name in self._defaults if name not in inputs]
        defaults = {name: self._upload(name, self._defaults[name]) for name in left_out}
        arguments = check_feeds(self.graph, {**defaults, **inputs}, self._placement.tracer)
        run = Run(constants, key, False)
        results = self._run(run, arguments)
        ports = zip(self.graph.outputs.items(), self._to_backend, results, strict=True)
        return {
            name: each_tensor(lambda x: x, value.type, read(run, held))
            for (name, value), read, held in ports
        }

    @cached_property
    def _uploaded(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return (
            {name: self._upload_constant(v) for name, v in self._operands.items()},
            {name: self._upload(name, array) for name, array in self._defaults.items()},
        )

    def _upload_constant(self, value: Value) -> Any:
        place = f"{value.users[0].place}: " if value.users else ""
        return blaming(f"{place}uploading a constant", self._placement.upload, value.constant)

    def _upload(self, name: str, feed: Any) -> Any:
        type = self.graph.inputs[name].type

        def upload(array: Array) -> Any:
            if array.dtype == type.dtype:
                return self._placement.upload(array)
            with np.errstate(all="ignore"):
                new = array.astype(type.dtype)
            rounds = array.dtype in FLOATS
            if (lost := np.isfinite(array) & ~np.isfinite(new) if rounds else new != array).any():
                fault = f"holds {array[lost][0]}, which does not fit {dtypes.onnx_name(type.dtype)}"
                raise InputError(f"input {name!r} {fault}")
            return self._placement.upload(new)

        return blaming(f"uploading input {name!r}", each_tensor, upload, type, feed)

    def _handed_out(self, name: str, array: Array) -> Array:
        """A copy, since a download may share memory with a feed or a constant."""
        if array.dtype != (dtype := self.graph.outputs[name].dtype):
            found, expected = dtypes.onnx_name(array.dtype), dtypes.onnx_name(dtype)
            raise EvaluationError(
                f"output {name!r} is {found}, not {expected}: a kernel has changed the dtype"
            )
        return np.array(array, self._model.outputs[name].dtype, order="C")

    def _subroutine(self, graph: Graph, readers: Sequence[Any]) -> Subroutine:
        steps = {node: self._step(node) for node in graph.nodes if not is_source(node)}
        plan = partial(Plan, kernel_for=steps.__getitem__, initial=lambda _: None)
        program = Program.of(graph)
        setup, main = Hoisting(graph.nodes, views=False).split(program)
        whole = plan(program)
        staged = Staged(plan(setup), plan(main)) if setup.outputs else whole

        def subroutine(run: Run, arguments: Sequence[Any]) -> list[Any]:
            results = (staged if run.keeps else whole)(run, arguments)
            return [read(run, held) for read, held in zip(readers, results, strict=True)]

        return subroutine

    def _step(self, node: Node) -> WithRun:
        op, place, name = node.op, self._placement, node.op.name
        if isinstance(op, STRUCTURAL):
            readers, bodies = self._structure.readers(node), []
            for graph in op.subgraphs:
                results = [*graph.outputs.values()]
                again = [place.to_size_operand(results.pop())] if isinstance(op, While) else []
                bodies.append(self._subroutine(graph, [*map(place.to_backend, results), *again]))
            kernel = self._structure.bind(node, bodies)
        else:
            readers = [
                (place.to_size_operand if position in op.size_operands else place.to_backend)(value)
                for position, value in enumerate(node.inputs)
            ]
            kernel = calling.bind(node, self._structure.kernels[name], place.tracer, self._sites)
            self._sites += not op.pure

        def step(run: Run, *operands: Any) -> Sequence[Any]:
            return kernel(run, *[read(run, x) for read, x in zip(readers, operands, strict=True)])

        def performed(run: Run, *operands: Any) -> Sequence[Any]:
            return place.tracer.perform(node, partial(step, run, *operands))

        is_watched = type(place.tracer).perform is not Tracer.perform
        return WithRun(partial(blaming, name, performed if is_watched else step))


def _legalized(graph: Graph, kernels: Mapping[str, Any], target: Target, widen: bool) -> Graph:
    """To widen, the target refuses narrow arithmetic, which ``legalize`` then wraps in casts."""

    def is_narrow(node: Node) -> bool:
        return widen and node.op.widens and any(v.dtype in NARROW_FLOATS for v in node.inputs)

    def lacked(low: Graph) -> set[str]:
        needed = {name for node in low.walk() for name in borrowed_kernels(node.op)}
        return (needed | ({"cast"} if any(map(is_narrow, low.walk())) else set())) - kernels.keys()

    def accepts(node: Node) -> bool:
        return target.has_op(node) and not ("cast" in names and is_narrow(node))

    names = target.ops.keys() & kernels.keys()
    try:
        low = legalize(graph, evolve(target, ops=dict.fromkeys(names, accepts)))
    except MissingOpsError as error:
        missing = error.ops | lacked(decompose(graph, names))
        raise MissingOpsError(missing, error.shortfalls) from None
    if borrowed := lacked(low):
        raise MissingOpsError(borrowed)
    return low
