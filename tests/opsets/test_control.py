import numpy as np
import pytest

import frontend
import ir
from ir.core import dims
from tests.support import check_model, every_version, from_text, run_typed

f32 = np.float32


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=f32).reshape(shape)


def op_names(graph):
    return [node.op.name for node in graph.walk()]


def shapes(graph):
    return [value.type.shape for value in graph.outputs.values()]


@every_version("If")
@pytest.mark.parametrize("taken", [True, False])
def test_if_captures_outer_values(version, taken):
    model = from_text(
        """g (bool[1] c, float[N] x, float[N] w) => (y, z) {
          y, z = If (c) <then_branch = t () => (a, x) { a = Add (x, w) },
                         else_branch = e () => (w, a) { a = Neg (x) }> }""",
        version,
    )
    x, w = ramp(3), f32([5, 7, 9])
    feeds = {"c": np.array([taken]), "x": x, "w": w}
    graph = check_model(model, feeds, [x + w, x] if taken else [w, -x])
    assert shapes(graph) == [(dims.symbol("N"),)] * 2


SQUEEZE_IF_ONE = """g (float[B, 3] x) => (y) <int64[1] one = {1}, int64[1] axes = {0}> {
  rows = Shape <end = 1> (x)
  c = Equal (rows, one)
  y = If (c) <then_branch = t () => (a) { a = Squeeze (x, axes) },
              else_branch = e () => (a) { a = Identity (x) }> }"""


@pytest.mark.parametrize(("rows", "shape"), [(1, (3,)), (2, (2, 3))])
def test_if_on_a_size_is_inlined_once_the_size_is_known(rows, shape):
    model, x = from_text(SQUEEZE_IF_ONE), ramp(rows, 3)
    assert shapes(check_model(model, {"x": x}, [x.reshape(shape)])) == [None]
    pinned = frontend.convert(model, shapes={"x": (rows, 3)})
    assert shapes(pinned) == [shape]
    assert "if" not in op_names(pinned)


def loop_model(inputs, condition="go = Less (next, stop)", version=21):
    return from_text(
        f"""g (int64 n, bool c, float x, float stop) => (last, all) {{
          last, all = Loop ({inputs}, x) <body = b (int64 i, bool on, float v) => (go, next, i) {{
            next = Add (v, v)
            {condition} }}> }}""",
        version,
    )


def loop_feeds(n=10, c=True):
    return {"n": np.int64(n), "c": np.bool_(c), "x": f32(1), "stop": f32(8)}


def after(trips):
    return [f32(2**trips), np.arange(trips)]


@every_version("Loop")
def test_loop_stops_on_its_condition(version):
    check_model(loop_model("n, c", version=version), loop_feeds(), after(3))


@pytest.mark.parametrize(
    ("inputs", "n", "c", "trips"),
    [
        ("n, c", 2, True, 2),
        ("n, c", 0, True, 0),
        ("n, c", -3, True, 0),
        ("n, c", 2**63 - 1, True, 3),
        ("n, c", 5, False, 0),
        ('"", c', 0, True, 3),
        ('n, ""', 5, False, 5),
        ('n, ""', -1, False, 0),
        ('"", ""', 0, False, 3),
    ],
)
def test_loop_modes(inputs, n, c, trips):
    check_model(loop_model(inputs), loop_feeds(n, c), after(trips))


@pytest.mark.parametrize(("c", "trips"), [(True, 4), (False, 0)])
def test_loop_that_keeps_its_condition_is_a_scan(c, trips):
    graph = check_model(loop_model("n, c", "go = Identity (on)"), loop_feeds(4, c), after(trips))
    assert "while" not in op_names(graph)


def test_counting_loop_passes_on_the_condition_that_it_ignores():
    model = from_text(
        """g (int64 n) => (seen) {
          seen = Loop (n, "") <body = b (int64[1] i, bool[1] on) => (go, on) { go = Not (on) }> }"""
    )
    check_model(model, {"n": 3}, [np.array([[True], [False], [True]])])


@pytest.mark.parametrize("trips", [0, 3])
def test_loop_over_a_symbolic_length_has_exact_shapes(trips):
    model = from_text(
        """g (float[T, N] x, float[1] start) => (grown, rows, joined)
           <bool yes = {1}, int64 zero = {0}> {
          sizes = Shape (x)
          n = Gather (sizes, zero)
          first = Gather (x_padded, zero)
          x_padded = Pad (x, pads)
          pads = Constant <value_ints = [0, 0, 1, 0]> ()
          some = SequenceConstruct (first)
          grown, list, rows = Loop (n, yes, start, some)
          <body = b (i, on, v, s) => (yes, w, t, row) {
            row = Gather (x, i)
            w = Concat <axis = 0> (v, row)
            t = SequenceInsert (s, row) }>
          joined = ConcatFromSequence <axis = 1, new_axis = 1> (list) }"""
    )
    x, t, n = ramp(trips, 2), dims.symbol("T"), dims.symbol("N")
    expected = [np.append(f32(7), x), x, np.vstack([np.zeros((1, 2), f32) + x[:1].sum(0), x]).T]
    graph = check_model(model, {"x": x, "start": f32([7])}, expected)
    assert shapes(graph) == [(n * t + 1,), (t, n), (n, t + 1)]


