"""Shapes of whole models: plain formulas, true in every run, and no needless demands."""

import os
import re

import numpy as np
import pytest
from onnx import helper

import frontend
import ir
from ir.core import dims
from ir.core.dims import polynomial
from tests.support import assert_close, from_text, onnxruntime_outputs, run_typed
from tests.support.shape_programs import BASE, Program, feeds_at

SIZES = [BASE, (0, 0), (0, 3), (2, 0), (1, 1), (1, 4), (3, 1), (7, 12)]
# The two ways in which onnxruntime runs what we refuse: see docs/shapes.md and spec-readings.md.
KNOWN_REFUSALS = r"taken as written|\(Concat-13\)"

_NUMBERS = ", ".join(f"int64[1] k{n} = {{{n}}}" for n in (0, 1, 2, 3, 4, 8))
_CONSTANTS = f"""<{_NUMBERS}, int64[1] back = {{-1}}, int64[1] end = {{{2**63 - 1}}},
    int64 zero = {{0}}, int64 one = {{1}}, bool yes = {{1}}, float[1, 1, 3] taps = {{1, 2, 3}},
    float[8] table = {{1, 2, 3, 4, 5, 6, 7, 8}}>"""


def model_of(body, inputs="float[n] x"):
    """``size`` is the length of the first axis of ``x``, as a vector, and ``length`` a scalar."""
    start = "size = Shape <end = 1> (x) length = Squeeze(size)"
    return from_text(f"g ({inputs}) => (y) {_CONSTANTS} {{ {start} {body} }}")


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) % 3


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHAPE_SEEDS", "50"))))
def test_random_chains_agree_with_onnxruntime(seed):
    model = from_text(Program(seed, steps=4).text)
    graph = frontend.convert(model)
    for sizes in SIZES:
        feeds = feeds_at(*sizes)
        found = outcome((ir.InputError, ir.EvaluationError), run_typed, graph, feeds)
        expected = outcome(Exception, onnxruntime_outputs, model, feeds)
        if isinstance(expected, Exception):
            assert sizes != BASE
        elif isinstance(found, Exception):
            assert re.search(KNOWN_REFUSALS, str(found))
        else:
            assert_close(list(found.values()), expected)


def outcome(errors, function, *arguments):
    try:
        return function(*arguments)
    except errors as error:
        return error


_FLOAT = "f = Cast <to = 1> (size)"
_FILL = "i = Cast <to = 7> (r) y = ConstantOfShape(i)"
_IMAGE = "s = Concat <axis = 0> (k1, k1, back) image = Reshape(x, s)"
FORMULAS = {
    "two convolutions": (
        f"""{_IMAGE} c = Conv <strides = [2]> (image, taps) y = Conv <strides = [2]> (c, taps)""",
        "[1, 1, (n - 3)//4]",
        ["7 <= n"],
    ),
    "arithmetic that comes before the demands that simplify it": (
        f"""a = Sub(size, k3) b = Div(a, k2) c = Sub(b, k2) d = Div(c, k2) e = Add(d, k1)
        {_IMAGE} v = Conv <strides = [2]> (image, taps) w = Conv <strides = [2]> (v, taps)
        ones = ConstantOfShape(e) y = Add(w, ones)""",
        "[1, 1, (n - 3)//4]",
        ["7 <= n"],
    ),
    "a slice of a table": ("t = Slice(table, k0, size) y = Add(x, t)", "[n]", ["n <= 8"]),
    "positions in a table": (
        "p = Range(zero, length, one) y = Gather(table, p)",
        "[n]",
        ["n <= 8"],
    ),
    "padding to whole windows": (
        """r = Mod(size, k4) d = Sub(k4, r) p = Mod(d, k4) pads = Concat <axis = 0> (k0, p)
        padded = Pad(x, pads) s = Concat <axis = 0> (back, k4) y = Reshape(padded, s)""",
        "[(n + 3)//4, 4]",
        [],
    ),
    "halving, padding and halving again": (
        """h = Slice(x, k1, end, k0, k2) s = Shape(h) p = Mod(s, k2)
        pads = Concat <axis = 0> (k0, p) padded = Pad(h, pads) a = Slice(padded, k0, end, k0, k2)
        b = Slice(padded, k1, end, k0, k2) y = Add(a, b)""",
        "[(n + 2)//4]",
        [],
    ),
    "a roll": (
        "a = Slice(x, k3, end) b = Slice(x, k0, k3) y = Concat <axis = 0> (a, b)",
        "[n]",
        [],
    ),
    "a roll by a remainder": (
        """k = Neg(k3) r = Mod(k, size) a = Slice(x, r, size) b = Slice(x, k0, r)
        y = Concat <axis = 0> (a, b)""",
        "[n]",
        ["1 <= n"],
    ),
    "PyTorch's expand": (
        """s = Concat <axis = 0> (size, back) keep = Equal(s, back) t = Where(keep, k1, s)
        y = Expand(x, t)""",
        "[n, n]",
        [],
    ),
    "a size rounded up in floats": (
        f"{_FLOAT} c = Constant <value_float = 3.0> () q = Div(f, c) r = Ceil(q) {_FILL}",
        "[(n + 2)//3]",
        ["n <= 16777215"],
    ),
    "a branch on a size": (
        """long = Greater(size, k3) y = If (long) <
            then_branch = a () => (p) { p = Slice(x, k0, k3) },
            else_branch = b () => (q) { q = Identity(x) }>""",
        "[min(n, 3)]",
        [],
    ),
    "a demand in a branch that may not run": (
        """fits = Equal(size, k8) y = If (fits) <
            then_branch = a () => (p) { p = Add(x, table) },
            else_branch = b () => (q) { q = Neg(x) }>""",
        "[n]",
        [],
    ),
    "a loop that grows its state": (
        """y = Loop (length, yes, table) <body = b (int64 i, bool c, float[?] s) => (d, t) {
            d = Identity(c) t = Concat <axis = 0> (s, x) }>""",
        "[n**2 + 8]",
        [],
    ),
    "a mask and its opposite": (
        """m = Cast <to = 9> (x) o = Not(m) a = NonZero(o) b = NonZero(m)
        c = Concat <axis = 1> (a, b) y = Cast <to = 1> (c)""",
        "[1, n]",
        [],
    ),
}


