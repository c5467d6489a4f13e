"""The benchmark's own code, on models too small to time."""

from importlib.util import find_spec

import onnx
import pytest

import frontend
from benchmarks import comparison, decoder, scaling
from benchmarks.decoder_model import Dimensions, write_decoder
from benchmarks.tables import Pair
from benchmarks.workers import in_new_process
from tests.support import from_text


@pytest.mark.parametrize("measure", [scaling.chain, scaling.loop, scaling.concat])
def test_a_synthetic_model_gives_the_values_that_it_expects(measure):
    assert measure(8) > 0


def test_a_ratio_is_the_median_over_rounds():
    assert Pair.of([(2, 1), (9, 3), (4, 4)]) == Pair(4, 3, 2)


def test_both_sides_run_and_are_compared(tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "_IDLE_SECONDS", 0)
    model = from_text("g (float[1, 128, 64] features) => (y) { y = Erf(features) }", opset=21)
    onnx.save(model, tmp_path / "model.onnx")
    result = comparison.compare("lstm_static", tmp_path / "model.onnx", rounds=1)
    assert 0 < result.distance < 1e-6


def test_a_baseline_is_imported_in_place_of_this_checkout(tmp_path):
    (tmp_path / "ir.py").touch()
    assert in_new_process(find_spec, "ir", checkout=tmp_path).origin == str(tmp_path / "ir.py")


def test_the_decoder_has_open_sizes_and_takes_every_step(tmp_path):
    model = write_decoder(tmp_path, Dimensions(layers=2, heads=2, head=8, hidden=32, words=50))
    outputs = frontend.convert(model).outputs
    assert str(outputs["logits"].type) == "float16[batch, length, 50]"
    assert str(outputs["present.1.key"].type) == "float16[batch, 2, length + past, 8]"
    for step in (decoder.check, decoder.legalize, decoder.save, decoder.export):
        assert decoder.measure(step, model)[0] > 0
