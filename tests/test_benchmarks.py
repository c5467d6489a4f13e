"""The benchmark's own code, on models too small to time."""

import onnx
import pytest

from benchmarks import comparison, scaling
from tests.support import from_text


@pytest.mark.parametrize("measure", [scaling.chain, scaling.loop, scaling.concat])
def test_a_synthetic_model_gives_the_values_that_it_expects(measure):
    assert measure(8) > 0


def test_a_ratio_is_the_median_over_rounds():
    assert comparison.Pair.of([(2, 1), (9, 3), (4, 4)]) == comparison.Pair(4, 3, 2)


def test_both_sides_run_and_are_compared(tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "_IDLE_SECONDS", 0)
    model = from_text("g (float[1, 128, 64] features) => (y) { y = Erf(features) }", opset=21)
    onnx.save(model, tmp_path / "model.onnx")
    result = comparison.compare("lstm_static", tmp_path / "model.onnx", rounds=1)
    assert 0 < result.distance < 1e-6
