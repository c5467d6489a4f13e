"""Building a graph, and holding what ``simplify`` makes of it to its values and its storage."""

from collections import Counter
from functools import partial

import numpy as np

import frontend
import ir
from tests.support.checking import assert_close, run_typed
from tests.support.exporting import traced

Simplified = frontend.as_backend(lambda graph, _: partial(ir.run, ir.simplify(graph)))


def simplified(function, *arrays, symbolic=False, tolerance=1e-5):
    """The simplified graph, which has given the values of the graph as it was built."""
    graph, feeds = traced(function, *arrays, symbolic=symbolic)
    result = ir.simplify(graph)
    ir.verify(result)
    with np.errstate(all="ignore"):
        expected = run_typed(graph, feeds)
        assert_close(run_typed(result, feeds), expected, rtol=tolerance, atol=tolerance)
    return result


def names(graph):
    return [node.op.name for node in graph.walk() if node.inputs and node.op.name != "sizes"]


def counts(graph):
    return Counter(names(graph))


def stored(graph):
    constants = {node.op for node in graph.walk() if isinstance(node.op, ir.ops.Constant)}
    return sum(op.array.nbytes for op in constants)
