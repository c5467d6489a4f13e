"""Operators of the source that became several ops, as one node again while those ops are intact.

Each is asked only about nodes that came from its operator, so no file gains an operator that it
lacked. Floats other than float32 were computed in it, between casts, and stay spelled out.
"""

from __future__ import annotations

from frontend.export.inspecting import made_by
from frontend.export.table import restores
from frontend.export.writer import Writer
from ir import Value, match, ops
from ir import patterns as p
from ir.core.dims import Size
from ir.core.dtypes import BOOL, FLOAT32, INT32, INT64
from ir.core.types import Shape

_X, _GAMMA = p.Any(lambda x: x.dtype == FLOAT32), p.Number()
_ACTIVATIONS = {
    "Mish": p.Mul(_X, p.Tanh(p.Softplus(_X))),
    "Softsign": p.Div(_X, p.Add(p.Abs(_X), p.Any(lambda one: _is_scalar(one, 1)))),
}


def _is_scalar(x: Value, number: float) -> bool:
    return x.constant is not None and x.constant.shape == () and bool(x.constant == number)


@restores(*_ACTIVATIONS)
def activation(w: Writer, operator: str) -> Value | None:
    found = match(w.node, _ACTIVATIONS[operator])
    return w(operator, found[_X]) if found else None


_ELU = p.Elu(_X)
_SELU = p.Mul(_ELU, _GAMMA)


@restores("Selu")
def selu(w: Writer, operator: str) -> Value | None:
    if not (found := match(w.node, _SELU)):
        return None
    elu = found[_ELU].producer.op
    assert isinstance(elu, ops.Elu)
    return w(operator, found[_X], alpha=float(elu.alpha), gamma=found.number(_GAMMA))


_SQUARES = p.Reduce(p.Mul(_X, _X), combiner="sum")
_MAGNITUDES = p.Reduce(p.Abs(_X), combiner="sum")
_NORMS = {
    "ReduceL1": (_MAGNITUDES, _MAGNITUDES),
    "ReduceL2": (p.Sqrt(_SQUARES), _SQUARES),
    "ReduceSumSquare": (_SQUARES, _SQUARES),
}
"""The whole, and the sum in it."""


@restores(*_NORMS)
def norm(w: Writer, operator: str) -> Value | None:
    whole, total = _NORMS[operator]
    if not (found := match(w.node, whole)):
        return None
    op = found[total].producer.op
    assert isinstance(op, ops.Reduce)
    return (
        w(operator, found[_X], axes=list(op.axes), keepdims=int(op.keepdims)) if op.axes else None
    )


@restores("ArgMax", "ArgMin")
def with_its_axis(w: Writer, operator: str) -> Value | None:
    if not (reshaped := made_by(w.results[0], ops.Reshape)):
        return None
    op, (x, *_) = reshaped[0].producer.op, reshaped[0].producer.inputs or reshaped
    if not isinstance(op, ops.ArgReduce) or x.dtype != FLOAT32 or x.type.shape is None:
        return None
    if w.results[0].type.shape != (*x.shape[: op.axis], 1, *x.shape[op.axis + 1 :]):
        return None
    return w(f"Arg{op.combiner.name.title()}", x, axis=op.axis, keepdims=1, to=INT64)


_WHOLE = p.Any(lambda x: x.type.shape is not None)
_APART = p.Reshape(_WHOLE)
_MOVED = p.Transpose(_APART)
_SHUFFLE = p.Reshape(_MOVED)


@restores("DepthToSpace", "SpaceToDepth")
def blocks(w: Writer, operator: str) -> Value | None:
    if not (found := match(w.node, _SHUFFLE)):
        return None
    x, apart, move = found[_WHOLE], found[_APART].type.shape or (), found[_MOVED].producer.op
    assert isinstance(move, ops.Transpose)
    if x.dtype != FLOAT32 or len(apart) != 6:
        return None
    # The axes are n, c, h and w, and i and j for the row and the column within a block.
    for source, target, mode in _LAYOUTS[operator]:
        n, c, h, width, i, j = (apart[source.index(axis)] for axis in "nchwij")
        shapes = [(n, c * i * j, h, width), (n, c, h * i, width * j)]
        ends = [x.shape, w.results[0].type.shape][:: 1 if mode else -1]
        is_block = isinstance(i, int) and i == j and i > 0
        if is_block and move.order == tuple(map(source.index, target)) and ends == shapes:
            return w(operator, x, blocksize=i, mode=mode)
    return None


_LAYOUTS: dict[str, list[tuple[str, str, str | None]]] = {
    "DepthToSpace": [("nijchw", "nchiwj", "DCR"), ("ncijhw", "nchiwj", "CRD")],
    "SpaceToDepth": [("nchiwj", "nijchw", None)],
}

_SPACED = _APART | _WHOLE
_SPREAD = p.Broadcast(_SPACED)
_TILE = p.Reshape(_SPREAD)


@restores("Tile")
def tile(w: Writer, operator: str) -> Value | None:
    if not (found := match(w.node, _TILE)) or found[_WHOLE].dtype not in (
        FLOAT32,
        INT32,
        INT64,
        BOOL,
    ):
        return None
    x, result = found[_WHOLE], w.results[0].type.shape
    spaced, spread = (found[part].type.shape or () for part in (_SPACED, _SPREAD))
    counts = _repeats(x.shape, (1,) * (len(spread) - len(spaced)) + spaced, spread)
    if not counts or result != tuple(n * size for n, size in zip(counts, x.shape, strict=True)):
        return None
    return w(operator, x, counts)


def _repeats(shape: Shape, spaced: Shape, spread: Shape) -> list[int] | None:
    """How often each axis repeats, if it is only ever broadcast along a new axis just before it."""
    axes: list[tuple[Size, Size]] = list(zip(spaced, spread, strict=True))
    counts = []
    for size in shape:
        count: Size = 1
        if axes and axes[0][0] == 1 and axes[0][1] != 1:
            _, count = axes.pop(0)
        if axes[:1] != [(size, size)] or not isinstance(count, int) or not count:
            return None
        counts.append(count)
        axes.pop(0)
    return None if axes else counts
