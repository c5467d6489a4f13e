"""Holding an optimized plan to the plain one."""

import numpy as np
from hypothesis import strategies as st

import ir
from ir.core import dims
from ir.runtime.interpreter import profile

SPECIALS = [np.nan, np.inf, -np.inf, 0.0, -0.0]

floats = st.sampled_from([np.float32, np.float64])
generators = st.integers(0, 2**32).map(np.random.default_rng)


def sample(rng, shape, dtype=np.float32, specials=SPECIALS):
    """Normal numbers in any memory layout. Half of the samples hold a few special values."""
    array = np.asarray(rng.standard_normal(shape), dtype)
    if array.size and specials and rng.random() < 0.5:
        array.flat[rng.integers(array.size, size=3)] = rng.choice(specials, 3)
    if array.ndim and rng.random() < 0.5:
        order = rng.permutation(array.ndim)
        array = array.transpose(order).copy().transpose(np.argsort(order))
    return array[::-1] if array.ndim and rng.random() < 0.1 else array


class Case:
    """A builder that remembers a feed for each input."""

    def __init__(self):
        self.b, self.feeds = ir.Builder(), {}

    def fed(self, array):
        """An input whose first size is symbolic, unless it is 1."""
        name, shape = f"x{len(self.feeds)}", list(array.shape)
        self.feeds[name] = array
        shape[:1] = [size if size == 1 else dims.symbol(f"n{size}") for size in shape[:1]]
        return self.b.input(name, ir.TensorType(array.dtype, shape))

    def check(self, *outputs, tolerance=0, signed_zeros=True):
        """Compare two optimized runs with a plain one. Returns the ops of the plan."""
        graph = self.b.finish({f"y{i}": value for i, value in enumerate(outputs)})
        expected = ir.run(graph, self.feeds, optimize=False)
        runs = [ir.run(graph, self.feeds) for _ in range(2)]
        for name, plain in expected.items():
            for found in (run[name] for run in runs):
                assert (found.dtype, found.shape) == (plain.dtype, plain.shape)
                np.testing.assert_allclose(found, plain, tolerance, tolerance)
                if signed_zeros and not tolerance:
                    assert (np.signbit(found) == np.signbit(plain))[plain == 0].all()
                found[...] = 7  # must reach neither the other run nor the plan
        return [timing.op for timing in profile(graph, self.feeds)]
