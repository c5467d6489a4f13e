import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import frontend
import ir
from tests.support import from_text

ADD = frontend.convert(from_text("g (float[N, 4] x, float[N, 4] y) => (z) { z = Add(x, y) }"))


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    ("feeds", "cause"),
    [
        ({"x": ones(2, 4)}, "'y' .* is missing"),
        ({"x": ones(2, 4), "y": ones(2, 4), "w": ones()}, "no input 'w'"),
        ({"x": np.ones((2, 4)), "y": ones(2, 4)}, "'x' is double, but the model takes float"),
        ({"x": ones(4), "y": ones(2, 4)}, r"'x' has shape \[4\], but the model takes \[N, 4\]"),
        ({"x": ones(2, 0), "y": ones(2, 4)}, r"'x' has shape \[2, 0\]"),
        ({"x": ones(1, 4), "y": ones(2, 4)}, "'y' has shape .* N is 1 in input 'x'"),
        ({"x": None, "y": ones(2, 4)}, "'x' is a NoneType"),
        ({"x": [[1], [1, 2]], "y": ones(2, 4)}, "'x' is not an array"),
        ([ones(2, 4), ones(2, 4)], "must be a dict"),
    ],
)
def test_feeds_are_checked_before_any_op_runs(feeds, cause):
    seen = []
    with pytest.raises(ir.InputError, match=cause):
        ir.run(ADD, feeds, observe=lambda value, _: seen.append(value))
    assert seen == []


@pytest.mark.parametrize("declared", [[1, 4, 4, 4], [0, 4, 4, 4]])
def test_a_declared_size_is_no_wildcard(declared):
    graph = frontend.convert(from_text(f"g (float{declared} x) => (y) {{ y = Add(x, x) }}"))
    with pytest.raises(ir.InputError) as caught:
        ir.run(graph, {"x": ones(2, 4, 4, 4)})
    assert str(caught.value) == f"input 'x' has shape [2, 4, 4, 4], but the model takes {declared}"


def test_a_constraint_is_checked_with_the_feeds():
    graph = frontend.convert(from_text("g (float[N] x, float[M] y) => (z) { [add] z = Add(x, y) }"))
    assert ir.run(graph, {"x": ones(1), "y": ones(3)})["z"].shape == (3,)
    with pytest.raises(ir.InputError, match=r"'add'.*M is 3 in input 'y', N is 2 in input 'x'"):
        ir.run(graph, {"x": ones(2), "y": ones(3)})


def test_feeds_may_be_read_only_strided_swapped_or_empty():
    x = np.arange(8, dtype=np.float32).reshape(4, 2).T[::-1]
    for y in (np.broadcast_to(np.float32(1), (2, 4)), ones(2, 4).astype(">f4")):
        np.testing.assert_array_equal(ir.run(ADD, {"x": x, "y": y})["z"], x + 1)
    assert x.flags.writeable
    assert x[0].tolist() == [1, 3, 5, 7]
    assert ir.run(ADD, {"x": ones(0, 4), "y": ones(0, 4)})["z"].shape == (0, 4)


def test_outputs_belong_to_the_caller():
    model = from_text("""g (float[2] x) => (x, w, t, same, view) <float[2] w = {5, 6}> {
        t = Add(x, w)
        same = Identity(t)
        shape = Constant<value_ints = [2, 1]>()
        view = Reshape(t, shape)
    }""")
    graph, x = frontend.convert(model), ones(2)
    first = ir.run(graph, {"x": x})
    for mark, array in enumerate(first.values()):
        array[...] = mark
    again = ir.run(graph, {"x": x})
    assert [array.flat[0] for array in first.values()] == [0, 1, 2, 3, 4]
    assert [array.flat[0] for array in again.values()] == [1, 5, 6, 6, 6]


def test_an_index_out_of_range_names_the_node():
    model = from_text("g (float[2] x, int64 i) => (y) { [pick] y = Gather(x, i) }")
    with pytest.raises(ir.EvaluationError, match=r"node 'pick' \(Gather-13\).*2"):
        ir.run(frontend.convert(model), {"x": ones(2), "i": 2})


def test_observe_sees_every_value_and_values_are_freed():
    b = ir.Builder()
    value = b.input("x", ir.TensorType(np.dtype(np.float32), [3]))
    for _ in range(5):
        value = b.add(value, 1)
    graph = b.finish({"y": value})
    seen, references, alive = [], [], []

    def observe(value, result):
        seen.append(value)
        if value.producer.inputs:
            references.append(weakref.ref(result.base))
            alive.append(sum(reference() is not None for reference in references))

    assert ir.run(graph, {"x": ones(3)}, observe=observe)["y"].tolist() == [6, 6, 6]
    assert seen == [value for node in graph.nodes for value in node.outputs]
    assert alive == [1, 2, 2, 2, 2]


def test_threads_share_a_graph():
    def work(n):
        return ir.run(ADD, {"x": n * ones(n, 4), "y": ones(n, 4)})["z"].sum()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(100))) == [4 * n * (n + 1) for n in range(100)]
