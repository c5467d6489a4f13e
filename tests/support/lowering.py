"""Running an op through ``legalize``, with its own kernel as the oracle."""

from functools import partial

import ml_dtypes
import numpy as np

import frontend
import ir
from ir.core import dtypes
from ir.ops.structural import STRUCTURAL

CORE = ir.Target(ir.ops.CORE)
CoreBackend = frontend.as_backend(lambda graph, _: partial(ir.run, ir.legalize(graph, CORE)))


def names(graph):
    return {node.op.name for node in graph.walk() if not isinstance(node.op, STRUCTURAL)}


def graph_of(build, arrays, is_open=False):
    """``build(b, *inputs)``. If ``is_open``, equal sizes but for 1 share a symbol."""
    b = ir.Builder()
    inputs = []
    for index, array in enumerate(arrays):
        shape = [ir.core.dims.symbol(f"n{n}") if is_open and n != 1 else n for n in array.shape]
        inputs.append(b.input(f"x{index}", ir.TensorType(array.dtype, shape)))
    return b.finish({"y": build(b, *inputs)})


def outcome(graph, arrays):
    with np.errstate(all="ignore"):
        return ir.run(graph, {f"x{index}": array for index, array in enumerate(arrays)})["y"]


def check_lowered(build, *arrays, target=CORE, is_open=False, ulps=0, atol=0, zero_signs=True):
    """Returns the lowered graph."""
    graph = graph_of(build, arrays, is_open)
    low = ir.legalize(graph, target)
    ir.verify(low)
    used = [{value.dtype for node in g.walk() for value in node.outputs} for g in (graph, low)]
    assert dtypes.FLOAT64 not in used[1] - used[0]
    found, expected = outcome(low, arrays), outcome(graph, arrays)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype not in dtypes.FLOATS:
        np.testing.assert_array_equal(found, expected)
        return low
    info = ml_dtypes.finfo(expected.dtype)
    found, expected = found.astype(float), expected.astype(float)
    least = atol + ulps * float(info.smallest_subnormal)
    np.testing.assert_allclose(found, expected, rtol=ulps * float(info.eps), atol=least)
    if zero_signs:
        np.testing.assert_array_equal(*(np.signbit(y[expected == 0]) for y in (found, expected)))
    return low


def edge_values(dtype):
    """The extremes and the special cases of a dtype."""
    dtype = np.dtype(dtype)
    if dtype == dtypes.BOOL:
        return np.array([False, True])
    least, greatest = dtypes.finite_range(dtype)
    if dtype in dtypes.INTEGERS:
        near = [least, least + 1, greatest // 2 + 1, greatest - 1, greatest, *range(-3, 10)]
        near += [15, 16, 31, 32, 33, 63, 64, 65]
        return np.array([n for n in near if least <= n <= greatest], dtype)
    info = ml_dtypes.finfo(dtype)
    tiny = [float(n) for n in (info.smallest_subnormal, info.smallest_normal, info.eps)]
    whole = 1 / float(info.eps)
    sizes = [0, *tiny, 0.5 - tiny[2] / 4, 0.5, 1, 1.5, 2, 2.5, 3, 6, 30, whole - 0.5, whole + 1]
    sizes += [greatest, np.inf, np.nan]
    with np.errstate(all="ignore"):
        return np.array([*sizes, *(-float(size) for size in sizes)]).astype(dtype)


def random_values(dtype, shape, seed=0):
    """Floats over many magnitudes, and integers over their whole range."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype) not in dtypes.FLOATS:
        return rng.integers(-(2**63), 2**63, shape).astype(dtype)
    return (rng.normal(size=shape) * 10 ** rng.uniform(-3, 1.5, shape)).astype(dtype)
