"""Weights inside a model's file: read once into one buffer, or mapped."""

import pickle
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import frontend
import ir
from frontend import loading
from ir.core.mapped import is_mapped
from tests.support import from_text

SIZE = 50_000
PARTS = [np.arange(SIZE, dtype=np.float32) * 2**power for power in range(4)]
TEXT = """
<ir_version: 10, opset_import: ["" : 21, "local" : 1]>
g (float[N] x, bool c) => (y) {
    k = Constant<value = float {0}>()
    a = Add(x, w)
    b = Add(a, k)
    d = If(c) <
        then_branch = t () => (r) { r = Add(b, inner) }, else_branch = e () => (r) { r = Neg(b) }
    >
    y = local.F(d)
}
<domain: "local", opset_import: ["" : 21]>
F (p) => (q) { k = Constant<value = float {0}>() q = Add(p, k) }
"""


@pytest.fixture
def model():
    """It has weights in an initializer, a Constant node, a subgraph and a function."""
    model = onnx.parser.parse_model(TEXT)
    graph, tensor = model.graph, numpy_helper.from_array
    graph.initializer.append(tensor(PARTS[0], "w"))
    graph.node[0].attribute[0].t.CopyFrom(tensor(PARTS[1]))
    graph.node[3].attribute[0].g.initializer.append(tensor(PARTS[2], "inner"))
    model.functions[0].node[0].attribute[0].t.CopyFrom(tensor(PARTS[3]))
    return model


def saved(model, folder):
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def weights_of(graph):
    arrays = (value.constant for node in graph.walk() for value in node.outputs)
    return [array for array in arrays if array is not None and array.size == SIZE]


def check_sum(graph):
    (y,) = ir.run(graph, {"x": np.zeros(SIZE, np.float32), "c": np.array(True)}).values()
    np.testing.assert_array_equal(y, np.arange(SIZE) * 15)


@pytest.mark.parametrize("shift", range(4))
def test_weights_are_aligned_views_of_one_buffer_and_outlive_the_file(model, tmp_path, shift):
    model.producer_name = "x" * shift
    path = saved(model, tmp_path)
    graph = frontend.convert(path)
    path.write_bytes(b"")
    weights = weights_of(graph)
    assert len(weights) == 4
    assert len({id(array.base) for array in weights}) == 1
    assert all(array.ctypes.data % 64 == 0 and not array.flags.writeable for array in weights)
    check_sum(graph)
    check_sum(pickle.loads(pickle.dumps(graph)))


def test_bytes_may_change_after_conversion(model):
    data = bytearray(model.SerializeToString())
    graph = frontend.convert(data)
    data.clear()
    check_sum(graph)


def test_mapped_weights_are_not_copied_even_by_pickle(model, tmp_path):
    path = saved(model, tmp_path)
    frontend.convert(path)
    tracemalloc.start()
    graph = frontend.convert(path, map_weights=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < PARTS[0].nbytes
    assert all(map(is_mapped, weights_of(graph)))
    assert len(pickle.dumps(graph)) < PARTS[0].nbytes
    check_sum(pickle.loads(pickle.dumps(graph)))


def test_a_repeated_definition_is_compared_by_its_weights(model, tmp_path):
    model.graph.initializer.append(model.graph.initializer[0])
    model.functions.append(model.functions[0])
    check_sum(frontend.convert(saved(model, tmp_path)))
    model.graph.initializer[1].raw_data = PARTS[1].tobytes()
    with pytest.raises(frontend.InvalidModelError, match="initializer 'w' is defined twice"):
        frontend.convert(saved(model, tmp_path))
    model.functions[1].node[0].attribute[0].t.raw_data = PARTS[1].tobytes()
    with pytest.raises(frontend.InvalidModelError, match="function 'F' is defined twice"):
        frontend.convert(saved(model, tmp_path))


def test_a_weight_of_the_wrong_length_is_refused_with_its_true_length():
    model = from_text("g (float[N] x) => (y) { y = Add(x, w) }", opset=21)
    model.graph.initializer.add(name="w", data_type=1, dims=[1000], raw_data=bytes(3000))
    with pytest.raises(
        frontend.InvalidModelError, match="need 4000 bytes of data, but it has 3000"
    ):
        frontend.convert(model.SerializeToString())


@pytest.mark.parametrize(("command", "flags"), [("show", ["-o"]), ("convert", [])])
def test_a_command_parses_its_model_once(command, flags, tmp_path, monkeypatch):
    from frontend.cli import main

    path = saved(from_text("g (float[2] x) => (y) { y = Neg(x) }", opset=21), tmp_path)
    (out := tmp_path / "out.onnx").touch()
    size, cut, parsed = path.stat().st_size, loading.cut_weights, []
    monkeypatch.setattr(loading, "cut_weights", lambda data: parsed.append(len(data)) or cut(data))
    with pytest.raises(SystemExit, match="0"):
        main([command, str(path), *flags, str(out)])
    assert parsed.count(size) == 1
