"""Moving square blocks between the channels and the height and width of images."""

from __future__ import annotations

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.ops.rules import require_rank
from opsets import Node, translates
from opsets.errors import InvalidModelError
from opsets.families.tensors.operands import with_known_rank

# The axes are n, c, h and w, and i and j for the row and the column within a block.
_IN_SPACE = "nchiwj"
_IN_DEPTH = {"DCR": "nijchw", "CRD": "ncijhw"}


@translates("DepthToSpace", 1, 11, 13, 28)
def depth_to_space(b: Builder, node: Node) -> Value:
    x, block, in_depth = _read(b, node)
    n, depth, h, w = x.shape
    c = _divided(b, depth, block * block, "the number of channels")
    moved = _move(b, x, in_depth, _IN_SPACE, n=n, c=c, h=h, w=w, i=block, j=block)
    return b.reshape(moved, [n, c, h * block, w * block])


@translates("SpaceToDepth", 1, 13, 28)
def space_to_depth(b: Builder, node: Node) -> Value:
    x, block, in_depth = _read(b, node)
    n, c, height, width = x.shape
    h, w = _divided(b, height, block, "the height"), _divided(b, width, block, "the width")
    moved = _move(b, x, _IN_SPACE, in_depth, n=n, c=c, h=h, w=w, i=block, j=block)
    return b.reshape(moved, [n, c * block * block, h, w])


def _read(b: Builder, node: Node) -> tuple[Value, int, str]:
    x, block = with_known_rank(b, node.input(0), 4), node.integer("blocksize")
    require_rank(x, "the input", 4, 4)
    if block < 1:
        raise InvalidModelError(f"blocksize is {block}, and must be positive")
    return x, block, node.choice("mode", _IN_DEPTH, "DCR")


def _divided(b: Builder, size: Size, divisor: int, what: str) -> Size:
    b.require(dims.equal(size % divisor, 0), f"{what}, {size}, must be a multiple of {divisor}")
    return size // divisor


def _move(b: Builder, x: Value, source: str, target: str, **sizes: Size) -> Value:
    return b.transpose(b.reshape(x, [sizes[axis] for axis in source]), map(source.index, target))
