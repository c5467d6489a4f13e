import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import frontend
import ir
from opsets import Translators
from tests.support import from_text

X = np.float32([1, 2])


def acme(node, version=1):
    return from_text(f"g (float[2] x) => (y) {{ y = {node} }}", acme=version)


def result(model, translators):
    return ir.run(frontend.convert(model, translators=translators), {"x": X})["y"].tolist()


@pytest.fixture
def own():
    own = Translators()
    own.translates("Scale", 1, domain="acme")(lambda b, node: b.mul(node.input(0), 2))
    own.translates("Scale", 3, domain="acme")(lambda b, n: b.mul(n.input(0), n.number("by")))
    return own


def test_a_registration_can_be_scoped_to_one_conversion(own):
    assert result(acme("acme.Scale(x)"), own) == [2, 4]
    with pytest.raises(frontend.UnsupportedError, match="Scale at opset 1 of acme"):
        frontend.convert(acme("acme.Scale(x)"))


def test_the_latest_version_that_the_opset_reaches_is_used(own):
    assert result(acme("acme.Scale(x)", 2), own) == [2, 4]
    assert result(acme("acme.Scale<by = 5.0>(x)", 4), own) == [5, 10]


def test_what_a_translator_does_not_read_is_refused(own):
    with pytest.raises(frontend.UnsupportedError, match="attribute 'by' is not supported"):
        result(acme("acme.Scale<by = 5.0>(x)"), own)
    with pytest.raises(frontend.UnsupportedError, match="input 1 is not supported"):
        result(acme("acme.Scale(x, x)"), own)


def test_a_standard_operator_never_falls_back_to_a_neighbouring_version(own):
    own.translates("Mul", 13)(lambda b, node: b.sub(*node.inputs))
    text = "g (float[2] x) => (y) { y = Mul(x, x) }"
    assert result(from_text(text, 13), own) == [0, 0]
    assert result(from_text(text, 14), own) == [1, 4]


def test_the_tests_catch_a_translator_that_skips_part_of_its_schema(own):
    own.translates("ReduceSum", 13)(lambda b, node: node.input(0))
    with pytest.raises(AssertionError, match=r"never reads.*keepdims"):
        result(acme("ReduceSum(x)"), own)


def test_an_entry_point(tmp_path):
    (tmp_path / "acme_ops.py").write_text(
        "from opsets import translates\n"
        "translates('Scale', 1, domain='acme')(lambda b, node: b.mul(node.input(0), 7))\n"
    )
    info = tmp_path / "acme-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[onnx_frontend.translators]\nacme = acme_ops\n")
    (tmp_path / "m.onnx").write_bytes(acme("acme.Scale(x)").SerializeToString())
    shown = subprocess.check_output(
        [sys.executable, "-c", "import frontend; print(frontend.convert('m.onnx'))"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(Path(frontend.__file__).parents[1])},
        text=True,
    )
    assert "mul(x, 7.0)" in shown


@pytest.mark.parametrize("versions", [(), ("acme",), ([1, 2],)])
def test_a_registration_needs_versions(own, versions):
    with pytest.raises(TypeError, match="takes a name and versions"):
        own.translates("Other", *versions, domain="acme")


def test_a_version_that_would_never_be_used_is_refused(own):
    with pytest.raises(ValueError, match="did not change at opset 16; register version 14"):
        own.translates("Mul", 16)


def test_a_translator_that_forgets_to_return(own):
    own.translates("Other", 1, domain="acme")(lambda b, node: None)
    with pytest.raises(TypeError, match="translator of Other gives a NoneType"):
        result(acme("acme.Other(x)"), own)
