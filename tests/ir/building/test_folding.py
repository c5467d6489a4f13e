"""No pass widens a stored tensor, and sizes fold all the same."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import frontend
import ir
from tests.support import assert_close, from_text, onnxruntime_outputs

_random = np.random.default_rng(0)


def model_of(body, rows, columns, **weights):
    text = f"g (float[1, {rows}] x) => (float[1, {columns}] y) {{ {body} }}"
    model = from_text(text, 21, **{"com.microsoft": 1})
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def codes(*shape, dtype=np.int8):
    return _random.integers(0, 256, shape).astype(dtype)


def per_tensor(k, n):
    body = "v = DequantizeLinear(w, s, z) y = MatMul(x, v)"
    return model_of(body, k, n, w=codes(k, n), s=np.array(0.01, np.float32), z=codes())


def per_channel(k, n):
    body = "v = DequantizeLinear<axis = 0>(w, s, z) t = Transpose(v) y = MatMul(x, t)"
    return model_of(body, k, n, w=codes(n, k), s=np.linspace(0.01, 0.02, n, dtype="f"), z=codes(n))


def halves(k, n):
    body = "t = Transpose(w) v = Cast<to = 1>(t) y = MatMul(x, v)"
    return model_of(body, k, n, w=_random.normal(size=(n, k)).astype(np.float16))


def packed(k, n):
    body = f"y = com.microsoft.MatMulNBits<K = {k}, N = {n}, block_size = 32>(x, w, s, z)"
    scales = np.linspace(0.01, 0.02, n * k // 32, dtype="f")
    weights, zeros = codes(n, k // 32, 16, dtype=np.uint8), codes(n, 1, dtype=np.uint8)
    return model_of(body, k, n, w=weights, s=scales, z=zeros)


def weights_of(arrays):
    """The elements of each dtype, apart from scalars and sizes."""
    totals = {}
    for array in arrays:
        if array.size > 1 and array.dtype != np.int64:
            totals[array.dtype] = totals.get(array.dtype, 0) + array.size
    return totals


def constants(graph):
    return [node.op.array for node in graph.walk() if isinstance(node.op, ir.ops.Constant)]


def initializers(model):
    return map(numpy_helper.to_array, model.graph.initializer)


@pytest.mark.parametrize("shape", [(32, 2), (64, 48)])
@pytest.mark.parametrize("make", [per_tensor, per_channel, halves, packed])
def test_weights_keep_their_storage_through_every_pass(make, shape, tmp_path):
    model, feeds = make(*shape), {"x": _random.normal(size=(1, shape[0])).astype(np.float32)}
    stored, expected = weights_of(initializers(model)), onnxruntime_outputs(model, feeds)
    graph = frontend.convert(model)
    for found in (graph, ir.decompose(graph), ir.set_dim(graph, 0, "N")):
        assert weights_of(constants(found)) == stored
        assert weights_of(initializers(frontend.to_onnx(found))) == stored
        assert_close(list(ir.run(found, feeds).values()), expected, rtol=1e-4, atol=1e-4)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert str(frontend.convert(tmp_path / "m.onnx")) == str(graph)


@pytest.mark.parametrize("narrow", [TensorProto.FLOAT16, TensorProto.UINT8, TensorProto.INT32])
def test_sizes_fold_from_any_dtype_and_through_wider_ones(narrow):
    graph = frontend.convert(
        from_text(f"""g (float[24] x) => (float[?, ?] y) <int64[2] halves = {{2, 3}}> {{
            stored = Cast<to = {narrow}>(halves)
            wide = Cast<to = 11>(stored)
            doubled = Add(wide, wide)
            target = Cast<to = 7>(doubled)
            y = Reshape(x, target)
        }}""")
    )
    assert graph.outputs["y"].shape == (4, 6)
    assert [node.op.name for node in graph.nodes] == ["input", "constant", "reshape"]


def test_a_scalar_folds_and_so_does_what_ends_as_narrow_as_it_began():
    b = ir.Builder()
    assert b.cast(b.constant(3, np.int8), np.dtype(np.float32)).constant == 3
    wide = b.widen(b.constant([1, 2], np.float16))
    assert wide.constant is None
    assert b.cast(b.mul(wide, 3), np.dtype(np.float16)).constant.tolist() == [3, 6]


@pytest.mark.parametrize("columns", [2, 600])
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float64])
def test_weights_in_a_dtype_that_the_default_target_lacks_are_converted_unless_kept(dtype, columns):
    w = _random.normal(size=(columns, 2)).astype(dtype)
    model = model_of("t = Transpose(w) v = Cast<to = 1>(t) y = MatMul(x, v)", 2, columns, w=w)
    (found,) = constants(frontend.convert(model))
    np.testing.assert_array_equal(found, w.T.astype(np.float32), strict=True)
    (kept,) = constants(frontend.convert(model, unsupported_dtypes="keep"))
    assert kept.itemsize <= w.itemsize


def test_gguf_blocks_are_decoded_from_the_bytes_as_they_are_stored():
    b, blocks = ir.Builder(), codes(100, 18, dtype=np.uint8)
    graph = b.finish({"y": b.emit(ir.ops.DequantizePacked("gguf:q4_0"), b.constant(blocks))})
    (stored,) = (array for array in constants(ir.decompose(graph)) if array.size > 16)
    np.testing.assert_array_equal(stored, blocks, strict=True)
