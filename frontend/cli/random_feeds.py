"""Random values of a given type."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import ir
from frontend.cli.terminal import flag_hint
from frontend.requirements import input_symbols
from ir.core import dims, dtypes
from ir.core.dtypes import Array
from ir.core.types import VARYING
from ir.passes.constraints import allowed_sizes

_CONTAINER_LENGTH = 2
_WORDS = np.array(["alpha", "beta", "gamma", "delta"], object)


def choose_sizes(
    graph: ir.Graph, known: Mapping[str, int], wanted: Mapping[str, int] | None = None
) -> dict[str, int]:
    """Give each remaining symbol its wanted size, by default 1, or the nearest that is allowed."""
    left = {name: (wanted or {}).get(name, 1) for name in input_symbols(graph) if name not in known}
    return {**known, **(allowed_sizes(graph, left, known) or left)}


def random_value(
    name: str, type: ir.Type, sizes: Mapping[str, int], random: np.random.Generator
) -> Any:
    def draw(type: ir.Type) -> Any:
        match type:
            case ir.OptionalType():
                return draw(type.element)
            case ir.SequenceType():
                return [draw(type.element) for _ in range(_CONTAINER_LENGTH)]
            case ir.MapType():
                keys = _WORDS if type.key == dtypes.STRING else np.arange(_CONTAINER_LENGTH)
                return {key: draw(type.element) for key in keys[:_CONTAINER_LENGTH].tolist()}
        shape = [1 if size == VARYING else dims.evaluate(size, sizes) for size in type.shape or ()]
        try:
            return _random_array(type.dtype, shape, random)
        except ValueError:
            raise ir.InputError(f"input {name!r} would be too large: {shape}") from None

    if isinstance(type, ir.TensorType) and type.shape is None:
        raise ir.InputError(
            f"input {name!r} has no declared shape, so it cannot be random.",
            flag_hint("Declare one with {}, or give a file with {}.", "shapes", "input"),
        )
    return draw(type)


def _random_array(dtype: dtypes.DType, shape: list[int], random: np.random.Generator) -> Array:
    """Integers are 0 or 1, which suits most indices, masks and token types."""
    if dtype == dtypes.STRING:
        return np.asarray(random.choice(_WORDS, shape), object)
    if dtype in dtypes.FLOATS:
        return np.asarray(random.standard_normal(shape, np.float32)).astype(dtype)
    return np.asarray(random.integers(0, 2, shape, np.int8)).astype(dtype)
