"""Building a spelled-out graph, and holding what ``recognize`` makes of it to its values."""

from collections import Counter
from functools import partial

import numpy as np

import frontend
import ir
from tests.support.checking import assert_close, run_typed

Recognized = frontend.as_backend(lambda graph, _: partial(ir.run, ir.recognize(graph)))


def graph_of(function, *feeds):
    b = ir.Builder()
    inputs = [b.input(f"x{i}", ir.TensorType.of(feed)) for i, feed in enumerate(feeds)]
    results = function(b, *inputs)
    results = results if isinstance(results, tuple) else (results,)
    return b.finish({f"y{i}": value for i, value in enumerate(results)})


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def raised(function, *feeds, target=None, tolerance=1e-5):
    """The recognized graph, which has given the values of the spelled one."""
    graph = graph_of(function, *feeds)
    result, named = ir.recognize(graph, target), dict(zip(graph.inputs, feeds, strict=True))
    assert_close(run_typed(result, named), run_typed(graph, named), rtol=tolerance, atol=tolerance)
    return result


def counts(graph):
    return Counter(node.op.name for node in graph.walk() if node.inputs)
