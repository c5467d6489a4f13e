"""A real model from the Hugging Face Hub. Run with ``pytest -m download``."""

import numpy as np
import pytest

import frontend
import ir
from tests.support import onnxruntime_outputs, run_typed

pytestmark = pytest.mark.download


@pytest.fixture(scope="module")
def path():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture(scope="module")
def graph(path):
    return frontend.convert(path)


def tokens(*shape):
    ids = np.random.default_rng(0).integers(1000, 20000, shape)
    mask = np.ones_like(ids)
    mask[-1, -3:] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


@pytest.mark.parametrize("shape", [(1, 8), (3, 40)])
def test_against_onnxruntime(path, graph, shape):
    feeds = tokens(*shape)
    (expected,) = onnxruntime_outputs(path, feeds)
    for outputs in (run_typed(graph, feeds), ir.run(graph, feeds)):
        assert (
            np.abs(outputs["last_hidden_state"] - expected).max() <= 1e-4 * np.abs(expected).max()
        )


def test_every_shape_is_a_formula_of_the_inputs(graph):
    sizes = {size for node in graph.nodes for value in node.outputs for size in value.type.shape}
    symbols = {name for size in sizes if isinstance(size, ir.Dim) for name in size.symbols}
    assert symbols == {"batch_size", "sequence_length"}
    assert not {"shape", "concat"} & {node.op.name for node in graph.nodes}


def test_the_position_table_limits_the_length(graph):
    with pytest.raises(ir.InputError, match="sequence_length <= 512"):
        ir.run(graph, tokens(1, 513))