@pytest.mark.parametrize(("body", "shape", "constraints"), FORMULAS.values(), ids=FORMULAS)
def test_formulas_are_plain_and_true(body, shape, constraints):
    model = model_of(body)
    graph = frontend.convert(model)
    assert str(graph.outputs["y"].type) == f"float{shape}"
    assert [line[11:] for line in str(graph).splitlines() if "requires" in line] == constraints
    for n in range(12):
        feeds = {"x": ramp(n)}
        if all(eval(constraint, {"n": n}) for constraint in constraints):
            assert_close(list(run_typed(graph, feeds).values()), onnxruntime_outputs(model, feeds))
        else:
            with pytest.raises(ir.InputError, match=f"requires {constraints[0]}.* n is {n}"):
                ir.run(graph, feeds)


@pytest.mark.parametrize(
    "fault",
    [
        "s = Concat <axis = 0> (size, back) t = Reshape(x, s) p = Reshape(t, back)",
        "p = Slice(x, k0, end, k0, size)",
        "t = Range(zero, one, length) p = Cast <to = 1> (t)",
        "p = Add(x, table)",
    ],
)
def test_a_branch_that_can_only_fail_does_so_only_if_it_runs(fault):
    graph = frontend.convert(
        model_of(f"""empty = Equal(size, k0) y = If (empty) <
            then_branch = a () => (p) {{ {fault} }}, else_branch = b () => (q) {{ q = Neg(x) }}>""")
    )
    assert_close(run_typed(graph, {"x": ramp(3)})["y"], -ramp(3))
    with pytest.raises(ir.EvaluationError):
        ir.run(graph, {"x": ramp(0)})


def test_a_loop_with_no_trips_and_a_dead_node_demand_nothing():
    model = model_of(
        """dead = Add(x, table)
        y = Loop (trips, yes, x) <body = b (int64 i, bool c, float[?] s) => (d, t) {
            d = Identity(c) t = Add(s, table) }>""",
        "float[n] x, int64 trips",
    )
    graph = frontend.convert(model)
    for n, trips in [(3, 0), (1, 0), (1, 2), (8, 2)]:
        expected = ramp(n) + trips * np.arange(1, 9, dtype=np.float32) if trips else ramp(n)
        assert_close(run_typed(graph, {"x": ramp(n), "trips": trips})["y"], expected)


@pytest.mark.parametrize("rounding", ["Floor", "Ceil", "Identity"])
@pytest.mark.parametrize("operator", ["Mul", "Div"])
@pytest.mark.parametrize("number", [0.1, 0.5, 0.7, 1 / 3, 1.001, 1.3, 3, 160, -3])
def test_a_size_in_floats_has_a_formula_only_where_float32_agrees(number, operator, rounding):
    graph = frontend.convert(
        model_of(f"""{_FLOAT} c = Constant <value_float = {float(number)}> () q = {operator}(f, c)
        r = {rounding}(q) i = Cast <to = 7> (r) a = Abs(i) y = ConstantOfShape(a)""")
    )
    (size,) = graph.outputs["y"].shape
    rng = np.random.default_rng(0)
    lengths = np.concatenate([np.arange(300), 30 * (2 ** rng.uniform(3, 21, 300)).astype(int)])
    exact = {"Mul": np.multiply, "Div": np.divide}[operator](
        np.float32(lengths), np.float32(number)
    )
    sizes = np.abs({"Floor": np.floor, "Ceil": np.ceil, "Identity": np.trunc}[rounding](exact))
    for n, expected in zip(lengths.tolist(), sizes, strict=True):
        admitted = all(constraint.condition.holds({"n": n}) for constraint in graph.constraints)
        assert admitted or n > 2**19
        if admitted and size.symbols == {"n"}:
            assert size.evaluate({"n": n}) == expected
    assert size.symbols == {"n"} or number not in (0.5, 3, 160, -3)


