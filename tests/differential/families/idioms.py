"""What follows a layer in real models, and so what the passes look for."""


def epilogue(g, y, channel_axis):
    """Now and then a scale and a shift along the channels, and an activation."""
    if g.chance(0.5) or not y.is_float or y.rank < 2:
        return y
    channels = y.shape[channel_axis]
    if channel_axis == 1 and g.chance(0.3):
        statistics = (g.fresh(y.dtype, [channels], low=1, high=2) for _ in range(4))
        y = g.op("BatchNormalization", y, *statistics)
    shape = [channels, *[1] * (y.rank - 1 - channel_axis % y.rank)]
    for operator in g.pick([], ["Add"], ["Mul"], ["Mul", "Add"]):
        y = g.op(operator, y, g.fresh(y.dtype, shape, low=-2, high=2))
    return g.pick(_relu, _relu6, _swish, _gelu, lambda g, y: y)(g, y)


def _relu(g, x):
    return g.op("Relu", x)


def _relu6(g, x):
    return g.op("Clip", x, min=g.constant(0, x.dtype), max=g.constant(6, x.dtype))


def _swish(g, x):
    return g.op("Mul", x, g.op("Sigmoid", x))


def _gelu(g, x):
    erf = g.op("Erf", g.op("Mul", x, g.constant(0.5**0.5, x.dtype)))
    half = g.op("Mul", x, g.constant(0.5, x.dtype))
    return g.op("Mul", half, g.op("Add", erf, g.constant(1, x.dtype)))
