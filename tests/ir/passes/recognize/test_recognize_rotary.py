import numpy as np
import pytest

import ir
from ir.ops import Rotary
from tests.support.recognizing import counts, graph_of, normal, raised

X, ANGLES = normal(2, 3, 3, 8), normal(3, 2)


def halves(b, x, interleaved):
    n = x.shape[-1] // 2
    return [
        b.slice(x, -1, *cut)
        for cut in ([(0, n, 2), (1, n, 2)] if interleaved else [(0, n), (n, n)])
    ]


def joined(b, parts, interleaved):
    if not interleaved:
        return b.concat(parts, -1)
    return b.reshape(b.stack(parts, -1), [*parts[0].shape[:-1], 2 * parts[0].shape[-1]])


def by_swapping(b, x, angles, pairs, join, table):
    first, second = halves(b, x, pairs)
    twice = joined(b, [angles, angles], table)
    return b.add(
        b.mul(joined(b, [b.neg(second), first], join), b.sin(twice)), b.mul(x, b.cos(twice))
    )


def by_parts(b, x, angles, pairs, join, table):
    (first, second), cos, sin = halves(b, x, pairs), b.cos(angles), b.sin(angles)
    real = b.sub(b.mul(first, cos), b.mul(sin, second))
    return joined(b, [real, b.add(b.mul(second, cos), b.mul(first, sin))], join)


def partly(spelling, *layouts, rest=4):
    def function(b, x, angles):
        turned = spelling(b, b.slice(x, -1, 0, 4), angles, *layouts)
        return b.concat([turned, b.slice(x, -1, rest, 4)], -1)

    return function


@pytest.mark.parametrize("spelling", [by_swapping, by_parts])
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(("x", "angles"), [(X, ANGLES), (X, ANGLES[:, None]), (X[0], ANGLES)])
def test_a_partial_rotation_in_each_layout(spelling, interleaved, x, angles):
    graph = raised(partly(spelling, *[interleaved] * 3), x, angles)
    (node,) = [node for node in graph.nodes if isinstance(node.op, Rotary)]
    assert (node.op.interleaved, node.inputs[0].shape[-1]) == (interleaved, 8)
    assert "mul" not in counts(graph)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("size", [4, 8])
def test_a_decomposition_is_undone(interleaved, size):
    feeds = X[..., :size], np.cos(ANGLES[None]), np.sin(ANGLES[None])
    graph = graph_of(lambda b, *operands: b.emit(Rotary(interleaved), *operands), *feeds)
    assert counts(ir.recognize(ir.decompose(graph))) == {"rotary": 1}


@pytest.mark.parametrize(
    ("spelling", "layouts"),
    [
        (by_swapping, (False, False, True)),
        (by_swapping, (True, True, False)),
        (by_swapping, (True, False, True)),
        (by_swapping, (False, True, False)),
        (by_parts, (True, False, None)),
        (by_parts, (False, True, None)),
    ],
)
def test_layouts_that_disagree_stay(spelling, layouts):
    assert "rotary" not in counts(raised(partly(spelling, *layouts), X, ANGLES))


def test_other_features_than_the_rest_stay_outside():
    assert counts(raised(partly(by_parts, False, False, None, rest=3), X, ANGLES))["concat"] == 1


@pytest.mark.parametrize(("second_half", "count"), [(ANGLES, 1), (ANGLES + 1, 0)])
def test_a_stored_table_must_hold_each_entry_twice(second_half, count):
    def function(b, x, positions):
        table = np.concatenate([ANGLES, second_half], 1)
        cos, sin = (b.take(b.constant(f(table)), positions, 0) for f in (np.cos, np.sin))
        first, second = halves(b, x, False)
        return b.add(b.mul(x, cos), b.mul(b.concat([b.neg(second), first], 3), sin))

    assert counts(raised(function, X[..., :4], np.array([2, 0, 1])))["rotary"] == count
