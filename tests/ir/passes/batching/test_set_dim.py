"""Which inputs change, where outputs take the batch, and what is refused."""

import attrs
import numpy as np
import pytest

import frontend
import ir
from ir.core import dims
from ir.core.combiner import SUM
from tests.support import assert_close, from_text, run_typed
from tests.support.batching import check_contract, graph_of, op_names
from tests.support.samples import normal


def convert(text, **domains):
    return frontend.convert(from_text(text, **domains))


def types(ports):
    return [str(value.type) for value in ports.values()]


def draws(**shapes):
    return [{k: normal(*shape, seed=i) for k, shape in shapes.items()} for i in range(3)]


def test_a_convolutional_net_reads_as_if_exported_at_that_batch():
    graph = convert("""g (float[1, 1, 4, 4] x) => (y)
        <float[2, 1, 1, 1] w = {1, -2}, int64[2] flat = {1, 8}, float[8] bias = {1,2,3,4,5,6,7,8}> {
        ["first"] c = Conv(x, w)
        r = Relu(c)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
        f = Reshape(p, flat)
        y = Add(f, bias) }""")
    before = str(graph)
    new = check_contract(graph, draws(x=(1, 1, 4, 4)), {"x": 0})
    assert str(graph) == before

    def steps(graph):
        working = [node for node in graph.nodes if node.op.name not in ("constant", "sizes")]
        return [(node.op.name, node.origin, node.outputs[0].name) for node in working]

    assert steps(new) == steps(graph)
    assert (new.name, new.metadata) == (graph.name, graph.metadata)


def test_heads_merged_with_the_batch_behind_a_class_token_in_a_sequence_first_layout():
    graph = convert("""g (float[1, 2, 4] x) => (y)
        <float[1, 1, 4] token = {1, 0, -1, 2}, int64[3] heads = {3, 2, 2},
         int64[3] whole = {3, 1, 4}, int64 zero = {0}> {
        tokens = Concat<axis = 1>(token, x)
        first = Transpose<perm = [1, 0, 2]>(tokens)
        split = Reshape(first, heads)
        q = Transpose<perm = [1, 0, 2]>(split)
        k = Transpose<perm = [1, 2, 0]>(split)
        scores = MatMul(q, k)
        weights = Softmax(scores)
        mixed = MatMul(weights, q)
        back = Transpose<perm = [1, 0, 2]>(mixed)
        joined = Reshape(back, whole)
        y = Gather(joined, zero) }""")
    new = check_contract(graph, draws(x=(1, 2, 4)), {"x": 0})
    assert types(new.outputs) == ["float[N, 4]"]
    assert "scan" not in op_names(new)


def test_lstm_states_come_out_as_they_go_in():
    graph = convert("""g (float[1, 3, 1] x, float[1, 1, 1] h) => (y, last)
        <float[1, 4, 1] w = {1, -1, 0.5, 2}> {
        steps = Transpose<perm = [1, 0, 2]>(x)
        y, last = LSTM<hidden_size = 1>(steps, w, w, "", "", h) }""")
    new = check_contract(graph, draws(x=(1, 3, 1), h=(1, 1, 1)), {"x": 0, "h": 1})
    assert types(new.outputs) == ["float[3, 1, N, 1]", "float[1, N, 1]"]


def test_one_step_of_a_sequence_first_layer_keeps_its_layout():
    graph = convert("""g (float[1, 1, 2] x) => (y)
        <float[1, 2, 2] w = {1, -1, 0.5, 2}, int64[1] directions = {1}> {
        steps = RNN<hidden_size = 2>(x, w, w)
        y = Squeeze(steps, directions) }""")
    new = check_contract(graph, draws(x=(1, 1, 2)), {"x": 1})
    assert types(new.outputs) == ["float[1, N, 2]"]


def test_dynamic_quantization_has_a_scale_for_each_sample():
    graph = convert("""g (float[1, 2, 2] x) => (y, scale) <uint8[2, 1] w = {3, 200}> {
        q, scale, zero = DynamicQuantizeLinear(x)
        y = MatMulInteger(q, w, zero) }""")
    new = check_contract(graph, draws(x=(1, 2, 2)), {"x": 0})
    assert types(new.outputs) == ["int32[N, 2, 1]", "float[N]"]
    assert {"scan", "transpose"}.isdisjoint(op_names(new))
    assert "MatMulInteger" in [node.op_type for node in frontend.to_onnx(new).graph.node]


