"""Tracing a graph with its open sizes as the symbolic dimensions of ``jax.export``."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import jax
from jax.interpreters import mlir
from jaxlib.mlir import ir as mlir_ir
from jaxlib.mlir.dialects import stablehlo

import ir
from frontend.backends.jax.kernels import portable
from frontend.backends.jax.program import Program
from frontend.backends.jax.sizes import compute
from frontend.backends.jax.tracer import needs_values

_RESERVED = {"min", "max", "mod", "floordiv", "non_negative"}


def export(graph: ir.Graph, external_weights: bool) -> tuple[Any, dict[str, Any]]:
    """An MLIR module, and the weights that it takes."""
    _require_tensors(graph)
    with jax.enable_x64(True):
        kernels = portable.kernels(bool(_symbols(graph)))
        program = Program(graph, kernels=kernels, folds=not external_weights)
        function = program.function()
        weights = program.weights(mapped=True) if external_weights else {}
        count = len(graph.inputs)

        def main(*arguments: Any) -> tuple[Any, ...]:
            feeds = dict(zip(graph.inputs, arguments[:count], strict=True))
            outputs = function(dict(zip(weights, arguments[count:], strict=True)), feeds)
            return tuple(outputs[name] for name in graph.outputs)

        stored = (jax.ShapeDtypeStruct(x.shape, x.dtype) for x in weights.values())
        exporter = jax.export.export(jax.jit(main, keep_unused=True))
        try:
            exported = exporter(*_input_types(graph), *stored)
        except ir.EvaluationError as error:
            raise ir.TransformError(_explained(error, graph)) from error
    with mlir.make_ir_context() as context:
        module = stablehlo.deserialize_portable_artifact(context, exported.mlir_module_serialized)
        _name(module, [*graph.inputs, *weights], list(graph.outputs))
    return module, weights


def _require_tensors(graph: ir.Graph) -> None:
    for kind, ports in (("input", graph.inputs), ("output", graph.outputs)):
        for name, value in ports.items():
            if not isinstance(value.type, ir.TensorType):
                fault = f"{kind} {name!r} is {value.type}"
                raise ir.TransformError(f"{fault}, but a StableHLO module has only tensors")
            if kind == "input" and value.type.shape is None:
                raise ir.TransformError(f"StableHLO needs the rank of input {name!r}")


def _explained(error: ir.EvaluationError, graph: ir.Graph) -> str:
    if needs_values(error):
        fault, deciding = error.message.partition(", which JAX")[0], ir.static_inputs(graph)
        advice = f"; these inputs decide sizes: {', '.join(sorted(deciding))}" if deciding else ""
        return f"{fault}, which jax.export cannot express{advice}"
    advice = "\nIt may export with its open sizes fixed." if _symbols(graph) else ""
    return f"{error.message}{advice}"


def _symbols(graph: ir.Graph) -> list[str]:
    sizes = (size for value in graph.inputs.values() for size in value.shape)
    return sorted({name for size in sizes if isinstance(size, ir.Dim) for name in size.symbols})


def _input_types(graph: ir.Graph) -> list[Any]:
    names = _identifiers(_symbols(graph))
    stated: list[str] = []
    sizes = _dimensions(names, stated)
    for constraint in graph.constraints:
        for statement in _statements(constraint.condition, sizes):
            with suppress(ValueError, NotImplementedError):  # if none serves, the run checks it
                sizes = _dimensions(names, [*stated, statement])
                stated.append(statement)
                break
    return [
        jax.ShapeDtypeStruct([_evaluate(size, sizes) for size in value.shape], value.dtype)
        for value in graph.inputs.values()
    ]


def _identifiers(symbols: Sequence[str]) -> dict[str, str]:
    """JAX parses the names of its dimensions."""
    names: dict[str, str] = {}
    for symbol in symbols:
        name = re.sub(r"^(?=[\d_])|^$", "n", re.sub(r"\W", "_", symbol, flags=re.ASCII))
        while name in _RESERVED or name in names.values():
            name += "_"
        names[symbol] = name
    return names


def _dimensions(names: Mapping[str, str], constraints: Sequence[str]) -> dict[str, Any]:
    scope = jax.export.SymbolicScope(constraints)
    return {own: jax.export.symbolic_shape(name, scope=scope)[0] for own, name in names.items()}


def _evaluate(size: int | ir.Dim, sizes: Mapping[str, Any]) -> Any:
    return size.evaluate(sizes, compute) if isinstance(size, ir.Dim) else size


def _statements(condition: Any, sizes: Mapping[str, Any]) -> Iterator[str]:
    """Ways to tell JAX of a condition. It takes an equation as a rule that rewrites one term."""
    left, right = _evaluate(condition.left, sizes), _evaluate(condition.right, sizes)
    if condition.relation.value == "<=":
        yield f"{left} <= {right}"
        return
    # Sizes that must broadcast must be equal too, since JAX stretches no open size.
    gap = condition.left - condition.right
    terms = [_evaluate(ir.Dim((term,)), sizes) for term in getattr(gap, "terms", ())]
    for term in sorted(terms, key=lambda term: "floordiv" not in str(term)):
        rest = term - (left - right)
        if left != right and jax.export.is_symbolic_dim(term):
            yield f"{-term} == {-rest}" if str(term).startswith("-") else f"{term} == {rest}"


def _name(module: Any, arguments: Sequence[str], results: Sequence[str]) -> None:
    """MLIR escapes the names, which are attributes."""
    module.operation.attributes["sym_name"] = mlir_ir.StringAttr.get("module")
    main = mlir_ir.SymbolTable(module.operation)["main"]
    for key, names in (("arg_attrs", arguments), ("res_attrs", results)):
        named = [mlir_ir.DictAttr.get({"onnx.name": mlir_ir.StringAttr.get(n)}) for n in names]
        main.attributes[key] = mlir_ir.ArrayAttr.get(named)
