import pytest

import frontend
import ir
from frontend.footprint import Footprint, UnsizedError
from tests.support import from_text

INPUTS = "float[N, 4] x, int64[1] k, int64[2] s, bool c, bool[N] mask, int64 n"
IF = "y = If(c) <then_branch = a () => (r) {{r = {}}}, else_branch = b () => (r) {{r = Neg(x)}}>"
LOOP = "a, y = Loop({}, c, x) <body = b (i, go, t) => (on, u, item) {{ {} item = Abs(t) }}>"


def converted(body, inputs=INPUTS):
    return frontend.convert(from_text(f"g ({inputs}) => (y) {{ {body} }}"))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("t = Shape(x) y = Reshape(x, t)", set()),
        ("y = Gather(x, k)", set()),
        ("y = Reshape(x, s)", {"s"}),
        ("t = Mul(s, k) y = Tile(x, t)", {"s", "k"}),
        ("v, y = TopK(x, k)", {"k"}),
        ("y = Compress<axis = 0>(x, mask)", {"mask"}),
        (IF.format("Abs(x)"), set()),
        (IF.format("Tile(x, s)"), {"c", "s"}),
        (LOOP.format("n", "on = Identity(go) u = Neg(t)"), {"c", "n"}),
    ],
)
def test_static_inputs(body, expected):
    assert ir.static_inputs(converted(body)) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = NonZero(x)", "4*N"),
        ("y = Unique(x)", "4*N"),
        ("y = Unique<axis = 0>(x)", "N"),
        ("y = Compress<axis = 0>(x, mask)", "N"),
        ("i = NonZero(x) y = Unique(i)", "8*N"),
        ("v, y = TopK(x, k)", "4"),
        ("y = Range(n, n, n)", "None"),
    ],
)
def test_upper_bounds(body, expected):
    assert str(list(ir.upper_bounds(converted(body)).values())[-1]) == expected


def test_suppression_is_bounded_by_its_limit():
    body = "m = Constant<value_ints = [10]>() y = NonMaxSuppression(b, s, m)"
    (bound,) = ir.upper_bounds(converted(body, "float[2, N, 4] b, float[2, 3, N] s")).values()
    assert [bound.evaluate({"N": count}) for count in (4, 99)] == [24, 60]


def test_the_peak_counts_what_is_alive_at_once():
    graph = converted("a = Exp(x) b = Sin(a) c = Add(a, b) y = ReduceSum(c)", "float[N] x")
    assert Footprint(graph, {"N": 10}).peak(graph) == 3 * 40
    with pytest.raises(UnsizedError, match="N is not given"):
        Footprint(graph, {}).peak(graph)


def test_the_peak_takes_sizes_that_data_decides_at_their_bounds():
    graph = converted("y = Compress(x, mask)", "float[N] x, bool[N] mask")
    assert Footprint(graph, {"N": 10}).peak(graph) == 40 + 80 + 40
