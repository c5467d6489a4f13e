"""Random chains of shape-manipulating operators, in ONNX's text syntax.

A step is kept only if onnxruntime runs it at the sizes ``BASE``. At other sizes it may fail.
"""

import math
import random
from contextlib import suppress

import numpy as np

from tests.support.models import from_text
from tests.support.oracles import onnxruntime_outputs

BASE = (4, 6)
_INPUTS = "float[n, m] x, float[m] y, float[n, 1, 2] z"
_END = 2**63 - 1


def feeds_at(n, m):
    shapes = {"x": (n, m), "y": (m,), "z": (n, 1, 2)}
    return {k: np.arange(math.prod(s), dtype=np.float32).reshape(s) % 5 for k, s in shapes.items()}


class Program:
    """Every tensor that a step makes is an output."""

    def __init__(self, seed, steps):
        self.rng = random.Random(seed)
        self.shapes = {name: array.shape for name, array in feeds_at(*BASE).items()}
        self.lines, self.outputs, self.count = [], [], 0
        while len(self.outputs) < steps:
            self._try_step()

    @property
    def text(self):
        outputs = ", ".join(self.outputs)
        return "\n".join([f"g ({_INPUTS}) => ({outputs}) {{", *self.lines, "}"])

    def _try_step(self):
        kept = len(self.lines), len(self.outputs)
        self.outputs.append(self.rng.choice(STEPS + CONTROL)(self, self.tensor()))
        with suppress(Exception):  # onnxruntime's errors have no other common base
            result = onnxruntime_outputs(from_text(self.text), feeds_at(*BASE))[-1]
            if 1 <= result.ndim <= 4 and 0 < result.size < 2000:
                self.shapes[self.outputs[-1]] = result.shape
                return
        del self.lines[kept[0] :], self.outputs[kept[1] :]

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def op(self, operator, *operands, **attributes):
        listed = ", ".join(f"{key} = {value}" for key, value in attributes.items())
        name = self.name()
        self.lines.append(f"{name} = {operator} {listed and f'<{listed}>'} ({', '.join(operands)})")
        return name

    def pick(self, *choices):
        return self.rng.choice(choices)

    def ints(self, *numbers):
        return self.op("Constant", value_ints=list(numbers))

    def one_of(self, *numbers):
        return self.ints(self.pick(*numbers))

    def vector(self, parts):
        return self.op("Concat", *parts, axis=0)

    def scalar(self, vector):
        return self.op("Squeeze", vector, self.ints(0))

    def tensor(self):
        return self.pick(*self.shapes, *list(self.shapes)[-1:] * 3)

    def like(self, x):
        return self.pick(*(y for y in self.shapes if len(self.shapes[y]) == len(self.shapes[x])))

    def axis(self, x):
        return self.rng.randrange(len(self.shapes[x]))

    def dim(self, x, axis):
        return self.op("Gather", self.op("Shape", x), self.ints(axis))

    def dims(self, x):
        return [self.dim(x, axis) for axis in range(len(self.shapes[x]))]

    def size(self, depth=2):
        """A vector of one integer."""
        kind = self.rng.randrange(9 if depth else 3)
        if kind == 0:
            return self.one_of(-2, -1, 0, 1, 1, 2, 2, 3, 5)
        if kind < 4:
            return self.dim(x := self.tensor(), self.axis(x))
        a = self.size(depth - 1)
        if kind == 4:
            return self.op(self.pick("Div", "Mod", "Mul"), a, self.one_of(2, 2, 3, 4, -1))
        if kind == 5:
            return self._through_floats(a)
        if kind == 6:
            return self.op("Where", self.test(), a, self.size(0))
        return self.op(self.pick("Add", "Sub", "Sub", "Min", "Max"), a, self.size(depth - 1))

    def _through_floats(self, size):
        size = self.op("Cast", size, to=1)
        for _ in range(self.pick(1, 1, 2)):
            number = self.op("Constant", value_float=self.pick(0.5, 2.0, 3.0, 0.1, 1.5, 0.7, 1 / 3))
            size = self.op(self.pick("Mul", "Div", "Div", "Add", "Sub"), size, number)
        return self.op("Cast", self.op(self.pick("Floor", "Ceil", "Identity"), size), to=7)

    def test(self):
        test = self.op(self.pick("Equal", "Less", "GreaterOrEqual"), self.size(1), self.size(0))
        return self.op(self.pick("Identity", "Not"), test)

    def subgraph(self, inputs, make_outputs):
        outer, self.lines = self.lines, []
        outputs = [self.op("Identity", output) for output in make_outputs()]
        inner, self.lines = "\n".join(self.lines), outer
        return f"{self.name()} ({inputs}) => ({', '.join(outputs)}) {{\n{inner}\n}}"


def _slice(p, x):
    start, end = (
        p.pick(p.size, p.size, lambda: p.one_of(0, 1, -1, _END - 1, -_END))() for _ in "se"
    )
    return p.op("Slice", x, start, end, p.ints(p.axis(x)), p.one_of(1, 1, 1, 2, 3, -1, -2))


