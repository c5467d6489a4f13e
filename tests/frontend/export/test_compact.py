"""Operators that the IR takes apart, or whose sizes it computes, come back as one node."""

import numpy as np
import pytest

import frontend
from tests.support import from_text
from tests.support.exporting import check_export, operators, traced


@pytest.mark.parametrize("declared", ["3, 4, 2", "N, 4, M"])
def test_nonzero_of_several_axes(declared):
    source = from_text(f"g (bool[{declared}] x) => (int64[3, K] y) {{ y = NonZero(x) }}")
    graph, mask = frontend.convert(source), np.arange(24).reshape(3, 4, 2) % 5 == 1
    assert operators(check_export(graph, {"x": mask})) == ["NonZero"]
    if "N" in declared:
        check_export(graph, {"x": mask[:0]})


def test_positions_that_are_taken_apart_by_another_shape():
    def function(b, x):
        flat = b.nonzero(b.reshape(x, [12]))
        return b.rem(b.div(flat, b.constant([[3], [1]])), b.constant([[4], [3]]))

    check_export(*traced(function, np.arange(12).reshape(3, 4) % 5 != 1))


def test_a_broadcast_that_keeps_the_open_axes_computes_no_sizes():
    graph, feeds = traced(
        lambda b, x: b.broadcast(x, [2, *x.shape]), np.ones((3, 0), np.float32), symbolic=True
    )
    assert operators(check_export(graph, feeds)) == ["Expand"]
