"""Seeded arrays to test with."""

import numpy as np

from tests.support.models import Fed


def normal(*shape, seed=0, dtype=np.float32):
    """Arrays of different shapes differ, even with one seed."""
    return np.asarray(np.random.default_rng([seed, *shape]).normal(size=shape), dtype)


def symbolic(array, *names):
    """Declare the leading sizes by name. None keeps a size as it is."""
    shape = [name or size for name, size in zip(names, array.shape, strict=False)]
    return Fed(array, (*shape, *array.shape[len(names) :]))
