"""``torch.export`` and ``torch.compile``."""

import pytest

import frontend
from tests.support import from_text

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch

POSITIONS = """g (float[N, L] x) => (y) <float[4] table = {10, 20, 30, 40}> {
    zero = Constant <value_ints = [0]> ()  flat = Constant <value_ints = [-1]> ()
    length = Shape <start = 1> (x)
    positions = Slice(table, zero, length)
    h = Add(x, positions)  row = Reshape(h, flat)
    n = Size(x)  count = Cast <to = 1> (n)
    y = Add(row, count)
}"""


def module_of(text):
    return frontend.to_torch(frontend.convert(from_text(text, opset=21)))


def test_an_export_keeps_sizes_open():
    sizes = {"x": {0: torch.export.Dim("N"), 1: torch.export.Dim("L", max=4)}}
    program = torch.export.export(module_of(POSITIONS), (torch.ones(3, 3),), dynamic_shapes=sizes)
    assert program.module()(torch.zeros(2, 2)).tolist() == [14, 24, 14, 24]
    assert list(program.state_dict) == ["table"]


def test_it_compiles_whole_and_trains():
    module = module_of(POSITIONS)
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True, dynamic=True)
    compiled(torch.ones(3, 2)).sum().backward()
    assert module.table.grad.tolist() == [3, 3, 0, 0]
    assert compiled(torch.zeros(2, 3)).tolist() == [16, 26, 36] * 2


def test_compiled_modules_are_told_apart():
    modules = (module_of(f"g (float x) => (y) {{ y = {op}(x) }}") for op in ("Neg", "Abs"))
    compiled = (torch.compile(module, backend="eager", fullgraph=True) for module in modules)
    assert [run(torch.tensor(2.0)) for run in compiled] == [-2, 2]


def test_a_size_that_depends_on_data_runs_eagerly_under_compile():
    module = module_of("g (float[N] x) => (y) { y = NonZero(x) }")
    compiled = torch.compile(module, backend="aot_eager")
    assert compiled(torch.tensor([0.0, 1, 1])).tolist() == [[1, 2]]
    assert compiled(torch.tensor([1.0, 0, 0])).tolist() == [[0]]


BRANCH = """g (float[N] x) => (y) <float[1] w = {3}> {
    zero = Constant <value_float = 0.0> ()
    total = ReduceSum <keepdims = 0> (x)  c = Greater(total, zero)
    y = If(c) <then_branch = t () => (p) { r = Sqrt(x)  p = Mul(r, w) },
               else_branch = e () => (q) { one = Constant <value_float = 1.0> ()  q = Add(x, one) }>
}"""
LOOP = """g (float[N] x) => (y) <float[1] w = {3}> {
    limit = Constant <value_int = 4> ()  start = Constant <value = bool {1}> ()
    y = Loop(limit, start, x) <body = b (int64 i, bool c, float[N] s) => (again, t) {
        t = Mul(s, w)  total = ReduceSum <keepdims = 0> (t)
        most = Constant <value_float = 20.0> ()  again = Less(total, most)
    }>
}"""


@pytest.mark.parametrize("way", ["export", "compile"])
@pytest.mark.parametrize(
    ("text", "expected", "gradient"),
    [(BRANCH, [[3, 6], [0, -3]], 3), (LOOP, [[9, 36], [-81, -324]], 30 - 540)],
    ids=["branch", "loop"],
)
def test_the_data_can_steer_a_trace(way, text, expected, gradient):
    module, x = module_of(text), torch.tensor([1.0, 4])
    if way == "export":
        traced = torch.export.export(module, (x,), dynamic_shapes=[{0: torch.export.Dim("N")}])
        traced = module = traced.module()
    else:
        traced = torch.compile(module, backend="aot_eager", fullgraph=True)
    outputs = [traced(x), traced(-x)]
    assert [y.tolist() for y in outputs] == expected
    if way == "compile":
        sum(outputs).sum().backward()
        assert module.w.grad == gradient
