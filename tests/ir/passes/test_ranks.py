import itertools
import math

import numpy as np
import pytest

import ir
from ir.core import dims
from tests.support import assert_close

SHAPE = (2, 3, 2, 3, 2)
PRIMITIVES = ir.ops.CORE | {"sub", "pad", "reverse", "cumulate", "scatter", "neg", "le", "and"}
INDEX = np.array([[[[1, -1]]]])


def ramp(*shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape) / 7


CASES = {
    "add": (lambda b, x: b.add(x, b.constant(ramp(3, 1, 3, 1))), lambda x: x + ramp(3, 1, 3, 1)),
    "exp": (lambda b, x: b.exp(b.sub(x, 3)), lambda x: np.exp(x - 3)),
    "reduce": (lambda b, x: b.reduce(ir.ops.Combiner.SUM, x, [1, 3]), lambda x: x.sum((1, 3))),
    "cumulate": (lambda b, x: b.cumulate(ir.ops.Combiner.SUM, x, 3), lambda x: x.cumsum(3)),
    "reverse": (lambda b, x: b.reverse(x, 1, 4), lambda x: np.flip(x, (1, 4))),
    "slice": (lambda b, x: b.slice(x, 3, 0, 2, 2), lambda x: x[:, :, :, ::2]),
    "concat": (lambda b, x: b.concat([x, b.neg(x)], 2), lambda x: np.concatenate([x, -x], 2)),
    "pad": (
        lambda b, x: b.pad(x, [0, 1, 0, 0, 2], [1, 0, 0, 0, 0]),
        lambda x: np.pad(x, [(0, 1), (1, 0), (0, 0), (0, 0), (2, 0)]),
    ),
    "broadcast": (
        lambda b, x: b.broadcast(b.unsqueeze(x, 2), [2, *x.shape[:2], 4, *x.shape[2:]]),
        lambda x: np.broadcast_to(x[:, :, None], [2, *x.shape[:2], 4, *x.shape[2:]]),
    ),
    "matmul": (
        lambda b, x: b.matmul(x, b.constant(ramp(3, 1, 2, 4))),
        lambda x: x @ ramp(3, 1, 2, 4),
    ),
    "gather": (
        lambda b, x: b.gather(x, b.constant(INDEX), b.constant([[0], [-1]])),
        lambda x: x[INDEX, [[0], [-1]]],
    ),
    **{
        f"transpose {order}": (
            lambda b, x, order=order: b.transpose(x, order),
            lambda x, order=order: x.transpose(order),
        )
        for order in list(itertools.permutations(range(5)))[1::13]
    },
}


@pytest.mark.parametrize("most", [3, 4])
@pytest.mark.parametrize("name", CASES)
def test_an_op_on_many_axes_is_spelled_on_few(name, most):
    emit, compute = CASES[name]
    b = ir.Builder()
    x = b.input("x", ir.TensorType(np.float32, (dims.symbol("N"), 36)))
    y = emit(b, b.reshape(x, [x.shape[0], *SHAPE[1:]]))
    graph = b.finish({"y": b.reshape(y, [math.prod(y.shape)])})
    low = ir.legalize(graph, ir.Target(PRIMITIVES, max_rank=most))
    assert max(value.rank for node in low.nodes for value in node.outputs) <= most
    expected = compute(ramp(*SHAPE)).ravel()
    assert_close(ir.run(low, {"x": ramp(2, 36)})["y"], expected)


def test_one_error_names_every_op_and_rank():
    b = ir.Builder()
    x = b.input("x", ir.TensorType(np.float32, SHAPE))
    b.origin = ir.Origin("wave", "Sin")
    with pytest.raises(ir.MissingOpsError, match=r"op sin: node 'wave'.*\n.*rank 5: input 'x'"):
        ir.legalize(b.finish({"y": b.sin(x)}), ir.Target({"reshape"}, max_rank=4))
