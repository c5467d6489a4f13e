"""Convolutions and pools."""

import math

from tests.differential.families.idioms import epilogue
from tests.differential.recipes import draws

IMAGES = (3, 3, 4, 4, 5)


def window(g, count):
    """Attributes of a window over that many axes. No padding is as wide as the kernel."""
    kernel = [g.pick(1, 2, 2, 3) for _ in range(count)]
    named = {"kernel_shape": kernel, "strides": g.maybe([g.pick(1, 2, 2, 3) for _ in kernel])}
    if g.chance(0.25):
        return named | {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    pads = [g.rng.randrange(width) for width in kernel * 2] if g.chance(0.7) else None
    return named | {"pads": pads, "dilations": g.maybe([g.pick(1, 2) for _ in kernel])}


def convolution(g, x):
    """Attributes, and the shape of the weights."""
    channels, named = x.shape[1], window(g, x.rank - 2)
    group = g.pick(*(n for n in range(1, channels + 1) if channels % n == 0))
    shape = [group * g.pick(1, 2), channels // group, *named["kernel_shape"]]
    return named | {"group": group, "kernel_shape": g.maybe(named["kernel_shape"])}, shape


@draws("Conv", weight=5)
def conv(g, operator):
    x = g.operand(operator, IMAGES, fixed=[1])
    named, shape = convolution(g, x)
    weights = g.fresh(x.dtype, shape, low=-2, high=2)
    y = g.op(operator, x, weights, g.maybe(g.fresh(x.dtype, shape[:1])), **named)
    return epilogue(g, y, 1)


@draws("ConvTranspose", weight=3)
def conv_transpose(g, operator):
    x = g.operand(operator, [3, 4], fixed=[1])
    named, (filters, _, *kernel) = convolution(g, x)
    if "auto_pad" not in named and named["strides"]:
        named["output_padding"] = g.maybe([g.rng.randrange(step) for step in named["strides"]])
    weights = g.fresh(x.dtype, [x.shape[1], filters // named["group"], *kernel], low=-2, high=2)
    return g.op(operator, x, weights, g.maybe(g.fresh(x.dtype, [filters])), **named)


@draws("AveragePool MaxPool", weight=4)
@draws("LpPool")
def pool(g, operator):
    x = g.operand(operator, IMAGES)
    named = window(g, x.rank - 2)
    if "auto_pad" not in named:
        named["ceil_mode"] = g.maybe(0, 1, 1)
    named |= {"count_include_pad": g.maybe(0, 1), "p": g.maybe(1, 2, 3)}
    outputs = g.pick(1, 1, 2) if operator == "MaxPool" else 1
    return g.op(operator, x, storage_order=g.maybe(0, 1), outputs=outputs, **named)


@draws("GlobalAveragePool GlobalLpPool GlobalMaxPool")
def global_pool(g, operator):
    return g.op(operator, g.operand(operator, IMAGES), p=g.maybe(1, 2, 3))


@draws("MaxUnpool")
def max_unpool(g, operator):
    x = g.operand(operator, [3, 4])
    kernel = [g.pick(1, 2) for _ in x.shape[2:]]
    named = {"kernel_shape": kernel, "strides": kernel}
    return g.op(operator, *g.op("MaxPool", x, outputs=2, **named), **named)


@draws("Col2Im")
def col2im(g, operator):
    named = window(g, 2) | {"auto_pad": None}
    block, image = named.pop("kernel_shape"), [g.pick(5, 6), g.pick(5, 7)]
    pads = named.get("pads") or [0] * 4
    steps, gaps = (named.get(key) or [1, 1] for key in ("strides", "dilations"))
    places = math.prod(
        (image[i] + pads[i] + pads[i + 2] - gaps[i] * (block[i] - 1) - 1) // steps[i] + 1
        for i in range(2)
    )
    x = g.input("float32", [g.size(), g.pick(1, 2) * math.prod(block), places])
    return g.op(operator, x, g.parameter(image), g.parameter(block), **named)
