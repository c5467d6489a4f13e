import pytest

import frontend
from frontend.requirements import requirements_of
from tests.support import from_text

SCAN = """g (float[2, 2] s, float[N, 2, 2] x) => (y) {
    y = Scan (s, x) <num_scan_inputs = 1, body = b (a, m) => (c) { c = MatMul(a, m) }>
}"""
IF = """g (bool c, float[N, 3] x, float[3, 3] w) => (y) { y = If (c) <
    then_branch = t () => (a) { a = Neg(x) }, else_branch = e () => (b) { b = MatMul(x, w) }>
}"""
SCATTER = """g (float[9] x, int64[N] i, float[N] u) => (y) {
    y = ScatterElements <reduction = "add"> (x, i, u)
}"""
DEQUANTIZE = "g (int8[N] x, float s) => (y) { y = DequantizeLinear(x, s) }"


@pytest.mark.parametrize(
    ("graph", "expected"), [(SCAN, "16*N"), (IF, "18*N"), (SCATTER, "N"), (DEQUANTIZE, "2*N")]
)
def test_flops(graph, expected):
    assert str(requirements_of(frontend.convert(from_text(graph))).flops) == expected
