"""Holding ``set_dim`` to its contract."""

import numpy as np

import ir
from tests.support.checking import assert_close, run_typed


def graph_of(function, **inputs):
    """The graph of ``function(builder, *values)``. An input is a shape of floats, or a type."""
    b = ir.Builder()
    types = {
        name: ir.TensorType(np.dtype(np.float32), x) if isinstance(x, tuple) else x
        for name, x in inputs.items()
    }
    results = function(b, *(b.input(name, type) for name, type in types.items()))
    results = [results] if isinstance(results, ir.Value) else results
    return b.finish({f"y{i}": value for i, value in enumerate(results)})


def check_contract(graph, samples, axes, *, sizes=None, tolerance=1e-4):
    """Re-batch, and compare with the old graph on each sample. Returns the first new graph.

    ``axes`` gives each batched input its axis. The other feeds are the first sample's.
    """
    shared = {name: x for name, x in samples[0].items() if name not in axes}
    runs = [ir.run(graph, sample | shared) for sample in samples]
    graphs = [ir.set_dim(graph, size=size, inputs=axes) for size in sizes or ("N", len(samples))]
    for new, size in zip(graphs, sizes or ("N", len(samples)), strict=True):
        for count in (len(samples), 1, 0) if size == "N" else (size,):
            feeds = {
                name: _joined([sample[name] for sample in samples], axis, count)
                for name, axis in axes.items()
            }
            for name, found in run_typed(new, feeds | shared).items():
                old = graph.outputs[name].shape
                expected = _expected([run[name] for run in runs], old, found.shape, count)
                assert_close(found, expected, rtol=tolerance, atol=tolerance)
    return graphs[0]


def _expected(results, static_shape, found_shape, count):
    units = [axis for axis, size in enumerate(static_shape) if size == 1]
    if not units:
        return _joined([x[None] for x in results], 0, count)
    return _joined(results, next((i for i in units if found_shape[i] == count), units[0]), count)


def _joined(arrays, axis, count):
    return np.concatenate(arrays, axis).take(np.arange(count), axis)


def op_names(graph):
    """Those that do work, subgraphs included."""
    return [n.op.name for n in graph.walk() if n.op.name not in ("input", "constant", "sizes")]
