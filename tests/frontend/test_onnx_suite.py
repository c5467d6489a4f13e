"""ONNX's backend suite, on the interpreter: as converted, and again in primitives alone."""

from pathlib import Path

from attrs import evolve

import frontend
import ir
from frontend.conformance import Group, Mode, SkipList, as_pytest

SKIP_LIST = SkipList.read(Path(__file__).parents[1] / "skip_list.toml")
FFT_NOISE = Group(
    Mode.XFAIL,
    "The stored outputs hold a single-precision FFT's noise, which a matrix product lacks.",
    ("test_dft_inverse", "test_dft_inverse_opset19"),
)


class Decomposed(frontend.backend):
    @classmethod
    def prepare(cls, model, device="CPU", **options):
        prepared = super().prepare(model, device, **options)
        prepared.graph = ir.decompose(prepared.graph)
        return prepared


test_interpreter = as_pytest(frontend.backend, SKIP_LIST)
test_decomposed = as_pytest(
    Decomposed, evolve(SKIP_LIST, groups=(*SKIP_LIST.groups, FFT_NOISE)), kinds=["node", "simple"]
)
