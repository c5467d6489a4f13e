"""Noticing that BLAS uses narrower vectors than the CPU has."""

from __future__ import annotations

from collections.abc import Collection
from os import environ

import numpy as np
from threadpoolctl import threadpool_info

_VARIABLE = "OPENBLAS_CORETYPE"

_BEFORE_AVX2 = {"katmai", "prescott", "core2", "nehalem", "barcelona", "sandybridge"}
_LEVELS = (  # NumPy's names for it, OpenBLAS's first kernels to use it, and those that do not
    ("AVX-512", {"X86_V4", "AVX512_SKX"}, "SkylakeX", {*_BEFORE_AVX2, "haswell", "zen"}),
    ("AVX2", {"X86_V3", "AVX2"}, "Haswell", _BEFORE_AVX2),
)


def blas_advice() -> str | None:
    """What this process's BLAS leaves unused and how to mend it, or None."""
    simd = np.show_config("dicts")["SIMD Extensions"]
    features = [*simd.get("baseline", ()), *simd.get("found", ())]
    pools = (pool for pool in threadpool_info() if pool["internal_api"] == "openblas")
    return next(filter(None, (advice(str(p["architecture"]), features) for p in pools)), None)


def advice(kernels: str, features: Collection[str]) -> str | None:
    for name, spellings, better, slower in _LEVELS:
        if kernels.lower() in slower and not spellings.isdisjoint(features):
            cause = f", as {_VARIABLE} asks" if environ.get(_VARIABLE) else ""
            return (
                f"OpenBLAS runs its {kernels} kernels{cause}, but this CPU has {name}; "
                f"matrix products are likely to be faster with {_VARIABLE}={better}"
            )
    return None
