"""Re-batching from a batch above 1: what is followed, and what is refused."""

import numpy as np
import pytest

import frontend
import ir
from ir.passes.legalize import retype
from tests.support import assert_close, from_text, onnxruntime_outputs, run_typed
from tests.support.batching import op_names


def model_of(body, x="float[2, 3, 4] x"):
    return from_text(f"g ({x}) => (y) {{ {body} }}")


def ints(*numbers):
    return f"Constant<value_ints = {list(numbers)}>()"


def tensor(dtype, shape, numbers):
    return f"Constant<value = {dtype}{shape} {{{', '.join(map(str, numbers))}}}>()"


ATTENTION = f"""
    merged = {ints(3, 4, 2)}  whole = {ints(3, 2, 4)}
    first = Transpose<perm = [1, 0, 2]>(x)
    heads = Reshape(first, merged)
    q = Transpose<perm = [1, 0, 2]>(heads)
    k = Transpose<perm = [1, 2, 0]>(heads)
    scores = MatMul(q, k)
    weights = Softmax(scores)
    mixed = MatMul(weights, q)
    back = Transpose<perm = [1, 0, 2]>(mixed)
    joined = Reshape(back, whole)
    y = Transpose<perm = [1, 0, 2]>(joined)"""

EXPERT = f"""
    tokens = {ints(6, 4)}  whole = {ints(2, 3, 4)}  one = {ints(1)}
    zero = Constant<value_float = 0.0>()
    row = Constant<value_int = 1>()
    flat = Reshape(x, tokens)
    slots = Transpose(flat)
    chosen = Greater(slots, zero)
    found = NonZero(chosen)
    token = Gather(found, row)
    picked = Gather(flat, token)
    update = Softmax(picked)
    places = Unsqueeze(token, one)
    blank = ConstantOfShape(tokens)
    sums = ScatterND<reduction = "add">(blank, places, update)
    y = Reshape(sums, whole)"""

KEPT = {
    "heads merged with the batch, sequence first": ATTENTION,
    "tokens sent to an expert": EXPERT,
    "a mask that repeats, with NaN": f"""
        mask = {tensor("float", [2, 1, 4], [0, "-inf", "nan", 1] * 2)}  y = Add(x, mask)""",
    "position ids that repeat": f"""
        table = {tensor("float", [3, 4], range(12))}
        ids = {tensor("int64", [2, 3], [2, 0, 1] * 2)}
        places = Gather(table, ids)
        y = Add(x, places)""",
    "tiled queries that attend to each other first": f"""
        q = {tensor("float", [1, 2, 3], [1, 0, 2, -1, 1, 0])}  times = {ints(2, 1, 1)}
        tiled = Tile(q, times)
        soft = Softmax<axis = 1>(tiled)
        y = MatMul(soft, x)""",
    "a token joined to itself for each row": f"""
        token = {tensor("float", [1, 1, 4], [1, 2, 3, 4])}
        tokens = Concat<axis = 0>(token, token)
        y = Concat<axis = 1>(tokens, x)""",
    "a zero state": f"""
        w = {tensor("float", [1, 1, 4], [1, -1, 0.5, 2])}  r = {tensor("float", [1, 1, 1], [0.5])}
        shape = {ints(1, 2, 1)}  flat = {ints(2, 1)}
        h = ConstantOfShape(shape)
        steps = Transpose<perm = [1, 0, 2]>(x)
        all, last = RNN<hidden_size = 1>(steps, w, r, , , h)
        y = Reshape(last, flat)""",
    "two views joined along the batch, and parted": """
        negated = Neg(x)
        both = Concat<axis = 0>(x, negated)
        soft = Softmax(both)
        one, other = Split<num_outputs = 2>(soft)
        y = Sub(one, other)""",
    "flat indices, with an offset for each row": f"""
        shape = {ints(6, 4)}  last = {ints(2)}  offsets = {ints(0, 3)}
        flat = Reshape(x, shape)
        peaks = ReduceMax<keepdims = 0>(x, last)
        best = ArgMax<axis = 1, keepdims = 0>(peaks)
        places = Add(best, offsets)
        y = Gather(flat, places)""",
    "a column of row numbers beside computed indices": f"""
        last = {ints(2)}  rows = {tensor("int64", [2, 1], [0, 1])}
        peaks = ReduceMax<keepdims = 0>(x, last)
        best = ArgMax<axis = 1>(peaks)
        places = Concat<axis = 1>(rows, best)
        y = GatherND(x, places)""",
    "a write to one place of each row": f"""
        places = {tensor("int64", [2, 2], [0, 1, 1, 1])}  shape = {ints(2, 4)}
        zeros = ConstantOfShape(shape)
        y = ScatterND(x, places, zeros)""",
    "a masked assignment, which counts the mask": f"""
        zero = Constant<value_float = 0.0>()  all = {ints(-1)}
        wide = Concat<axis = 2>(x, x, x, x)
        mask = Less(wide, zero)
        found = NonZero(mask)
        places = Transpose(found)
        flat = Reshape(mask, all)
        ones = Cast<to = 7>(flat)
        count = ReduceSum(ones)
        zeros = Expand(zero, count)
        y = ScatterND(wide, places, zeros)""",
    "an output that has the batch merged with its tokens": f"""
        shape = {ints(6, 4)}  y = Reshape(x, shape)""",
    "a loop whose state starts as zeros": f"""
        shape = {ints(2, 4)}
        start = ConstantOfShape(shape)
        last, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],
            body = step (float[2, 4] s, float[2, 4] item) => (float[2, 4] t, float[2, 4] out) {{
                sum = Add(s, item)  t = Tanh(sum)  out = Neg(t) }}>(start, x)""",
}


