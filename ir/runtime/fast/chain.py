"""Running a chain of elementwise nodes block by block, so that its values stay in the cache."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from attrs import frozen

from ir.core.dtypes import Array
from ir.core.graph import Node, Value
from ir.ops.rules import common_shape
from ir.ops.windows import blocks
from ir.runtime.fast import builder, in_place
from ir.runtime.fast.memory import Fused, empty

CACHED = 5 << 15
"""How many elements stay in a core's cache, over all the arrays that a block touches."""


class _Instruction(NamedTuple):
    kernel: Callable[..., Any]
    registers: tuple[int, ...]


class _Tiling(NamedTuple):
    """How to walk operands of given shapes and strides in the order of their memory."""

    shape: tuple[int, ...]
    order: tuple[int, ...]
    restore: tuple[int, ...]
    blocks: Sequence[tuple[Any, ...]]
    """For each block, an index into each operand and then one into the result."""
    capacity: int
    """No block has more elements. It is whole cache lines."""


@frozen(eq=False)
class Chain(Fused):
    """The last of ``links``, which read ``operands`` and one another.

    The registers are the operands' blocks, then the result's block, then the scratch blocks.
    """

    links: Sequence[Node]
    operands: Sequence[Value]
    overwritten: int | None
    """The operand whose memory the result takes."""
    instructions: Sequence[_Instruction]
    scratch: int

    @staticmethod
    def of(links: Sequence[Node], operands: Sequence[Value], dying: Value | None) -> Chain:
        result = len(operands)
        register = {value: index for index, value in enumerate(operands)}
        overwritten = None if dying is None else register[dying]
        free = [result]
        if dying is not None:
            register[dying] = free.pop()
        last_reader = {value: link for link in links for value in link.inputs}
        instructions, highest = [], result
        for link in links:
            kernel, spare = in_place.in_place(link.op, link.outputs[0].dtype)
            while len(free) <= spare:
                highest += 1
                free.append(highest)
            spares = [free.pop() for _ in range(spare)]
            read = [register[value] for value in link.inputs]
            done = {register[value] for value in link.inputs if last_reader[value] is link}
            free = sorted({*free, *(index for index in done if index >= result)})
            out = register[link.outputs[0]] = result if link is links[-1] else free.pop(0)
            instructions.append(_Instruction(kernel, (*read, out, *spares)))
            free += spares
        used = max(max(instruction.registers) for instruction in instructions)
        return Chain(links, operands, overwritten, instructions, used - result)

    def evaluate(self, *arrays: Array) -> Any:
        kernel, places = self.instructions[0]
        if len(self.links) == 1 and self.overwritten is not None and kernel in in_place.ONE_PASS:
            whole = (*arrays, arrays[self.overwritten])
            return kernel(*[whole[index] for index in places])
        if max([array.size for array in arrays]) < builder.SMALL:
            return self._by_definition(arrays)
        layouts = tuple([(array.shape, array.strides) for array in arrays])
        tiling = _tile(layouts, self.overwritten, self.scratch, CACHED)
        if not tiling.blocks:
            return self._by_definition(arrays)
        views = [_aligned(array, tiling.order) for array in arrays]
        if self.overwritten is None:
            result = empty(tiling.shape, arrays[0].dtype)
        else:
            result = views[self.overwritten]
        views.append(result)
        room = empty((self.scratch, tiling.capacity), result.dtype) if self.scratch else ()
        for indices in tiling.blocks:
            registers = [view[index] for view, index in zip(views, indices, strict=True)]
            out = registers[-1]
            registers += [row[: out.size].reshape(out.shape) for row in room]
            for kernel, indices in self.instructions:
                kernel(*[registers[index] for index in indices])
        return result.transpose(tiling.restore)

    def _by_definition(self, arrays: Sequence[Array]) -> Any:
        known = dict(zip(self.operands, arrays, strict=True))
        for link in self.links:
            result = known[link.outputs[0]] = link.op.evaluate(*[known[v] for v in link.inputs])
        return result


def _aligned(array: Array, order: tuple[int, ...]) -> Array:
    if array.ndim == 0:
        return array
    return array[(None,) * (len(order) - array.ndim)].transpose(order)


@lru_cache(1024)
def _tile(
    layouts: tuple[tuple[tuple[int, ...], tuple[int, ...]], ...],
    overwritten: int | None,
    scratch: int,
    cached: int,
) -> _Tiling:
    shape = common_shape(*(own for own, _ in layouts))
    candidates = layouts if overwritten is None else [layouts[overwritten], *layouts]
    whole = [strides for own, strides in candidates if own == shape]
    axes = range(len(shape))
    order = tuple(sorted(axes, key=lambda axis: -abs(whole[0][axis])) if whole else axes)
    shape = tuple(shape[axis] for axis in order)
    touched = len(whole) + scratch + (1 if overwritten is None else -1)
    capacity = min(cached // max(touched, 1), in_place.LARGEST_BLOCK)

    def index(own: tuple[int, ...], block: tuple[slice, ...]) -> Any:
        sizes = (1,) * (len(order) - len(own)) + own
        pairs = zip(order, block, strict=True)
        return (
            tuple(slice(None) if sizes[axis] == 1 else run for axis, run in pairs) if own else ...
        )

    np.empty(shape, bool)  # what no memory holds must fail before its blocks are listed
    runs = blocks(shape, capacity) if math.prod(shape) else ()
    indices = [(*(index(own, block) for own, _ in layouts), block) for block in runs]
    return _Tiling(shape, order, tuple(map(order.index, axes)), indices, capacity + -capacity % 16)
