"""Re-batching branches, loops, and sizes that differ from sample to sample."""

import numpy as np
import pytest

import frontend
import ir
from ir.core.combiner import SUM
from ir.core.dtypes import BOOL, FLOAT32, INT64
from ir.ops.control import branch, scan, while_loop
from ir.ops.random import RandomUniform
from tests.support import from_text
from tests.support.batching import check_contract, graph_of, op_names
from tests.support.samples import normal

NUMBER = ir.TensorType(INT64, (1,))
FLAG = ir.TensorType(BOOL, ())


def samples(numbers=(2, 0, 3), **shared):
    return [
        {"x": normal(1, 4, seed=i), "n": np.int64([n]), **shared} for i, n in enumerate(numbers)
    ]


def rebatched(function, numbers=(2, 0, 3)):
    return check_contract(
        graph_of(function, x=(1, 4), n=NUMBER), samples(numbers), {"x": 0, "n": 0}
    )


@pytest.mark.parametrize("flag", [True, False])
def test_a_shared_condition_runs_the_whole_batch_through_one_branch(flag):
    def choose(b, x, n, flag):
        ones = b.constant(np.ones((1, 4), np.float32))
        return branch(b, flag, lambda b: [ones, b.exp(x), ones], lambda b: [x, ones, b.neg(ones)])

    graph = graph_of(choose, x=(1, 4), n=NUMBER, flag=FLAG)
    new = check_contract(graph, samples(flag=np.array(flag)), {"x": 0})
    assert "scan" not in op_names(new)


def test_a_branch_that_a_sample_does_not_take_cannot_fault():
    def divide(b, x, n):
        return branch(b, b.eq(n, 0), lambda b: b.neg(n), lambda b: b.div(12, n))

    def index(b, x, n):
        return branch(b, b.lt(n, 4), lambda b: b.take(x, n, 1), lambda b: b.slice(x, 1, 0, 1))

    rebatched(divide)
    rebatched(index, (1, 99, 3))


def test_each_sample_takes_its_own_number_of_trips():
    def counted(b, x, n):
        return while_loop(b, lambda b, y, _: [b.mul(y, 2), b.constant(True)], [x], b.gt(n, 0), n)

    def until_large(b, x, n):
        def body(b, y, _):
            return [b.mul(y, 2), b.lt(b.reduce(SUM, b.abs(y), None), 50)]

        return while_loop(b, body, [b.mul(x, b.cast(b.add(n, 1), FLOAT32))], b.constant(True))

    rebatched(counted)
    rebatched(until_large)


def test_a_loop_that_all_samples_leave_together_runs_once():
    def grow(b, x, n):
        def body(b, total, history, limit, trip):
            return [b.add(total, x), b.concat([history, total], 0), limit, total, b.lt(trip, limit)]

        zeros = b.constant(np.zeros((1, 4), np.float32))
        return while_loop(b, body, [zeros, zeros, n], b.constant(True))

    new = check_contract(graph_of(grow, x=(1, 4), n=NUMBER), samples(), {"x": 0})
    assert op_names(new).count("while") == 1
    assert "scan" not in op_names(new)


@pytest.mark.parametrize("axes", [{"x": 0}, {"n": 0}, {"x": 0, "n": 0}])
def test_scan_carries_the_batch_in_its_state_slices_and_captures(axes):
    def running(b, x, n):
        def body(b, total, item, position):
            return [b.add(b.mul(total, 0.5), item), b.mul(total, x), position]

        return scan(b, body, [b.cast(n, FLOAT32)], [b.transpose(x, [1, 0]), b.iota(4)])

    graph = graph_of(running, x=(1, 4), n=NUMBER)
    assert op_names(check_contract(graph, samples(), axes)).count("scan") == 1


def test_an_item_stacked_for_a_per_sample_number_of_trips_is_refused():
    def stack(b, x, n):
        return while_loop(b, lambda b, _: [x, b.constant(True)], [], b.constant(True), n)

    with pytest.raises(ir.TransformError, match="different size for each sample"):
        ir.set_dim(graph_of(stack, x=(1, 4), n=NUMBER))


def test_draws_differ_between_samples_inside_control_flow():
    def noisy(b, x, n):
        def draw(b):
            return b.emit(RandomUniform(seed=3), b.vector([1, 4]))

        return branch(b, b.lt(n, 9), draw, lambda b: x)

    graph = graph_of(noisy, x=(1, 4), n=NUMBER)
    for inputs, n in (("x", [0]), (["x", "n"], [0, 0, 0])):
        y = ir.run(ir.set_dim(graph, inputs=inputs), {"x": normal(3, 4), "n": n})["y0"]
        assert len(np.unique(y, axis=0)) == 3


def test_only_the_nodes_with_ragged_values_are_looped():
    def mean_of_positives(b, x, n):
        row = b.reshape(b.tanh(x), [4])
        chosen = b.gather(row, b.nonzero(b.gt(row, 0)))
        total = b.reduce(SUM, chosen, None)
        spread = b.reduce(SUM, b.abs(b.sub(chosen, b.sin(total))), None)
        return b.exp(b.add(spread, b.cast(b.count(chosen), FLOAT32)))

    new = rebatched(mean_of_positives)
    (loop,) = (node.op for node in new.nodes if node.op.name == "scan")
    assert {"tanh", "exp"}.isdisjoint(op_names(loop.body))


@pytest.mark.parametrize(
    "body",
    [
        "s = Slice(x, zero, n, one) y = ReduceSum(s, one)",
        "t, i = TopK(x, n) y = ReduceSum(t, one)",
        "s = Concat<axis = 0>(one, n) c = ConstantOfShape(s) d = Exp(c) y = ReduceSum(d, one)",
        "e = Add(n, one) s = Slice(x, n, e, one) t = Concat<axis = 0>(one, one) y = Reshape(s, t)",
        "u = Unique(x) y = ReduceMax(u)",
        "p = SplitToSequence<axis = 1>(x) k = Squeeze(n) e = SequenceErase(p, k)"
        " y = ConcatFromSequence<axis = 1>(e)",
    ],
)
def test_sizes_from_batched_data(body):
    text = "g (float[1, 4] x, int64[1] n) => (y) <int64[1] zero = {0}, int64[1] one = {1}>"
    graph = frontend.convert(from_text(f"{text} {{ {body} }}"))
    check_contract(graph, samples(), {"x": 0, "n": 0})


def test_sizes_from_shared_data_need_no_loop():
    text = """g (float[1, 4] x, int64[1] n) => (y) <int64[1] zero = {0}, int64[1] one = {1}> {
        s = Slice(x, zero, n, one)
        y = Softmax(s) }"""
    new = check_contract(frontend.convert(from_text(text)), samples(), {"x": 0})
    assert "scan" not in op_names(new)
