import numpy as np
import onnxruntime
import pytest

import ir
from tests.support import check_model, node_model
from tests.support.contrib import DOMAIN, run_contrib
from tests.support.samples import normal, symbolic

OPTIONS = {"num_heads": 4, "kv_num_heads": 2, "sparse_block_size": 16, "outputs": 3}
ROWS = np.int32([[0, 1, 2, 4, 6], [0, 1, 3, 5, 8]])
COLUMNS = np.int32([[0, 1, 0, 2, 2, 3, -1, -1], [0, 0, 1, 1, 2, 0, 1, 3]])
ANGLES = np.float32(np.outer(np.arange(64), 0.5 ** np.arange(8)))


def inputs(lengths, count, columns=COLUMNS):
    batch = len(lengths)
    new = [symbolic(x, "n", "s") for x in (normal(batch, count, 64), *normal(2, batch, count, 32))]
    past = [symbolic(x, "n", None, "room") for x in normal(2, batch, 2, 64, 16)]
    totals = np.int32([max(lengths)]), symbolic(np.int32(lengths), "n")
    return [*new, *past, ROWS, columns, *totals, np.cos(ANGLES), np.sin(ANGLES)]


def in_place(model, feeds):
    """onnxruntime's outputs. Its kernel demands that each present is the past's own memory."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    binding = session.io_binding()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", values["x3"])
    binding.bind_ortvalue_output("y2", values["x4"])
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.mark.parametrize("step", [([55, 55], 55), ([33, 33], 1), ([40], 12)])
@pytest.mark.parametrize("options", [{"scale": 0.1}, {"do_rotary": 1, "rotary_interleaved": 1}])
def test_steps(step, options):
    model, feeds = node_model(
        "SparseAttention", 1, inputs(*step), domain=DOMAIN, **OPTIONS, **options
    )
    check_model(model, feeds, in_place(model, feeds), atol=1e-5)


def test_samples_of_different_lengths_match_their_own_runs():
    """onnxruntime's kernel reads the wrong scores for all but the longest sample of a batch."""
    model, feeds = node_model(
        "SparseAttention", 1, inputs([60, 33], 1), domain=DOMAIN, do_rotary=1, **OPTIONS
    )
    runs = []
    for i in range(2):
        own = {name: feeds[name][i : i + 1] for name in ("x0", "x1", "x2", "x3", "x4", "x8")}
        runs.append(in_place(model, feeds | own | {"x7": own["x8"]}))
    check_model(model, feeds, [np.concatenate(x) for x in zip(*runs, strict=True)], atol=1e-5)


def test_packed_inputs():
    given = inputs([40, 40], 40)
    given[:3] = np.concatenate([x.array for x in given[:3]], 2), None, None
    model, feeds = node_model("SparseAttention", 1, given, domain=DOMAIN, do_rotary=1, **OPTIONS)
    check_model(model, feeds, in_place(model, feeds), atol=1e-5)


def test_a_column_past_the_last_block():
    with pytest.raises(ir.EvaluationError, match="block_col_indices"):
        run_contrib("SparseAttention", inputs([3], 3, COLUMNS + 1), **OPTIONS)
