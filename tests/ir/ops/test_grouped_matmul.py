import numpy as np
import pytest

import ir
from tests.support import assert_close, run_typed
from tests.support.exporting import check_export, traced
from tests.support.samples import normal


def product(x, weights, groups, **options):
    return traced(lambda b, *xs: b.emit(ir.ops.GroupedMatmul(), *xs), x, weights, groups, **options)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(("rows", "choices"), [(0, 2), (3, 0), (1, 2), (9, 1), (21, 3)])
@pytest.mark.parametrize("lowest", [-4, 3], ids=["spread", "one group"])
def test_the_decomposition(rows, choices, lowest, symbolic):
    x, weights = normal(rows, 3), normal(4, 3, 5)
    groups = np.random.default_rng(0).integers(lowest, 4, (rows, choices), np.int32)
    graph, feeds = product(x, weights, groups, symbolic=symbolic)
    expected = np.einsum("mk,mskn->msn", x, weights[groups])
    assert_close(run_typed(ir.decompose(graph), feeds), {"y0": expected})


def test_the_decomposition_copies_no_matrix_for_each_row():
    weights, sizes = normal(4, 32, 32), []
    graph, feeds = product(normal(64, 32), weights, np.arange(128).reshape(64, 2) % 3)
    ir.run(ir.decompose(graph), feeds, observe=lambda _, x: sizes.append(x.size))
    assert max(sizes) <= 2 * weights.size
    check_export(graph, feeds, atol=1e-5)