def _reshape(p, x):
    sizes, axis = p.dims(x), p.axis(x)
    match p.rng.randrange(4):
        case 0:
            p.rng.shuffle(sizes)
        case 1:
            sizes[axis : axis + 2] = [p.op("ReduceProd", p.vector(sizes[axis : axis + 2]))]
        case 2:
            factor = p.one_of(1, 2, 3)
            sizes[axis : axis + 1] = [p.op("Div", sizes[axis], factor), factor]
        case 3:
            sizes[axis] = p.size()
    codes = p.pick([], [], [0], [-1], [-1], [0, -1])
    for code in codes:
        sizes[p.rng.randrange(len(sizes))] = p.ints(code)
    return p.op("Reshape", x, p.vector(sizes), allowzero=0 if codes else p.pick(0, 1))


def _expand(p, x):
    target = p.vector([p.pick(size, p.size(1), p.ints(1)) for size in [p.size(), *p.dims(x)]])
    if p.pick(True, False):  # as PyTorch spells it
        target = p.op("Where", p.op("Equal", target, p.ints(-1)), p.ints(1), target)
    return p.op("Expand", x, target)


def _pad(p, x):
    margins = [p.ints(0)] * (2 * len(p.shapes[x]))
    margins[p.rng.randrange(len(margins))] = p.size()
    return p.op("Pad", x, p.vector(margins))


def _split(p, x):
    axis, first, rest = p.axis(x), p.size(), p.name()
    lengths = p.vector([first, p.op("Sub", p.dim(x, axis), first)])
    name = p.op("Split", x, lengths, axis=axis)
    p.lines[-1] = f"{rest}, {p.lines[-1]}"
    return p.pick(name, rest)


def _range(p, x):
    ends = [p.scalar(size) for size in (p.size(1), p.size(), p.one_of(1, 1, 2, 3, -1))]
    if p.pick(True, False):
        return p.op("Range", *(p.op("Cast", end, to=1) for end in ends))
    return p.op("Cast", p.op("Range", *ends), to=1)


def _window(p, x):
    image = p.op("Reshape", x, p.ints(1, 1, -1))
    kernel = p.op("Constant", value="float[1, 1, 3] {1, 0, 1}")
    pads = [p.pick(0, 1), p.pick(0, 1)]
    return p.op("Conv", image, kernel, strides=[p.pick(1, 2, 3)], pads=pads)


def _positions(p, x):
    counted = p.op("Range", *(p.scalar(size) for size in (p.ints(0), p.size(1), p.ints(1))))
    return p.op("Gather", x, p.op("Add", counted, p.size(0)), axis=p.axis(x))


def _top_k(p, x):
    name = p.op("TopK", x, p.size(1), axis=p.axis(x))
    p.lines[-1] = p.lines[-1].replace(" =", f", {p.name()} =", 1)
    return name


def _if(p, x):
    then, otherwise = (p.subgraph("", lambda: [p.pick(*STEPS)(p, x)]) for _ in "te")
    return p.op("If", p.test(), then_branch=then, else_branch=otherwise)


def _loop(p, x):
    trip, going, state = p.name(), p.name(), p.name()
    p.shapes[state] = p.shapes[x]
    inputs = f"int64 {trip}, bool {going}, float[{', '.join('?' * len(p.shapes[x]))}] {state}"
    body = p.subgraph(inputs, lambda: [going, p.pick(*KEEP_RANK)(p, state)])
    del p.shapes[state]
    trips = p.scalar(p.op("Min", p.size(), p.ints(3)))
    return p.op("Loop", trips, p.op("Constant", value="bool {1}"), x, body=body)


KEEP_RANK = [
    _slice,
    _slice,
    _pad,
    _split,
    _positions,
    _top_k,
    lambda p, x: p.op("Transpose", x, perm=p.rng.sample(range(rank := len(p.shapes[x])), rank)),
    lambda p, x: p.op("Concat", x, p.pick(x, p.like(x)), axis=p.axis(x)),
    lambda p, x: p.op("Tile", x, p.vector([p.pick(p.ints(1), p.size(1)) for _ in p.shapes[x]])),
    lambda p, x: p.op("Gather", x, p.vector([p.size(1)]), axis=p.axis(x)),
    lambda p, x: p.op("ReduceSum", x, p.ints(p.axis(x))),
]
STEPS = [
    *KEEP_RANK,
    *[_reshape] * 3,
    *[lambda p, x: p.op("Add", x, p.tensor())] * 4,
    _expand,
    _range,
    _window,
    lambda p, x: p.op("Flatten", x, axis=p.axis(x)),
    lambda p, x: p.op("Unsqueeze", x, p.ints(p.axis(x))),
    lambda p, x: p.op("Squeeze", x, p.ints(p.axis(x))),
    lambda p, x: p.op("ConstantOfShape", p.vector([p.size(), p.size()])),
    lambda p, x: p.op("Cast", p.op("NonZero", x), to=1),
    lambda p, x: p.op("Cast", p.size(3), to=1),
]
CONTROL = [_if, _if, _loop, _loop]
