"""What ``convert`` does about the dtypes that the default target lacks."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

from onnx import GraphProto, ModelProto, NodeProto, TypeProto, helper

from ir import Graph, TransformError
from ir.core import dtypes
from ir.core.errors import Hint, Option
from opsets.engine.ordering import place_of, subgraphs_of
from opsets.errors import Problem, UnsupportedError

DtypePolicy: TypeAlias = Literal["reject", "float32", "keep"]

UNSUPPORTED = (dtypes.FLOAT64, dtypes.BFLOAT16)
_USES_SHOWN = 3
_DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


def lacked_dtypes(graph: Graph) -> list[dtypes.DType]:
    present = {value.type.dtype for node in graph.walk() for value in node.outputs}
    return [dtype for dtype in UNSUPPORTED if dtype in present]


def for_default_target(graph: Graph, policy: DtypePolicy) -> Graph:
    """The graph without those dtypes, or an error that says where they are used."""
    uses = {dtype: list(_uses(graph, dtype)) for dtype in lacked_dtypes(graph)}
    found = " and ".join(dtypes.onnx_name(dtype) for dtype in uses if uses[dtype])
    if not found:
        return graph
    if policy == "float32":
        from ir.passes.legalize import retype

        warnings.warn(f"the model's {found} values are computed in float", stacklevel=3)
        try:
            return retype(graph, dict.fromkeys(UNSUPPORTED, dtypes.FLOAT32))
        except TransformError as error:
            raise UnsupportedError(error.message, error.hint) from error
    lines = []
    for dtype, places in uses.items():
        fault = f"is {dtypes.onnx_name(dtype)}, which the default target does not support."
        lines += [f"{place}: {what} {fault}" for place, what in places[:_USES_SHOWN]]
        if len(places) > _USES_SHOWN:
            lines.append(f"It is used in {len(places) - _USES_SHOWN} more places.")
    problems = [
        Problem("dtype", dtypes.onnx_name(dtype), tuple(place for place, _ in places))
        for dtype, places in uses.items()
        if places
    ]
    raise UnsupportedError("\n".join(lines), _ways_out(found), problems)


def _ways_out(found: str) -> Hint:
    return Hint(
        f"Pass {{}} to compute in float (less precise), or {{}} if your backend has {found}.",
        (Option("unsupported_dtypes", "float32"), Option("unsupported_dtypes", "keep")),
    )


def _uses(graph: Graph, dtype: dtypes.DType) -> Iterator[tuple[str, str]]:
    """Each place that has a value of this dtype, once, and what it calls the value."""
    seen: set[str] = set()
    for node in graph.walk():
        for role, values in (("input", node.inputs), ("output", node.outputs)):
            for value in values:
                if value.dtype == dtype and node.inputs and node.place not in seen:
                    seen.add(node.place)
                    yield node.place, f"{role} {value.name!r}" if value.name else "a value"
    if not seen:
        for role, ports in (("input", graph.inputs), ("output", graph.outputs)):
            yield from (
                ("the model", f"{role} {n!r}") for n, v in ports.items() if v.dtype == dtype
            )


def with_declared_dtypes(error: UnsupportedError, model: ModelProto) -> UnsupportedError:
    """The error of a conversion that could not finish, plus the dtypes that it would refuse next.

    Without a typed graph, all there is to go by is where the model itself names a dtype.
    """
    declared = list(_declared_in_graph(model.graph))
    for function in model.functions:
        declared += _declared_in_nodes(function.node)
    problems = []
    for dtype in UNSUPPORTED:
        code = helper.np_dtype_to_tensor_dtype(dtype)
        if places := dict.fromkeys(place for place, found in declared if found == code):
            problems.append(Problem("dtype", dtypes.onnx_name(dtype), tuple(places)))
    if not problems:
        return error
    lines = [f"{error.message}\nIt also has dtypes that the default target lacks:", *problems]
    hint = error.hint or _ways_out(" and ".join(problem.what for problem in problems))
    return UnsupportedError("\n  ".join(map(str, lines)), hint, [*error.problems, *problems])


def _declared_in_graph(graph: GraphProto) -> Iterator[tuple[str, int]]:
    for role, ports in (("input", graph.input), ("output", graph.output)):
        yield from ((f"{role} {port.name!r}", _element_code(port.type)) for port in ports)
    yield from ((f"initializer {t.name!r}", t.data_type) for t in graph.initializer)
    yield from _declared_in_nodes(graph.node)


def _declared_in_nodes(nodes: Iterable[NodeProto]) -> Iterator[tuple[str, int]]:
    for node in nodes:
        for a in node.attribute:
            yield place_of(node), a.i if a.name in _DTYPE_ATTRIBUTES else a.t.data_type
        for subgraph in subgraphs_of(node):
            yield from _declared_in_graph(subgraph)


def _element_code(type: TypeProto) -> int:
    match type.WhichOneof("value"):
        case "sequence_type":
            return _element_code(type.sequence_type.elem_type)
        case "optional_type":
            return _element_code(type.optional_type.elem_type)
        case "map_type":
            return _element_code(type.map_type.value_type)
    return type.tensor_type.elem_type
