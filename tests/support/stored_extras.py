"""Cases for the ops that ONNX's suite lacks: each a graph, its feeds and outputs worked by hand."""

import numpy as np

import ir
from ir import ops
from ir.core import dims

EXTRAS = []


def _case(function):
    """``function(b, feed)`` gives pairs of a value and what it must be."""

    def build():
        b, feeds = ir.Builder(), {}

        def feed(array, shape=...):
            feeds[name := f"x{len(feeds)}"] = array = np.asarray(array)
            return b.input(name, ir.TensorType(array.dtype, array.shape if shape is ... else shape))

        pairs = {f"y{i}": pair for i, pair in enumerate(function(b, feed))}
        graph = b.finish({name: value for name, (value, _) in pairs.items()})
        return graph, feeds, {name: np.asarray(y) for name, (_, y) in pairs.items()}

    build.__name__ = function.__name__
    EXTRAS.append(build)


def strings(texts):
    return np.array(texts, object)


@_case
def blend(b, feed):
    operands = feed(np.float32([1, 3])), feed([[0, 1]]), feed(np.float32([[0.5, 0.25]]))
    yield b.emit(ops.Blend(0), *operands), np.float32([1.25])


@_case
def text(b, feed):
    yield b.emit(ops.FormatNumber(), feed(np.float32([1.5]))), strings(["1.5"])
    yield b.emit(ops.ParseNumber(np.dtype("int32")), feed(strings(["12"]))), np.int32([12])
    yield b.emit(ops.Tokenize((" ",), True), feed(strings(["ça va"]))), strings([["ça", "va"]])


@_case
def maps(b, feed):
    rows = b.emit(ops.ZipMaps(), feed([7, 2]), feed(np.float32([[0.5, 1.5]])))
    first = b.emit(ops.SequenceAt(), rows, feed(0))
    keys, items = b.apply(ops.MapEntries(np.dtype("int64"), np.dtype("float32")), first)
    yield keys, [2, 7]
    yield items, np.float32([1.5, 0.5])


@_case
def sequences(b, feed):
    items = b.emit(ops.SequenceOf(np.dtype("int64")), feed([1]), feed([2]), feed([3]))
    yield b.emit(ops.SequenceJoin(0), b.emit(ops.SequenceErase(), items, feed(1))), [1, 3]


@_case
def roi_pool(b, feed):
    image, boxes = feed(np.float32([[[[1, 4], [3, 2]]]])), feed(np.float32([[0, 0, 1, 1]]))
    yield b.emit(ops.RoiPool((1, 1), 1.0), image, boxes, feed([0])), np.float32([[[[4]]]])


@_case
def squared_distances(b, feed):
    x, y = feed(np.float32([[0, 0]])), feed(np.float32([[3, 4]]))
    yield b.emit(ops.SquaredDistances(), x, y), np.float32([[25]])


@_case
def shapes(b, feed):
    yield b.emit(ops.ShapeOf(), feed([[1, 2]], None)), [1, 2]
    x = feed(np.arange(5), [dims.symbol("N")])
    (n,) = x.shape
    b.require(dims.at_most(1, n), "there must be an element")
    yield b.vector([(n + 1) // 2, dims.minimum(n, 3), n * n + 2**60]), [3, 3, 25 + 2**60]