def test_an_output_takes_the_batch_on_a_unit_axis_or_else_a_new_one():
    def outputs(b, x):
        total = b.reduce(SUM, x, None)
        column, row = b.reshape(x, [4, 1]), b.reshape(x, [4])
        return [x, total, column, row, b.shape_of(x), b.constant(np.ones((2, 1), np.float32))]

    new = check_contract(graph_of(outputs, x=(1, 4)), draws(x=(1, 4)), {"x": 0}, sizes=["N", 1, 0])
    expected = "float[N, 4]; float[N]; float[4, N]; float[N, 4]; int64[N, 2]; float[2, N]"
    assert "; ".join(types(new.outputs)) == expected


def test_other_symbols_and_their_constraints_stay():
    graph = convert("""g (float[1, S] x) => (y) <float[4] table = {1, 2, 3, 4}, int64[1] z = {0}> {
        length = Shape<start = 1>(x)
        positions = Slice(table, z, length)
        y = Add(x, positions) }""")
    new = check_contract(graph, draws(x=(1, 3)), {"x": 0})
    assert types(new.outputs) == types(new.inputs) == ["float[N, S]"]
    assert list(map(str, new.constraints)) == list(map(str, graph.constraints)) != []
    assert "scan" not in op_names(new)


def test_scalars_settings_and_weights_stay_shared():
    graph = convert("""g (float[1, 2] x, float gain, float[2] settings, float[1, 2] w) => (y)
        <float[1, 2] w = {1, 2}> { y = Sum(x, gain, settings, w) }""")
    new = ir.set_dim(graph)
    assert types(new.inputs) == ["float[N, 2]", "float", "float[2]", "float[1, 2]"]
    y = ir.run(new, {"x": [[0, 0], [10, 10]], "gain": 100, "settings": [0, 0.5]})["y"]
    assert y.tolist() == [[101, 102.5], [111, 112.5]]
    assert types(ir.set_dim(graph, inputs=["w"]).inputs)[::3] == ["float[1, 2]", "float[N, 2]"]


def test_a_negative_index_counts_from_the_end_of_each_input():
    graph = graph_of(lambda b, x, z: b.add(x, z), x=(2, 3, 1), z=(3, 1))
    assert types(ir.set_dim(graph, -1, 5).inputs) == ["float[2, 3, 5]", "float[3, 5]"]
    check_contract(graph, draws(x=(2, 3, 1), z=(3, 1)), {"x": -1, "z": -1})


def test_a_symbolic_dim_is_renamed_or_pinned_with_its_constraints():
    graph = convert("g (float[B, 2] x, float[2, B] other) => (y) { y = Neg(x) }")
    assert types(ir.set_dim(graph, inputs="x").inputs) == ["float[N, 2]", "float[2, N]"]

    def at_most_four(b, x):
        b.require(dims.at_most(x.shape[0], 4), "four fit")
        return b.reduce(SUM, x, None)

    graph = graph_of(at_most_four, x=(dims.symbol("B"), 2))
    renamed, pinned = ir.set_dim(graph), ir.set_dim(graph, size=3)
    assert list(map(str, renamed.constraints)) == ["N <= 4"]
    assert (types(pinned.inputs), list(pinned.constraints)) == (["float[3, 2]"], [])
    assert ir.run(pinned, {"x": np.ones((3, 2), np.float32)})["y0"] == 6
    assert types(ir.set_dim(pinned, size=3).inputs) == ["float[3, 2]"]
    with pytest.raises(ir.TransformError, match="four fit"):
        ir.set_dim(graph, size=5)


def test_a_baked_shape_under_a_symbolic_dim_is_named_with_the_way_out():
    graph = convert("""g (float[B, 4] x) => (y) <int64[3] s = {1, 2, 2}> {
        ["baked"] y = Reshape(x, s) }""")
    with pytest.raises(ir.TransformError, match=r"(?s)node 'baked'.*set the dim to 1"):
        ir.set_dim(graph, size=3)
    assert types(ir.set_dim(ir.set_dim(graph, size=1), size=3).outputs) == ["float[3, 2, 2]"]


