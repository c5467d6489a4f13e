import pickle

import networkx
import numpy as np
import pytest

import frontend
import ir
from ir.core import dims
from ir.core.dtypes import FLOAT32, INT64
from ir.ops.elementwise import Add
from tests.support import from_text


def start(*shape):
    b = ir.Builder("g")
    sizes = [dims.symbol(size) if isinstance(size, str) else size for size in shape]
    return b, b.input("x", ir.TensorType(FLOAT32, sizes))


def names(graph):
    return [node.op.name for node in graph.nodes]


def test_each_use_is_an_edge_keyed_by_its_slot():
    b, x = start(2)
    square = b.mul(x, x)
    graph = b.finish({"y": square})
    assert list(graph.nx.edges) == [(x.producer, square.producer, slot) for slot in (0, 1)]
    assert graph.users(x) == [square.producer] * 2
    with pytest.raises(networkx.NetworkXError):
        graph.nx.add_node(1)


def test_the_builder_folds_merges_and_drops():
    b, x = start(2)
    b.exp(x)
    six = b.mul(b.constant(2, FLOAT32), 3)
    assert six.constant == 6
    assert b.add(x, six) is b.add(x, 6)
    assert names(b.finish({"y": b.add(x, six)})) == ["input", "constant", "add"]


def test_a_big_tensor_is_not_made_from_a_small_one():
    b = ir.Builder()
    assert b.full([10**5, 10**5], 0, FLOAT32).constant is None


def test_the_text_form():
    b, x = start("N", 6)
    b.require(dims.at_most(x.shape[0], 512), "the table is that long")
    halves = b.reshape(x, [2 * x.shape[0], 3])
    halves.name = "the halves"
    graph = b.finish({"y": b.mul(b.transpose(halves, [1, 0]), 0.5)})
    assert str(graph).split("\n") == [
        "graph g(x: float[N, 6]):",
        "  requires N <= 512",
        "  'the halves': float[2*N, 3] = reshape(x, [2*N, 3])",
        "  %2: float[3, 2*N] = transpose('the halves', order=[1, 0])",
        "  %3: float[3, 2*N] = mul(%2, 0.5)",
        "  return %3 as y",
    ]


def test_nothing_recurses_over_a_long_graph():
    b, value = start(1)
    for _ in range(3000):
        value = b.add(value, 1)
    graph = pickle.loads(pickle.dumps(ir.decompose(b.finish({"y": value}))))
    assert len(str(graph).split("\n")) == 3002
    assert ir.run(graph, {"x": np.float32([0])})["y"].tolist() == [3000]


def test_a_pickle_keeps_symbols_and_constraints():
    b, x = start("N")
    b.require(dims.at_most(x.shape[0] // 2, 4), "it must")
    graph = b.finish({"y": b.reshape(x, [1, x.shape[0]])})
    copy = pickle.loads(pickle.dumps(graph))
    assert str(copy) == str(graph)
    assert copy.outputs["y"].type == graph.outputs["y"].type


def test_the_verifier_finds_faults():
    _, x = start(2)
    for type in (ir.TensorType(INT64, [2]), ir.TensorType(FLOAT32, [3])):
        wrong = ir.Node(Add(), [x, x], [type], None)
        with pytest.raises(ir.VerificationError, match=r"its type rule gives float\[2\]"):
            ir.verify(ir.Graph([x.producer, wrong], {"x": x}, {}))
    right = ir.Node(Add(), [x, x], [x.type], None)
    with pytest.raises(ir.VerificationError, match="no earlier node"):
        ir.verify(ir.Graph([right, x.producer], {"x": x}, {}))


def test_the_verifier_compares_formulas():
    _, x = start("N", "M")
    wrong = ir.Node(Add(), [x, x], [ir.TensorType(FLOAT32, x.shape[::-1])], None)
    with pytest.raises(ir.VerificationError, match=r"makes float\[M, N\], but its type rule"):
        ir.verify(ir.Graph([x.producer, wrong], {"x": x}, {}))


def test_decompose_keeps_what_it_is_told_to():
    b, x = start("N")
    graph = b.finish({"y": b.mean(x, [0])})
    assert "mean" not in names(ir.decompose(graph))
    assert names(ir.decompose(graph, keep=["mean"])) == names(graph) == ["input", "mean"]
    with pytest.raises(ir.TransformError, match="no op 'maen'"):
        ir.decompose(graph, keep=["maen"])


@pytest.mark.parametrize(("name", "count"), [("select", 4), ("select", 2), ("lstm", 5)])
def test_the_verifier_counts_operands(name, count):
    model = from_text("""g (bool c, float[1, 1, 1] x, float[1, 4, 1] w) => (y) {
        h = LSTM<hidden_size = 1>(x, w, w) y = Where(c, h, x) }""")
    graph = frontend.convert(model)
    (node,) = (node for node in graph.nodes if node.op.name == name)
    node.inputs = (*node.inputs, node.inputs[-1])[:count]
    with pytest.raises(ir.VerificationError, match=f"{name} does not take {count} operands"):
        ir.verify(graph)


def test_a_size_that_the_builder_found_is_found_again():
    graph = frontend.convert(
        from_text("""g (float[N, M] x, int64[1] n, float[6, 1] z, int32 at) => (y)
        <int64[1] one = {1}> {
            t = Concat<axis = 0>(n, one) size = Abs(t) c = CenterCropPad(x, size)
            s = SequenceConstruct(c, z) all = SequenceInsert(s, z, at)
            y = ConcatFromSequence<axis = 0>(all) }""")
    )
    ir.verify(graph)
    assert ir.decompose(graph).outputs["y"].shape[1] == 1