def test_a_size_from_data_gets_one_symbol():
    graph = frontend.convert(
        model_of("""[found] i = NonZero(x) s = Shape <start = 1> (i) head = Slice(x, k0, s)
        y = Concat <axis = 0> (head, head, x)""")
    )
    assert graph.outputs["y"].shape == (2 * dims.symbol("found:0") + dims.symbol("n"),)
    assert len(run_typed(graph, {"x": ramp(7)})["y"]) == 15


def test_shapes_pins_and_frees_sizes():
    doubled = "y = Concat <axis = 0> (x, x)"
    assert frontend.convert(model_of(doubled), shapes={"x": [5]}).outputs["y"].shape == (10,)
    freed = frontend.convert(model_of(doubled, "float[5] x"), shapes={"x": ["k"]})
    assert str(freed.outputs["y"].type) == "float[2*k]"


@pytest.mark.parametrize("shape", [["k"], [6]])
def test_a_baked_size_that_is_in_the_way_is_named(shape):
    model = model_of("s = Concat <axis = 0> (k2, k4) [baked] y = Reshape(x, s)", "float[8] x")
    with pytest.raises(frontend.InvalidModelError, match="node 'baked'"):
        frontend.convert(model, shapes={"x": shape})


def test_a_wide_concat_takes_work_in_proportion(monkeypatch):
    def lookups(count):
        names = [f"x{count}_{i}" for i in range(count)]  # so that no formula is remembered
        inputs = [helper.make_tensor_value_info(name, 1, [None, None]) for name in names]
        node = helper.make_node("Concat", names, ["y"], axis=0)
        graph = helper.make_graph([node], "g", inputs, [helper.make_empty_tensor_value_info("y")])
        calls.clear()
        rows, columns = frontend.convert(helper.make_model(graph)).outputs["y"].shape
        assert (len(rows.symbols), len(columns.symbols)) == (count, 1)
        return len(calls)

    calls, hashed = [], polynomial.Atom.__hash__
    monkeypatch.setattr(polynomial.Atom, "__hash__", lambda atom: calls.append(0) or hashed(atom))
    assert lookups(400) < 4.4 * lookups(100)


@pytest.mark.parametrize(
    "step",
    [
        "a{i} = Slice(v{i}, k1, end, k0, k8) v{j} = Concat <axis = 0> (a{i}, v{i})",
        "s{i} = Shape(v{i}) a{i} = Sub(k3, s{i}) v{j} = Tile(v{i}, a{i})",
    ],
)
def test_a_formula_that_keeps_doubling_gives_way_to_a_symbol(step):
    steps = " ".join(step.format(i=i, j=i + 1) for i in range(24))
    model, feeds = model_of(f"v0 = Neg(x) {steps} y = Neg(v24)"), {"x": ramp(2)}
    graph = frontend.convert(model)
    assert graph.outputs["y"].shape[0].symbols != {"n"}
    assert_close(list(run_typed(graph, feeds).values()), onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize("node", ["Reshape(x, s)", "Expand(x, s)", "ConstantOfShape(s)"])
def test_a_rank_that_numpy_cannot_hold(node):
    with pytest.raises(frontend.LimitError, match="65 axes"):
        frontend.convert(model_of(f"y = {node}", "float[n] x, int64[65] s"))


def test_a_product_that_would_take_too_long_to_multiply_out():
    sizes = ", ".join(f"d{i}" for i in range(16))
    model = model_of(
        f"p = Constant <value_ints = {[1] * 32}> () z = Pad(x, p) y = Flatten <axis = 0> (z)",
        f"float[{sizes}] x",
    )
    with pytest.raises(frontend.LimitError, match="terms"):
        frontend.convert(model)


def test_a_computed_zero_copies_where_that_always_fits():
    graph = frontend.convert(
        model_of("k = Mod(size, k2) y = Reshape(z, k)", "float[n] x, float[m] z")
    )
    for n, m in [(4, 6), (0, 3), (3, 1)]:
        assert_close(run_typed(graph, {"x": ramp(n), "z": ramp(m)})["y"], ramp(m))
