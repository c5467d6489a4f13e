import pytest

from ir.runtime.fast import blas


@pytest.mark.parametrize(
    ("kernels", "features", "better"),
    [
        ("Haswell", ["X86_V3", "X86_V4"], "SkylakeX"),
        ("Zen", ["AVX2", "AVX512_SKX"], "SkylakeX"),
        ("Nehalem", ["X86_V3"], "Haswell"),
        ("Haswell", ["X86_V3"], None),
        ("Cooperlake", ["X86_V3", "X86_V4"], None),
        ("neoversen1", ["ASIMD"], None),
    ],
)
def test_better_kernels_are_named(kernels, features, better):
    advice = blas.advice(kernels, features)
    assert (advice and advice.rpartition("OPENBLAS_CORETYPE=")[2]) == better


@pytest.mark.parametrize("environment", [{}, {"OPENBLAS_CORETYPE": "Haswell"}])
def test_the_variable_is_blamed_if_it_is_set(environment, monkeypatch):
    monkeypatch.setattr(blas, "environ", environment)
    assert ("asks" in blas.advice("Haswell", ["X86_V4"])) == bool(environment)
