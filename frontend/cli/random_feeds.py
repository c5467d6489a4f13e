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

_LARGEST_GUESS = 4096
_CONTAINER_LENGTH = 2
_WORDS = np.array(["alpha", "beta", "gamma", "delta"], object)


def choose_sizes(graph: ir.Graph, known: Mapping[str, int], least: int = 1) -> dict[str, int]:
    """Give each remaining symbol the first size from ``least`` on that the constraints allow."""
    sizes = dict(known)
    for symbol in input_symbols(graph):
        if symbol in sizes:
            continue
        conditions = [
            c.condition
            for c in graph.constraints
            if symbol in c.condition.symbols and c.condition.symbols <= {symbol, *sizes}
        ]
        guesses = [*range(least, _LARGEST_GUESS + 1), *range(least - 1, 0, -1)]
        allowed = (n for n in guesses if all(c.holds({**sizes, symbol: n}) for c in conditions))
        sizes[symbol] = next(allowed, 1)
    return sizes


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