@pytest.mark.parametrize("keeps", [True, False])
def test_a_list_has_a_known_length_if_both_branches_append(keeps):
    otherwise = "a = SequenceInsert (s, zero)" if keeps else "a = Identity (s)"
    model = from_text(
        f"""g (float[N] x) => (y) <float zero = {{0}}> {{
          n = Size (x)
          none = SequenceEmpty ()
          list = Loop (n, "", none) <body = b (i, on, s) => (on, t) {{
            item = Gather (x, i)
            c = Less (zero, item)
            t = If (c) <then_branch = t () => (a) {{ a = SequenceInsert (s, item) }},
                        else_branch = e () => (a) {{ {otherwise} }}> }}>
          y = ConcatFromSequence <axis = 0, new_axis = 1> (list) }}"""
    )
    graph = check_model(model, {"x": f32([1, -2, 3])}, [f32([1, 0, 3] if keeps else [1, 3])])
    assert (shapes(graph) == [(dims.symbol("N"),)]) == keeps


def test_loop_state_may_change_rank():
    model = from_text(
        """g (int64 n, float x, float[2] step) => (y) {
          y = Loop (n, "", x) <body = b (i, on, v) => (on, w) { w = Add (v, step) }> }"""
    )
    for n, expected in [(0, f32(1)), (2, f32([3, 5]))]:
        check_model(model, {"n": n, "x": f32(1), "step": f32([1, 2])}, [expected])


@pytest.mark.parametrize("start", [None, [f32(5)]])
def test_loop_body_may_fill_an_optional_state(start):
    model = from_text(
        """g (int64 n, optional(seq(float)) start) => (y) {
          y = Loop (n, "", start) <body = b (i, on, maybe) => (on, longer) {
            has = OptionalHasElement (maybe)
            list = If (has) <then_branch = t () => (a) { a = OptionalGetElement (maybe) },
                             else_branch = e () => (a) { a = SequenceEmpty () }>
            item = Cast <to = 1> (i)
            longer = SequenceInsert (list, item) }> }"""
    )
    check_model(model, {"n": 2, "start": start}, [[*(start or []), f32(0), f32(1)]])


def test_seeded_draws_differ_by_trip_and_repeat_by_run():
    model = from_text(
        """g (int64 n) => (y) { y = Loop (n, "") <body = b (i, on) => (on, draw) {
            draw = RandomUniform <shape = [2], seed = 1.0> () }> }"""
    )
    graph = frontend.convert(model)
    first, second = (ir.run(graph, {"n": 4})["y"] for _ in range(2))
    assert len(np.unique(first)) == 8
    np.testing.assert_array_equal(first, second)
    assert not graph.outputs["y"].producer.op.pure


def scan_model(version, attributes, x="float[T, N]", state="float[N]", lengths=""):
    return from_text(
        f"""g ({state} s, {x} x, int64[B] lengths) => (total, sums) {{
          total, sums = Scan ({lengths} s, x) <num_scan_inputs = 1, {attributes}
            body = b (old, row) => (new, new) {{ new = Add (old, row) }}> }}""",
        version,
    )


@every_version("Scan", since=9)
@pytest.mark.parametrize("steps", [0, 3])
def test_scan_with_axes_and_directions(version, steps):
    attributes = """scan_input_axes = [1], scan_input_directions = [1],
                    scan_output_axes = [1], scan_output_directions = [1],"""
    s, x = f32([10, 20]), ramp(2, steps)
    sums = s[:, None] + np.cumsum(x[:, ::-1], 1)[:, ::-1]
    model = scan_model(version, attributes, "float[N, T]")
    graph = check_model(model, {"s": s, "x": x, "lengths": [0]}, [s + x.sum(1), sums])
    assert shapes(graph)[1] == graph.inputs["x"].shape


@pytest.mark.parametrize("backwards", [0, 1])
@pytest.mark.parametrize("lengths", [None, [3, 0, 2]])
def test_scan_8_has_a_batch_and_lengths(backwards, lengths):
    s, x = ramp(3, 2), ramp(3, 3, 2)
    total, sums = s.copy(), np.zeros_like(x)
    for sample, length in enumerate(lengths or [3] * 3):
        for t, row in enumerate(x[sample, :length][:: -1 if backwards else 1]):
            total[sample] += row
            sums[sample, t] = total[sample]
    operand = "lengths," if lengths else '"",'
    model = scan_model(8, f"directions = [{backwards}],", "float[B,T,N]", "float[B,N]", operand)
    graph = check_model(model, {"s": s, "x": x, "lengths": lengths or [0] * 3}, [total, sums])
    assert shapes(graph)[1] == graph.inputs["x"].shape
    if lengths:
        with pytest.raises(ir.EvaluationError):
            run_typed(graph, {"s": s, "x": x, "lengths": [4, 1, 1]})


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ("scan_input_axes = [2],", "axis 2 is out of range"),
        ("scan_input_axes = [0, 0],", "has 2 entries, and needs 1"),
        ("scan_output_directions = [2],", "only 0 and 1"),
    ],
)
def test_scan_refuses_bad_attributes(attributes, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        frontend.convert(scan_model(21, attributes))


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Loop (n, c, x) <body = b (i, on, v) => (on) { }>", "a condition and 1 states"),
        ("Loop (n, c, x) <body = b (i, on) => (on, x) { }>", "has 2 inputs, but is given 3"),
        ("Loop (n, c, x) <body = b (i, on, v) => (on, i) { }>", r"both float\[2\] and int64"),
        ("Loop (n, c, x) <body = b (i, on, v) => (i, v) { }>", "not defined on int64"),
        ("If (c) <then_branch = t () => (x) { }, else_branch = e () => (x, x) { }>", "1 results"),
    ],
)
def test_bad_subgraphs_are_refused(node, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        frontend.convert(from_text(f"g (int64 n, bool c, float[2] x) => (y) {{ y = {node} }}"))