@pytest.mark.parametrize("case", KEPT)
@pytest.mark.parametrize("size", ["N", 1, 6])
def test_each_row_gets_the_result_that_it_had(case, size):
    model = model_of(KEPT[case])
    x = np.random.default_rng(0).normal(size=(6, 3, 4)).astype(np.float32)
    expected = np.concatenate([onnxruntime_outputs(model, {"x": two})[0] for two in np.split(x, 3)])
    graph = ir.set_dim(frontend.convert(model), 0, size)
    for count in (0, 1, 5) if size == "N" else (size,):
        found = run_typed(graph, {"x": x[:count]})["y"]
        assert_close(found, expected[: count * len(expected) // 6], rtol=1e-5, atol=1e-5)


def test_attention_keeps_its_ops():
    graph = frontend.convert(model_of(ATTENTION))
    assert op_names(ir.set_dim(graph)).count("matmul") == 2
    assert "scan" not in op_names(ir.set_dim(graph))


REFUSED = {
    "a softmax": '["culprit"] y = Softmax<axis = 0>(x)',
    "a softmax over tokens of all rows": f"""
        shape = {ints(6, 4)}  flat = Reshape(x, shape)  ["culprit"] y = Softmax<axis = 0>(flat)""",
    "a mean": f"""first = {ints(0)}  ["culprit"] mean = ReduceMean(x, first)  y = Sub(x, mean)""",
    "a mean of everything": '["culprit"] mean = ReduceMean(x)  y = Sub(x, mean)',
    "a reshape": f"""shape = {ints(3, 8)}  ["culprit"] cut = Reshape(x, shape)  y = Softmax(cut)""",
    "a reshape that deals the rows out": f"""
        shape = {ints(2, 3, 4)}
        turned = Transpose(x)
        ["culprit"] dealt = Reshape(turned, shape)
        y = Relu(dealt)""",
    "a constant that differs": f"""
        bias = {tensor("float", [2, 1, 1], [1, 2])}  ["culprit"] y = Add(x, bias)""",
    "a constant that differs only in the sign of 0": f"""
        divisor = {tensor("float", [2, 1, 1], ["0.0", "-0.0"])}  ["culprit"] y = Div(x, divisor)""",
    "position ids that run on from row to row": f"""
        table = {tensor("float", [6, 4], range(24))}  ids = {tensor("int64", [2, 3], range(6))}
        places = Gather(table, ids)
        ["culprit"] y = Add(x, places)""",
    "row numbers as a result": f"""
        rows = {tensor("int64", [2, 1, 1], [0, 1])}
        whole = Cast<to = 7>(x)
        ["culprit"] y = Add(whole, rows)""",
    "a product of rows": f"""
        shape = {ints(2, 12)}  flat = Reshape(x, shape)  turned = Transpose(flat)
        ["culprit"] y = MatMul(flat, turned)""",
    "the first row alone": f"""first = {ints(0)}  ["culprit"] y = Gather(x, first)""",
    "the rows in another order": f"""order = {ints(1, 0)}  ["culprit"] y = Gather(x, order)""",
    "offsets that let an index reach the next row": f"""
        shape = {ints(6, 4)}  middle = {ints(1)}  offsets = {ints(0, 3)}
        flat = Reshape(x, shape)
        peaks = ReduceMax<keepdims = 0>(x, middle)
        best = ArgMax<axis = 1, keepdims = 0>(peaks)
        places = Add(best, offsets)
        ["culprit"] y = Gather(flat, places)""",
    "a write to the first row alone": f"""
        places = {tensor("int64", [1, 1, 1], [0])}  one = {tensor("float", [1, 1, 1], [1])}
        ["culprit"] y = ScatterElements<axis = 1>(x, places, one)""",
    "a count of all rows' elements": """
        found = NonZero(x)
        count = Shape<start = 1>(found)
        scale = Cast<to = 1>(count)
        ["culprit"] y = Mul(x, scale)""",
    "a running sum": """
        axis = Constant<value_int = 0>()  ["culprit"] y = CumSum(x, axis)""",
    "a loop over the rows": f"""
        shape = {ints(3, 4)}
        start = ConstantOfShape(shape)
        ["culprit"] last, y = Scan<num_scan_inputs = 1,
            body = step (float[3, 4] s, float[3, 4] item) => (float[3, 4] t, float[3, 4] out) {{
                t = Add(s, item)  out = Neg(t) }}>(start, x)""",
    "a scale from the whole batch": '["culprit"] y, scale, zero = DynamicQuantizeLinear(x)',
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_node_that_mixes_rows_is_named(case):
    with pytest.raises(ir.TransformError, match=r"node 'culprit' .*rows of the batch"):
        ir.set_dim(frontend.convert(model_of(REFUSED[case])))


def test_a_mask_is_followed_while_the_length_is_open():
    model = model_of(
        f"""
        zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()  all = {ints(-1)}
        rows = {tensor("int64", [2, 1], [0, 1])}
        shape = Shape(x)
        length = Gather(shape, one)
        steps = Range(zero, length, one)
        offsets = Mul(rows, length)
        places = Add(offsets, steps)
        flat = Reshape(x, all)
        y = Gather(flat, places)""",
        "float[2, L] x",
    )
    x = np.arange(15, dtype=np.float32).reshape(3, 5)
    assert_close(run_typed(ir.set_dim(frontend.convert(model)), {"x": x})["y"], x)


def test_a_vector_holds_rows_only_if_it_meets_them():
    model = model_of(
        f"""last = {ints(1)}  column = Unsqueeze(lengths, last)
        scaled = Mul(x, scales)  y = Div(scaled, column)""",
        "float[2, 2] x, float[2] lengths, float[2] scales",
    )
    graph = ir.set_dim(frontend.convert(model))
    assert [value.shape for value in graph.inputs.values()][2] == (2,)
    feeds = {"x": np.ones((3, 2), np.float32), "lengths": [1, 2, 4], "scales": [4, 8]}
    assert ir.run(graph, feeds)["y"].tolist() == [[4, 8], [2, 4], [1, 2]]
    with pytest.raises(ir.TransformError, match=r"(?s)axis 0 of input 'lengths'.*inputs="):
        ir.set_dim(frontend.convert(model), inputs=["x"])


def test_outputs_keep_their_axes_and_a_shared_one_stays():
    model = from_text(f"""g (float[4, 3] x) => (turned, anchors, zeros) {{
        turned = Transpose(x)  anchors = {tensor("float", [1, 2], [1, 2])}
        shape = {ints(4, 5)}  zeros = ConstantOfShape(shape) }}""")
    graph = ir.set_dim(frontend.convert(model))
    found = [str(value.type) for value in graph.outputs.values()]
    assert found == ["float[3, N]", "float[1, 2]", "float[N, 5]"]


@pytest.mark.parametrize("case", ["heads merged with the batch, sequence first", "a zero state"])
def test_a_graph_with_int32_indices_keeps_them(case):
    graph = retype(frontend.convert(model_of(KEPT[case])), {np.int64: np.int32})
    x = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
    new = ir.set_dim(graph)
    assert np.int64 not in [value.dtype for node in new.walk() for value in node.outputs]
    assert_close(ir.run(new, {"x": x[1:]})["y"], ir.run(graph, {"x": x})["y"][1:], atol=1e-5)


def test_a_branch_is_followed_only_if_all_rows_take_it():
    arms = """<then_branch = yes () => (float[2, 3] t) { t = Softmax(x) },
        else_branch = no () => (float[2, 3] e) {
            shape = Constant<value_ints = [2, 3]>()  e = ConstantOfShape(shape) }>"""
    graph = ir.set_dim(frontend.convert(model_of(f"y = If{arms}(c)", "float[2, 3] x, bool c")))
    for flag, fill in ((True, 1 / 3), (False, 0)):
        found = run_typed(graph, {"x": np.ones((5, 3), np.float32), "c": np.array(flag)})["y"]
        assert_close(found, np.full((5, 3), fill, np.float32))
    by_data = f'["culprit"] m = ReduceMax<keepdims = 0>(x)  c = Cast<to = 9>(m)  y = If{arms}(c)'
    with pytest.raises(ir.TransformError, match="'culprit'"):
        ir.set_dim(frontend.convert(model_of(by_data, "float[2, 3] x")))
