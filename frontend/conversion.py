"""``convert``, and what it does about the dtypes that the default target lacks."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeAlias, get_args

from frontend.loading import Model, load
from ir import Graph, TransformError, dtypes
from ir.errors import Hint, Option
from ir.passes.retype import retype
from opsets.engine.model import Shapes, translate_model
from opsets.engine.registry import Translators
from opsets.errors import UnsupportedError

DtypePolicy: TypeAlias = Literal["reject", "float32", "keep"]

_UNSUPPORTED = (dtypes.FLOAT64, dtypes.BFLOAT16)
_USES_SHOWN = 3


def convert(
    model: Model,
    *,
    shapes: Shapes | None = None,
    constants: Mapping[str, Any] | None = None,
    freeze_defaults: bool = False,
    unsupported_dtypes: DtypePolicy = "reject",
    translators: Translators | None = None,
) -> Graph:
    """Lower an ONNX model, given as a proto, bytes or a path, to the IR.

    ``shapes`` replaces declared input shapes, and ``constants`` binds inputs now. With
    ``freeze_defaults``, an input that has an initializer becomes a constant. double and bfloat16
    are rejected, computed in float32 or kept, as ``unsupported_dtypes`` says. ``translators``
    serve this conversion alone, and come before all others.
    """
    if unsupported_dtypes not in get_args(DtypePolicy):
        raise ValueError(
            f"unsupported_dtypes is {unsupported_dtypes!r}, not one of {get_args(DtypePolicy)}"
        )
    proto, path = load(model)
    graph = translate_model(
        proto, path, shapes or {}, constants or {}, freeze_defaults, translators
    )
    return graph if unsupported_dtypes == "keep" else _for_default_target(graph, unsupported_dtypes)


def _for_default_target(graph: Graph, policy: DtypePolicy) -> Graph:
    uses = {dtype: list(_uses(graph, dtype)) for dtype in _UNSUPPORTED}
    found = " and ".join(dtypes.spell(dtype) for dtype in uses if uses[dtype])
    if not found:
        return graph
    if policy == "float32":
        warnings.warn(f"the model's {found} values are computed in float", stacklevel=3)
        try:
            return retype(graph, dict.fromkeys(_UNSUPPORTED, dtypes.FLOAT32))
        except TransformError as error:
            raise UnsupportedError(error.message, error.hint) from error
    lines = []
    for dtype, places in uses.items():
        fault = f"is {dtypes.spell(dtype)}, which the default target does not support."
        lines += [f"{place}: {what} {fault}" for place, what in places[:_USES_SHOWN]]
        if len(places) > _USES_SHOWN:
            lines.append(f"It is used in {len(places) - _USES_SHOWN} more places.")
    hint = Hint(
        f"Pass {{}} to compute in float (less precise), or {{}} if your backend has {found}.",
        (Option("unsupported_dtypes", "float32"), Option("unsupported_dtypes", "keep")),
    )
    raise UnsupportedError("\n".join(lines), hint)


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
