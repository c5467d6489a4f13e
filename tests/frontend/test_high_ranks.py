"""Many of NumPy's routines stop at 32 axes, and one crashes the process."""

from functools import cache

import numpy as np
import onnxruntime
import pytest

import frontend
import ir
from tests.support.high_ranks import PROGRAMS, at_rank

NEED_MORE_AXES = {"reduce_fed_axes", "mean_fed_axes", "tile_fed", "conv", "conv_transpose"}


@cache
def expected(name):
    """The spec gives the same elements at any rank, so a peer is asked at rank 4."""
    model, feeds = at_rank(name, 4)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0].ravel()


def assert_right(name, rank):
    model, feeds = at_rank(name, rank)
    graph = frontend.convert(model)
    for form in (graph, ir.decompose(graph)):
        np.testing.assert_allclose(ir.run(form, feeds)["y"].ravel(), expected(name), 1e-5, 1e-6)


@pytest.mark.parametrize("name", sorted(PROGRAMS.keys() - NEED_MORE_AXES))
def test_rank_33(name):
    assert_right(name, 33)


@pytest.mark.parametrize("name", ["gather_elements", "scatter_add", "top_k", "matmul_integer"])
def test_rank_64(name):
    assert_right(name, 64)


@pytest.mark.parametrize("name", sorted(NEED_MORE_AXES))
def test_operators_that_double_the_rank(name):
    assert_right(name, 32)
    with pytest.raises(frontend.LimitError, match=r"axes.*the most is (32|64)"):
        frontend.convert(at_rank(name, 33)[0])
