"""ONNX's backend suite, on the interpreter: as converted, and again in primitives alone."""

from functools import partial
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

Decomposed = frontend.as_backend(lambda graph, device: partial(ir.run, ir.decompose(graph)))

test_interpreter = as_pytest(frontend.backend, SKIP_LIST)
test_decomposed = as_pytest(
    Decomposed, evolve(SKIP_LIST, groups=(*SKIP_LIST.groups, FFT_NOISE)), kinds=["node", "simple"]
)