def test_a_symbolic_batch_beside_a_unit_one_holds_one_sample_too():
    graph = graph_of(
        lambda b, x, z: b.mul(x, b.reduce(SUM, z, None)), x=(1, 2), z=(dims.symbol("N"), 2)
    )
    new = check_contract(graph, draws(x=(1, 2), z=(1, 2)), {"x": 0, "z": 0})
    assert types(new.inputs) == ["float[N, 2]"] * 2


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("float[2, 3] x, float[4, 3] z", {}, "'z'.* fixed at 4, but input 'x' has a batch of 2"),
        ("float[0, 3] x", {}, "fixed at 0, so it has no rows"),
        ("float[1, 3] x, float[2, 1, 3] h", {}, r"(?s)input 'h'.*inputs="),
        ("float[1, 3] x, float[2, 3] h", {"size": 2}, "input 'h'"),
        ("float[1, N] x", {}, "'N' already names another dim, in input 'x'"),
        ("float[B, N] x", {}, "'N' already names another dim"),
        ("float[1, S] x, float[S, S] mask", {}, "S cannot be the batch"),
        ("float[] x", {}, r"(?s)unknown rank.*shapes="),
        ("float x", {}, "no input is chosen"),
        ("float[1] x", {"index": 1}, "no input is chosen"),
        ("float[1] x", {"inputs": {"x": 1}}, "has no dim 1"),
        ("float[1] x", {"inputs": ["z"]}, "there is no input 'z'"),
        ("float[1] x, seq(float) s", {"inputs": ["s"]}, "has no dims"),
        *[("float[1] x", {"size": size}, "size must be") for size in (-1, "", 2.0, True, None)],
    ],
)
def test_refusals(inputs, options, message):
    graph = convert(f"g ({inputs}) => (y) {{ y = Neg(x) }}")
    with pytest.raises(ir.TransformError, match=message):
        ir.set_dim(graph, **options)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('["finder"] n = NonZero(x) y = Neg(n)', "output 'y'.*'finder'.*different size"),
        ("y = Squeeze(x)", r"(?s)rank unknown.*shapes="),
        ("y = SplitToSequence<axis = 1>(x)", "cannot be joined"),
    ],
)
def test_an_output_that_cannot_be_joined(body, message):
    with pytest.raises(ir.TransformError, match=message):
        ir.set_dim(convert(f"g (float[1, S] x) => (y) {{ {body} }}"))


def test_containers_hold_joined_tensors():
    graph = convert(
        """g (float[1, 2] x) => (pieces, maybe, maps) {
        pieces = SplitToSequence<axis = 1>(x)
        maybe = Optional(x)
        maps = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 8]>(x) }""",
        **{"ai.onnx.ml": 1},
    )
    x = np.float32([[1, 2], [3, 4]])
    found = run_typed(ir.set_dim(graph), {"x": x})
    assert_close([found["pieces"], found["maybe"]], [[x[:, :1], x[:, 1:]], x])
    assert found["maps"] == [{7: 1, 8: 2}, {7: 3, 8: 4}]


@pytest.mark.parametrize("seed", ["", ", seed = 1.0"])
def test_each_sample_has_its_own_draws(seed):
    graph = convert(f"g (float[1, 4] x) => (y) {{ y = RandomUniform<shape = [1, 4]{seed}>() }}")
    y = run_typed(new := ir.set_dim(graph), {"x": normal(3, 4)})["y"]
    assert len(np.unique(y, axis=0)) == 3
    assert "scan" not in op_names(new)


def test_a_check_fails_if_any_sample_fails_it():
    def guarded(b, x):
        b.check(b.lt(x, 5), "too large")
        return x

    new = ir.set_dim(graph_of(guarded, x=(1,)))
    assert ir.run(new, {"x": [1, 2]})["y0"].tolist() == [1, 2]
    with pytest.raises(ir.EvaluationError, match="too large"):
        ir.run(new, {"x": [1, 9]})


@attrs.frozen
class Centre(ir.Op):
    def infer(self, b, x):
        return x.type

    def evaluate(self, x):
        return x - x.mean()


@attrs.frozen
class SpelledCentre(Centre, ir.Composite):
    def decompose(self, b, x):
        return b.sub(x, b.mean(x, None))


@pytest.mark.parametrize(("op", "loops"), [(Centre(), True), (SpelledCentre(), False)])
def test_an_op_without_a_rule_is_decomposed_or_looped(op, loops):
    graph = graph_of(lambda b, x: b.emit(op, x), x=(1, dims.symbol("S")))
    assert ("scan" in op_names(check_contract(graph, draws(x=(1, 3)), {"x": 0}))) == loops
