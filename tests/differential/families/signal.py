"""Fourier transforms and their windows."""

from tests.differential.families.sizes import dim, scalar
from tests.differential.recipes import draws


@draws("BlackmanWindow HammingWindow HannWindow")
def window(g, operator):
    length = scalar(g, dim(g, g.operand("Shape", [1, 2]), 0))
    length = g.pick(length, g.parameter(g.pick(2, 5, 8), g.pick("int32", "int64")))
    return g.op(operator, length, periodic=g.maybe(0, 1))


@draws("DFT")
def dft(g, operator):
    parts, inverse = g.pick(1, 2), g.maybe(0, 1)
    x = g.input(
        "float32", [g.size(), *(g.size() for _ in range(g.pick(1, 2))), parts], low=-1, high=1
    )
    length = g.maybe(g.parameter(g.pick(1, 2, 4)))
    onesided = g.maybe(0, 1) if parts == 1 and not inverse else None
    axis = g.rng.randrange(1, x.rank - 1)
    return g.op(operator, x, length, axis=axis, inverse=inverse, onesided=onesided)


@draws("STFT")
def stft(g, operator):
    x, frame = g.input("float32", [g.size(), g.pick((8, 4, 5), 6), 1], low=-1, high=1), g.pick(2, 4)
    taper = g.maybe(g.fresh("float32", [frame], low=0, high=1))
    length = g.maybe(g.parameter(frame)) if taper else g.parameter(frame)
    return g.op(operator, x, g.parameter(g.pick(1, 2, 3)), taper, length, onesided=g.maybe(0, 1))
