"""Operators that move elements as sizes say."""

from tests.differential.families.sizes import dim, dim_or_number, ints, size, size_or, vector
from tests.differential.recipes import draws
from tests.differential.values import RUNS, in_run, size_of

RANKED = range(1, 5)


@draws("Reshape", weight=6)
def reshape(g, operator):
    x = g.operand(operator)
    order = g.rng.sample(range(x.rank), x.rank) if g.chance(0.5) else range(x.rank)
    target = [
        0 if to == at and g.chance(0.4) else dim_or_number(g, x, at) for to, at in enumerate(order)
    ]
    start = g.rng.randint(0, x.rank)
    match g.rng.randrange(6):
        case 0:
            target[start : start + 2] = [-1]
        case 1 if x.rank > 1:
            target[-2:] = [g.op("Mul", dim(g, x, order[-2]), dim(g, x, order[-1]))]
        case 2:
            target[start:] = g.rng.sample([size_or(g, 1, 2, 3), -1], 2)
        case 3:
            target.append(1)
        case 4 if x.rank:
            target = [g.op("ReduceProd", g.op("Shape", x))]
    target, allows_zero = vector(g, *target), g.maybe(0, 1)
    g.drop_runs(lambda run: allows_zero and {0, -1} <= set(target.arrays[run]))
    return g.op(operator, x, target, allowzero=allows_zero)


@draws("Flatten")
def flatten(g, operator):
    x = g.operand(operator, RANKED)
    return g.op(operator, x, axis=g.pick(None, x.rank, g.axis(x.rank), g.axis(x.rank)))


@draws("Squeeze", weight=2)
def squeeze(g, operator):
    x = g.operand(operator)
    if 1 not in x.shape:
        x = g.op("Unsqueeze", x, axes=[g.axis(x.rank + 1)])
    ones = [g.either_end(axis, x.rank) for axis, size in enumerate(x.shape) if size == 1]
    axes = g.rng.sample(ones, g.rng.randint(1, len(ones)))
    return g.op(operator, x, axes=axes if g.chance(0.85) else None)


@draws("Unsqueeze", weight=2)
def unsqueeze(g, operator):
    x, count = g.operand(operator, range(4)), g.pick(1, 1, 2)
    return g.op(operator, x, axes=g.axes(x.rank + count, count))


@draws("Transpose", weight=3)
def transpose(g, operator):
    x = g.operand(operator, RANKED)
    return g.op(operator, x, perm=g.rng.sample(range(x.rank), x.rank) if g.chance(0.8) else None)


def replaced(shape, axis, size):
    shape = list(shape)
    shape[axis] = size
    return shape


@draws("Concat", weight=3)
def concat(g, operator):
    x = g.operand(operator, RANKED)
    axis = g.axis(x.rank)
    sizes = [g.pick(g.size(), g.size(), 0) for _ in range(g.pick(0, 1, 1, 2))]
    parts = [x, *(g.pick(x, g.fresh(x.dtype, replaced(x.shape, axis, n))) for n in sizes)]
    return g.op(operator, *g.rng.sample(parts, len(parts)), axis=axis)


@draws("Split", weight=3)
def split(g, operator):
    x = g.operand(operator, RANKED)
    axis, count = g.axis(x.rank), g.pick(1, 2, 2, 3)
    if g.chance(0.5):
        return g.op(operator, x, axis=axis, num_outputs=count, outputs=count)
    first, whole = g.pick(0, 1, 1, 2), dim_or_number(g, x, axis)
    rest = whole - first if isinstance(whole, int) else g.op("Sub", whole, ints(g, first))
    return g.op(operator, x, axis=axis, split=vector(g, *g.rng.sample([first, rest], 2)), outputs=2)


@draws("Slice", weight=6)
def slice_(g, operator):
    x = g.operand(operator, RANKED)
    count = g.rng.randint(1, min(x.rank, 2))
    axes = g.axes(x.rank, count) if g.chance(0.8) else None
    steps = [g.pick(1, 1, 2, 3, -1, -2) for _ in range(count)]
    starts = vector(g, *(size_or(g, 0, 0, 1, 2, -1, -2, -9, 9, 2**63 - 1) for _ in steps))
    far = [(2**63 - 1, 2**31 - 1, 2**62) if step > 0 else (-(2**63), -(2**31)) for step in steps]
    ends = vector(g, *(size_or(g, 0, 1, 3, -1, -2, *limits) for limits in far))
    steps = steps if min(steps) < 0 or g.chance(0.7) else None
    return g.op(operator, x, starts=starts, ends=ends, axes=axes, steps=steps)


@draws("Pad", weight=6)
def pad(g, operator):
    x = g.operand(operator, RANKED)
    axes = (
        g.axes(x.rank, g.rng.randint(1, min(x.rank, 2)))
        if g.opset >= 18 and g.chance(0.6)
        else None
    )
    margins = [g.pick(0, 0, 0, 1, 1, 2, 3, -1, -1, -2) for _ in range(2 * len(axes or x.shape))]
    if g.chance(0.4):
        margins[g.rng.randrange(len(margins))] = size(g)
    mode = g.pick(None, "constant", "edge", "reflect", *["wrap"] * (g.opset >= 19))
    fill = g.maybe(g.fresh(x.dtype, []))
    pads = vector(g, *margins)
    return g.op(operator, x, pads=pads, mode=mode, axes=axes, value=fill, constant_value=fill)


@draws("CenterCropPad")
def center_crop_pad(g, operator):
    x = g.operand(operator, RANKED)
    axes = g.maybe(g.axes(x.rank))
    sizes = [size_or(g, 1, 2, 3, 6) for _ in axes or x.shape]
    target = vector(g, *(size if isinstance(size, int) else g.op("Abs", size) for size in sizes))
    return g.op(operator, x, target, axes=axes)


@draws("Expand", weight=3)
def expand(g, operator):
    x = g.operand(operator, range(4))
    target = [
        size_or(g, 0, 1, 2, 3) if n == 1 else 1 if g.chance(0.5) else dim_or_number(g, x, axis)
        for axis, n in enumerate(x.shape)
    ]
    target = [size_or(g, 1, 2), *target] if g.chance(0.5) else target[g.pick(0, 1) :]
    return g.op(operator, x, vector(g, *target))


@draws("Tile", weight=2)
def tile(g, operator):
    x = g.operand(operator, RANKED)
    repeats = replaced([g.pick(1, 1, 2) for _ in x.shape], g.axis(x.rank), size_or(g, 0, 1, 2, 3))
    return g.op(operator, x, vector(g, *repeats))


def _times(size, factor):
    return size_of(in_run(size, run) * factor for run in RUNS)


@draws("DepthToSpace SpaceToDepth")
def blocks(g, operator):
    block = g.pick(1, 2, 2, 3)
    factors = (1, block**2, 1, 1) if operator == "DepthToSpace" else (1, 1, block, block)
    x = g.operand(operator, [4])
    if any(n % factor for n, factor in zip(x.arrays[0].shape, factors, strict=True)):
        x = g.input(x.dtype, list(map(_times, x.shape, factors)))
    return g.op(operator, x, blocksize=block, mode=g.maybe("DCR", "CRD"))


@draws("Trilu")
def trilu(g, operator):
    k = g.maybe(g.fresh("int64", []))
    return g.op(operator, g.operand(operator, [2, 3, 4]), k, upper=g.maybe(0, 1))
