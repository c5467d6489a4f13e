import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ir.ops.recurrent import Activation, Gru, Lstm
from tests.support.plans import Case, floats, generators, sample

USUAL = tuple(map(Activation, ["Sigmoid", "Tanh", "Tanh"]))

directions = st.sampled_from([(False,), (True,), (False, True)])


def layer(case, rng, op, steps, batch, dtype=np.float32, lengths=None):
    ways, width = len(op.backwards), op.gates * 5
    weights = [ways, width, 3], [ways, width, 5], [ways, 2 * width]
    operands = [
        case.fed(sample(rng, [steps, batch, 3], dtype)),
        *(case.b.constant(sample(rng, shape, dtype, []) / 2) for shape in weights),
        *(case.fed(sample(rng, [ways, batch, 5], dtype)) for _ in range(op.states)),
    ]
    return case.b.apply(op, *operands, *([] if lengths is None else [case.fed(lengths)]))


@pytest.mark.parametrize("is_lstm", [True, False])
@given(directions, st.sampled_from([0, 1, 4, 7, 7]), st.integers(0, 3), floats, generators)
def test_the_usual_cells(is_lstm, backwards, steps, batch, dtype, rng):
    case, ways = Case(), len(backwards)
    gru = Gru(backwards, (USUAL[:2],) * ways, linear_before_reset=True)
    op = Lstm(backwards, (USUAL,) * ways) if is_lstm else gru
    lengths = [None, np.full(batch, steps), rng.integers(0, steps + 1, batch)][rng.integers(3)]
    results = layer(case, rng, op, steps, batch, dtype, lengths)
    assert "lockstep_recurrence" in case.check(*results, tolerance=30 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "op",
    [
        Lstm((False,), (USUAL,), clip=0.5),
        Lstm((False,), (USUAL,), coupled=True),
        Lstm((False, True), (USUAL, USUAL[::-1])),
        Gru((False,), (USUAL[:2],)),
    ],
)
def test_other_cells_run_by_their_definition(op):
    case = Case()
    assert op.name in case.check(*layer(case, np.random.default_rng(0), op, 6, 2))
