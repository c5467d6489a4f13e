import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto
from scipy.signal import windows

import frontend
import ir
from tests.support import (
    assert_close,
    check,
    check_model,
    every_version,
    from_text,
    node_model,
    onnxruntime_outputs,
    run,
)
from tests.support.samples import normal, symbolic

f32 = np.float32


def transformed(x, axis, n, inverse=False, onesided=False):
    """The sums that the spec writes out."""
    z = np.moveaxis(x.astype(float) @ [1, 1j][: x.shape[-1]], axis, -1)
    z = np.concatenate([z, np.zeros((*z.shape[:-1], n))], -1)[..., :n]
    if inverse and onesided:
        for k in range(n // 2 + 1, n):
            z[..., k] = z[..., n - k].conj()
    table = np.exp(2j * np.pi * np.outer(range(n), range(n)) / n)
    y = z @ (table / n if inverse else table.conj()[:, : n // 2 + 1 if onesided else n])
    y = np.moveaxis(y, -1, axis)
    return np.stack([y.real] if inverse and onesided else [y.real, y.imag], -1).astype(x.dtype)


@every_version("DFT")
@settings(max_examples=20)
@given(st.integers(0, 1), st.integers(0, 1), st.none() | st.integers(1, 9), st.data())
def test_dft(version, inverse, onesided, length, data):
    shape = data.draw(st.lists(st.sampled_from([2, 3, 4, 5, 1, 0]), min_size=1, max_size=3))
    axis = data.draw(st.integers(0, len(shape) - 1))
    shape[axis] = shape[axis] if length else max(shape[axis], 2)
    x = normal(*shape, 1 + inverse if onesided else data.draw(st.integers(1, 2)))
    n = length or (2 * shape[axis] - 2 if inverse and onesided else shape[axis])
    expected = transformed(x, axis, n, inverse, onesided)
    axis -= data.draw(st.sampled_from([0, x.ndim]))
    inputs = [data.draw(st.sampled_from([x, symbolic(x, *"abcd")])), length and np.int32(length)]
    attributes = {"inverse": inverse, "onesided": onesided}
    if version == 17:
        attributes["axis"] = axis
    else:
        inputs.append(np.int64(axis))
    constant = data.draw(st.sampled_from([(), (1, 2)]))
    check("DFT", version, inputs, expected, atol=1e-5, constant=constant, **attributes)


@every_version("DFT")
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_dft_default_axis(version, dtype):
    x = normal(1, 3, 4, 2, dtype=dtype)
    check("DFT", version, [x], transformed(x, *((1, 3) if version == 17 else (2, 4))))


@pytest.mark.parametrize(
    ("shape", "operands", "attributes", "message"),
    [
        ((4, 3), [], {}, "size 1 .real. or 2"),
        ((4, 2), [], {"onesided": 1}, "needs real input"),
        ((4, 1), [], {"onesided": 1, "inverse": 1}, "needs complex input"),
        ((4, 1), [np.int64(0)], {}, "must be positive"),
        ((4, 1), [None, np.int64(-1)], {}, "cannot be the last"),
        ((4, 1), [None, np.int64(-3)], {}, "range"),
    ],
)
def test_dft_refuses(shape, operands, attributes, message):
    inputs = [normal(*shape), *operands]
    with pytest.raises(frontend.InvalidModelError, match=message):
        run("DFT", 20, inputs, constant=[1, 2], **attributes)
    with pytest.raises((ir.InputError, ir.EvaluationError), match=message):
        run("DFT", 20, [symbolic(inputs[0], "N", "P"), *operands], **attributes)


@every_version("STFT")
@settings(max_examples=20)
@given(
    st.integers(1, 4),
    st.integers(1, 9),
    st.sampled_from([(1, 1), (1, 0), (2, 0), (2, 1)]),
    st.data(),
)
def test_stft(version, step, length, kind, data):
    (parts, onesided), windowed, told = kind, data.draw(st.booleans()), data.draw(st.booleans())
    x, length = normal(2, 9, parts), length if windowed or told else 9
    window = normal(length) if windowed else np.ones(length, f32)
    frames = [x[:, at : at + length] * window[:, None] for at in range(0, 10 - length, step)]
    expected = transformed(np.stack(frames, 1), 2, length, onesided=onesided)
    rest = [np.int64(step), window if windowed else None, np.int64(length) if told else None]
    options = {"onesided": onesided, "constant": data.draw(st.sampled_from([(), (1, 2, 3)]))}
    check("STFT", version, [symbolic(x, "N", "T"), *rest], expected, atol=1e-5, **options)
    if parts == 1 and (windowed or told):
        model, feeds = node_model("STFT", version, [x, *rest], **options)
        assert_close(onnxruntime_outputs(model, feeds), [expected], atol=1e-4)


def test_stft_of_a_signal_without_its_last_axis():
    spectra = f32([[[[3, 0], [-1, 0]], [[8, 0], [-2, 0]]]])
    check("STFT", 17, [f32([[1, 2, 3, 5]]), np.int64(2), None, np.int64(2)], spectra)


@pytest.mark.parametrize(
    ("step", "length", "message"), [(0, 2, "frame_step"), (1, 9, "must fit"), (1, 3, "window")]
)
def test_stft_refuses(step, length, message):
    with pytest.raises(ir.EvaluationError, match=message):
        run("STFT", 17, [normal(1, 4, 1), np.int64(step), normal(2), np.int64(length)])


@pytest.mark.parametrize(
    ("operator", "version", "attributes", "coefficients"),
    [
        ("HannWindow", 17, {}, [0.5, 0.5]),
        ("HammingWindow", 17, {}, [25 / 46, 21 / 46]),
        ("HammingWindow", 29, {}, f32([0.54, 0.46])),
        ("HammingWindow", 29, {"alpha": 0.75, "beta": 0.25}, [0.75, 0.25]),
        ("BlackmanWindow", 17, {}, [0.42, 0.5, 0.08]),
    ],
)
@pytest.mark.parametrize("periodic", [0, 1])
def test_windows(operator, version, attributes, coefficients, periodic):
    options = {**attributes, "periodic": periodic}
    for size in (0, 7):
        expected = windows.general_cosine(size, coefficients, sym=not periodic)
        check(operator, version, [np.int32(size)], f32(expected), **options)
    options |= {"output_datatype": TensorProto.DOUBLE, "constant": [0]}
    check(operator, version, [np.int64(7)], expected, **options)


def test_a_window_of_one_element_follows_the_formula():
    check("HannWindow", 17, [np.int64(1)], f32([0]))
    check("HannWindow", 17, [np.int64(1)], f32([np.nan]), periodic=0)


@pytest.mark.parametrize("operator", ["HannWindow", "HammingWindow", "BlackmanWindow"])
def test_a_window_of_integers_keeps_its_peak(operator):
    check(operator, 17, [np.int64(4)], np.int32([0, 0, 1, 0]), output_datatype=TensorProto.INT32)


def test_a_window_cannot_have_a_negative_size():
    with pytest.raises(ir.EvaluationError, match="negative"):
        run("HannWindow", 17, [np.int64(-1)])


@every_version("MelWeightMatrix")
@pytest.mark.parametrize("constant", [(), range(5)])
@pytest.mark.parametrize(
    "operands", [(8, 16, 8192, 0, 4096), (80, 400, 16000, 20, 7600), (5, 33, 8000, 300, 3000)]
)
def test_mel_weight_matrix_agrees_with_onnxruntime(version, constant, operands):
    inputs = [*map(np.int64, operands[:3]), *map(f32, operands[3:])]
    expected = onnxruntime_outputs(*node_model("MelWeightMatrix", version, inputs))
    graph = check("MelWeightMatrix", version, inputs, tuple(expected), constant=constant)
    assert all(value.dtype != np.float64 for node in graph.nodes for value in node.outputs)


def test_mel_edges_must_lie_within_the_spectrum():
    with pytest.raises(ir.EvaluationError, match="within the spectrum"):
        run("MelWeightMatrix", 17, [*np.int64([4, 16, 8000]), *f32([0, 7000])])


@pytest.mark.parametrize("source", ["DFT(x)", "Identity(known)"])
def test_the_phase_of_an_empty_bin_is_nan_wherever_the_bin_comes_from(source):
    model = from_text(f"""g (float[1, 4, 1] x, float[1, 4, 2] known) => (y)
        <int64 zero = {{0}}, int64 one = {{1}}> {{
        spectrum = {source} parts = Transpose<perm=[2, 0, 1]>(spectrum)
        re = Gather(parts, zero) im = Gather(parts, one) ratio = Div(im, re) y = Atan(ratio)
    }}""")
    feeds = {"x": f32([[[1], [1], [0], [0]]]), "known": f32([[[2, 0], [1, -1], [0, 0], [1, 1]]])}
    check_model(model, feeds, [f32([[0, -np.pi / 4, np.nan, np.pi / 4]])])
