"""``while i < n``, as TensorFlow and TorchScript export it, has a known number of trips."""

import numpy as np
import pytest

import frontend
import ir
from tests.support import check_model, from_text, onnxruntime_outputs

IN_FLOATS = "a = Cast<to=1>({}) z = Cast<to=1>({}) {} = Less(a, z)"
IN_INTEGERS = "{2} = Less({0}, {1})"


def looping(compare, *, start=0, step=1, limit='""', first=None, again=None, bound="Identity(m)"):
    """Stacks the counter. The bound and the step are passed from trip to trip, as in tf2onnx."""
    first = first or compare.format("start", "n", "first")
    again = again or compare.format("j", "m", "again")
    return from_text(f"""g (float[N] x) => (int64 last, int64[?] stack)
        <int64 start = {{{start}}}, int64 step = {{{step}}}, int64 two = {{2}}> {{
        n = Size(x) {first.replace("a ", "a0 ").replace("(a,", "(a0,").replace("z", "z0")}
        last, n2, step2, stack = Loop({limit}, first, start, n, step) <body = b
            (int64 trip, bool c, int64 i, int64 m, int64 s)
            => (bool again, int64 j, int64 m2, int64 s2, int64 item) {{
            j = Add(i, s) m2 = {bound} s2 = Identity(s) item = Identity(i) {again}
        }}>
    }}""")


def loops_of(model):
    for length in (0, 1, 2, 5):
        feeds = {"x": np.zeros(length, np.float32)}
        graph = check_model(model, feeds, onnxruntime_outputs(model, feeds))
    return [node.op.name for node in graph.nodes if node.op.subgraphs]


@pytest.mark.parametrize("compare", [IN_FLOATS, IN_INTEGERS])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"start": 2},
        {"start": -2},
        {"limit": "two"},
        {"first": "first = Equal(two, two)"},
        {"first": "first = Equal(n, two)"},
        {"first": "first = Less(n, two)"},
        {"again": "p = Less(j, m) q = Less(trip, two) again = And(p, q)"},
    ],
)
def test_a_loop_that_counts_is_a_scan(compare, options):
    assert loops_of(looping(compare, **options)) == ["scan"]


@pytest.mark.parametrize(
    "options",
    [
        {"step": 2},
        {"bound": "Sub(m, s)"},
        {"again": "again = Less(m, j)", "limit": "two"},
        {"again": "p = Less(j, m) q = Less(j, two) again = Or(p, q)"},
    ],
)
def test_other_loops_stay(options):
    assert loops_of(looping(IN_INTEGERS, **options)) == ["while"]


@pytest.mark.parametrize("compare", [IN_FLOATS, IN_INTEGERS])
def test_the_stack_is_as_long_as_the_input(compare):
    assert str(frontend.convert(looping(compare)).outputs["stack"].type) == "int64[N]"


def test_a_count_that_floats_cannot_hold_is_refused():
    graph = frontend.convert(looping(IN_FLOATS))
    with pytest.raises(ir.InputError, match="counts in floats"):
        ir.run(graph, {"x": np.broadcast_to(np.float32(0), 2**24 + 1)})
