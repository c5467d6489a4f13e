"""Translating a whole model: its inputs as the caller wants them, its graph, its metadata."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from attrs import evolve
from onnx import ModelProto, ValueInfoProto

from ir import Builder, Graph, InputError, TensorType, Type
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import Array
from ir.core.errors import Hint, TransformError
from ir.core.types import VARYING
from ir.passes.constraints import apply_constraints, first_pinned, why_narrow
from ir.runtime.feeds import check_feeds
from opsets.engine import constraints
from opsets.engine.descriptions import metadata_of
from opsets.engine.framing import NO_WEIGHTS, Weights
from opsets.engine.library import Library
from opsets.engine.open_sizes import untied
from opsets.engine.registry import Translators
from opsets.engine.steps import require_text
from opsets.engine.survey import survey
from opsets.engine.types import decode_type
from opsets.engine.walker import Scope, initializers_of
from opsets.errors import ConversionError, InvalidModelError

Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]

_FIRST_IR_WITH_DEFAULTS = 4


class NarrowSizeWarning(UserWarning):
    """A size that the caller opened is tied to others, or to a narrow range."""

    WAY_OUT = "To change a batch size, leave the shape as it is and use --set-dim, or ir.set_dim."

    def __str__(self) -> str:
        return f"{self.args[0]}\n{self.WAY_OUT}"


def translate_model(
    model: ModelProto,
    path: Path | None,
    shapes: Shapes,
    constants: Mapping[str, Any],
    freeze_defaults: bool,
    translators: Translators | None = None,
    weights: Weights = NO_WEIGHTS,
) -> Graph:
    graph, library = model.graph, Library(model, translators, weights)
    outputs = [output.name for output in graph.output]
    names = [item.name for item in graph.input]
    require_text(graph.name, *names, *outputs)
    survey(model, library)
    b = Builder(graph.name or "main")
    scope = Scope(library, path, library.opsets, initializers=initializers_of(graph, weights))
    for name in (shapes.keys() | constants.keys()) - set(names):
        raise InputError(f"there is no input {name!r}; the inputs are {names}")
    frozen = freeze_defaults or model.ir_version < _FIRST_IR_WITH_DEFAULTS
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise InvalidModelError(f"input {name!r} is listed twice")
    open_inputs = [
        item
        for item in graph.input
        if not (frozen and item.name in scope.initializers)
        or item.name in shapes
        or item.name in constants
    ]
    defaults = {
        name: scope.decode(scope.initializers[name])
        for name in (item.name for item in open_inputs)
        if name in scope.initializers and name not in constants
    }
    declared = {item.name: _declared_type(item, defaults.get(item.name)) for item in open_inputs}
    for name, type in untied(graph, declared, library.departures).items():
        type = with_shape(name, type, shapes[name]) if name in shapes else type
        if name in constants:
            scope.values[name] = b.constant(bound_constant(name, type, constants[name]))
            scope.values[name].name = name
        else:
            scope.values[name] = b.input(name, type, defaults.get(name))
    constraints.restate(b, model, scope.values)
    results = scope.walk(b, graph, outputs)
    translated = b.finish(dict(zip(outputs, results, strict=True)), metadata_of(model))
    for item in graph.input:
        if item.name in shapes and item.name in translated.inputs:
            _require_free(translated, item)
    library.departures.warn(stacklevel=3)
    try:
        return apply_constraints(translated)
    except TransformError as error:
        raise InvalidModelError(error.message, error.hint) from error


def _require_free(graph: Graph, item: ValueInfoProto) -> None:
    """A size that the caller has freed must not be pinned again by a constant in the model."""
    sizes = list(zip(item.type.tensor_type.shape.dim, graph.inputs[item.name].shape, strict=False))
    freed = [new for old, new in sizes if old.dim_value > 0 and isinstance(new, dims.Dim)]
    if pinned := first_pinned(graph, freed):
        size, number, constraint = pinned
        raise InvalidModelError(
            f"{constraint.origin}: size {size} of input {item.name!r} cannot be freed, since this "
            f"node works only if it is {number}: {constraint.reason}",
            Hint(NarrowSizeWarning.WAY_OUT),
        )
    for old, new in sizes:
        is_opened = old.HasField("dim_value") or old.dim_param not in ("", str(new))
        if is_opened and (atom := dims.as_atom(new)) and (reason := why_narrow(graph, atom.name)):
            message = f"size {new} of input {item.name!r} cannot really vary: {reason}"
            warnings.warn(NarrowSizeWarning(message), stacklevel=4)


def _declared_type(item: ValueInfoProto, default: Array | None) -> Type:
    try:
        untyped = item.type.WhichOneof("value") is None
        declared = (
            TensorType.of(default) if default is not None and untyped else decode_type(item.type)
        )
        if default is not None and default.dtype != declared.dtype:
            raise InvalidModelError(
                f"it is {declared}, but its default is {TensorType.of(default)}"
            )
    except ConversionError as error:
        raise type(error)(f"input {item.name!r}: {error.message}") from None
    return declared


def with_shape(name: str, declared: Type, shape: Sequence[int | str | None]) -> Type:
    if not isinstance(declared, TensorType) or isinstance(shape, str):
        raise InputError(f"input {name!r} is {declared}, and cannot have the shape {shape!r}")
    return evolve(declared, shape=[_size(name, size) for size in shape])


def _size(name: str, size: object) -> Size:
    if size is None or size in ("", "?", -1):
        return VARYING
    if isinstance(size, str):
        return dims.symbol(size)
    if isinstance(size, int | np.integer) and size >= 0:
        return int(size)
    raise InputError(f"the shape of input {name!r} has {size!r}, which is not a size or a name")


def bound_constant(name: str, declared: Type, array: Any) -> Any:
    """A private copy of a constant, checked as a feed would be."""
    if not isinstance(declared, TensorType):
        raise InputError(f"input {name!r} is {declared}; only a tensor can be bound")
    b = Builder()
    b.input(name, declared)
    (checked,) = check_feeds(b.finish({}), {name: array})
    return checked.copy()
