import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from onnx import defs
from scipy.special import logsumexp

import frontend
import ir
from ir.core import dtypes
from opsets.engine.schema import versions_of
from tests.support import Fed, check, every_version, node_model, onnxruntime_outputs, run

FORMULAS = {
    "ReduceL1": lambda x, **k: np.abs(x).sum(**k),
    "ReduceL2": lambda x, **k: np.sqrt((x * x).sum(**k)),
    "ReduceLogSum": lambda x, **k: np.log(x.sum(**k)),
    "ReduceLogSumExp": lambda x, **k: np.log(np.exp(x).sum(**k)),
    "ReduceMax": np.max,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, **k: (x * x).sum(**k),
}
VERSIONS = [(operator, v) for operator in FORMULAS for v in versions_of(operator)]
WITH_INPUT = [key for key in VERSIONS if len(defs.get_schema(*key).inputs) == 2]
X = np.float32([2, 1, 3, 1, 4, 2, 1, 1, 2, 3, 1, 2]).reshape(2, 3, 2)
each_reduction = pytest.mark.parametrize(("operator", "version"), VERSIONS)
each_with_input = pytest.mark.parametrize(("operator", "version"), WITH_INPUT)


def with_axes(operator, version, x, axes):
    """The inputs and options that give a node these axes."""
    if axes is None:
        return [x], {}
    if (operator, version) in WITH_INPUT:
        return [x, np.int64(axes)], {"constant": [1]}
    return [x], {"axes": axes}


def check_reduction(operator, version, x, axes, expected, **options):
    inputs, more = with_axes(operator, version, x, axes)
    return check(operator, version, inputs, expected, **options, **more)


@each_reduction
@pytest.mark.parametrize("axes", [None, (1,), (-1, 0)])
def test_axes_and_keepdims(operator, version, axes):
    for keepdims in (0, 1):
        expected = FORMULAS[operator](X, axis=axes, keepdims=bool(keepdims))
        for x in (X, Fed(X, None)):
            check_reduction(operator, version, x, axes, expected, keepdims=keepdims)


@each_reduction
def test_every_dtype_of_the_schema(operator, version):
    allowed = defs.get_schema(operator, version).inputs[0].types
    for dtype in dtypes.NUMBERS | {dtypes.BOOL}:
        x = X.astype(np.int8).astype(dtype)
        if f"tensor({dtypes.onnx_name(dtype)})" in allowed:
            expected = FORMULAS[operator](x.astype(float), axis=1, keepdims=True).astype(dtype)
            check_reduction(operator, version, x, [1], expected)
        else:
            with pytest.raises(
                frontend.InvalidModelError, match=f"is {dtypes.onnx_name(dtype)}, but"
            ):
                run(operator, version, [x])


@each_reduction
def test_rank_0(operator, version):
    check(operator, version, [np.float32(3)], np.float32(FORMULAS[operator](np.array(3.0))))


@each_reduction
def test_an_empty_set(operator, version):
    value = {
        "ReduceLogSum": -np.inf,
        "ReduceLogSumExp": -np.inf,
        "ReduceMax": -np.inf,
        "ReduceMean": np.nan,
        "ReduceMin": np.inf,
        "ReduceProd": 1,
    }.get(operator, 0)
    x = Fed(np.zeros((2, 0), np.float32), (2, "n"))
    check_reduction(operator, version, x, [1], np.full((2, 1), value, np.float32))


@each_with_input
@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("declared", [(2,), ("count",), None])
def test_axes_fed_at_run_time(operator, version, keepdims, declared):
    expected = FORMULAS[operator](X, axis=(0, 2), keepdims=bool(keepdims))
    inputs = [Fed(X, ("n", 3, 2)), Fed(np.int64([-1, 0]), declared)]
    check(operator, version, inputs, expected, keepdims=keepdims)


@each_with_input
@pytest.mark.parametrize("axes", [None, np.int64([]), Fed(np.int64([]), ("count",))])
def test_empty_axes(operator, version, axes):
    x = X if operator == "ReduceLogSum" else -X
    formula = FORMULAS[operator]
    check(operator, version, [x, axes], formula(x, axis=()), noop_with_empty_axes=1)
    check(operator, version, [x, axes], formula(x, keepdims=True))


@pytest.mark.parametrize("axes", [[3], [-4]])
def test_bad_constant_axes(axes):
    with pytest.raises(frontend.InvalidModelError, match=r"'tested' \(ReduceSum-13\): ax"):
        run("ReduceSum", 13, [X, np.int64(axes)], constant=[1])


@pytest.mark.parametrize("axes", [[3], [-4], [1, -2]])
def test_bad_fed_axes(axes):
    with pytest.raises(ir.EvaluationError, match=r"'tested'.*distinct, and in range"):
        run("ReduceSum", 13, [X, np.int64(axes)])


@every_version("ReduceSumSquare")
def test_wrong_operand_count(version):
    for inputs in ([], [X, np.int64([0]), X]):
        with pytest.raises(frontend.InvalidModelError, match="inputs, and must have 1"):
            run("ReduceSumSquare", version, inputs)


def test_integers_stay_exact():
    big = 2**60 + 1
    check("ReduceSum", 13, [np.int64([big, 2])], np.int64([big + 2]))
    check("ReduceMean", 18, [np.int32([2**31 - 1] * 3)], np.int32([2**31 - 1]))
    check("ReduceMean", 18, [np.int32([-3, -4])], np.int32([-3]))
    check("ReduceL2", 18, [np.int64([2**31 + 1, 1])], np.int64([2**31 + 1]))
    check("ReduceL2", 18, [np.int32([1, 1, 1])], np.int32([1]))
    check("ReduceLogSumExp", 18, [np.int64([big] * 3)], np.int64([big + 1]))
    check("ReduceLogSumExp", 18, [np.int64([-5, -5])], np.int64([-4]))
    check("ReduceMax", 20, [np.int32([])], np.int32([-(2**31)]))
    check("ReduceMin", 20, [np.array([], bool)], np.array([True]))


def test_float16_accumulates_in_float32():
    check(
        "ReduceSum", 13, [np.ones((5000, 2), np.float16), np.int64([0])], np.float16([[5000] * 2])
    )
    check("ReduceL2", 18, [np.float16([300, 400])], np.float16([500]))


def test_log_sum_exp_does_not_overflow():
    x = np.float32([[1000, 1001], [-1000, -1001], [np.inf, 0], [-np.inf, -np.inf]])
    check("ReduceLogSumExp", 13, [x], logsumexp(x, axis=1, keepdims=True), axes=[1])


@pytest.mark.parametrize("dtype", [np.float64, ml_dtypes.bfloat16])
def test_double_and_bfloat16_have_two_ways_out(dtype):
    model, feeds = node_model("ReduceSumSquare", 18, [np.array([1, 2], dtype)])
    with pytest.raises(frontend.UnsupportedError, match=r'(?s)input \'x0\' is.*"float32".*"keep"'):
        frontend.convert(model)
    kept = ir.run(frontend.convert(model, unsupported_dtypes="keep"), feeds)["y0"]
    assert (kept.dtype, kept.tolist()) == (dtype, [5])
    with pytest.warns(UserWarning, match="computed in float") as caught:
        graph = frontend.convert(model, unsupported_dtypes="float32")
    assert len(caught) == 1
    narrowed = ir.run(graph, {"x0": np.float32([1, 2])})["y0"]
    assert (narrowed.dtype, narrowed.tolist()) == (np.float32, [5])


@given(st.data(), st.sampled_from(VERSIONS), array_shapes(max_dims=4, min_side=0, max_side=3))
def test_against_onnxruntime(data, key, shape):
    operator, version = key
    axes = data.draw(st.lists(st.sampled_from(range(len(shape))), min_size=1, unique=True))
    if operator == "ReduceMean":  # the mean of nothing is undefined
        shape = tuple(max(size, 1) for size in shape)
    x = np.random.default_rng(0).uniform(0.5, 2, shape).astype(np.float32)
    inputs, options = with_axes(operator, version, x, axes)
    options["keepdims"] = data.draw(st.integers(0, 1))
    # onnxruntime starts at opset 7, and version 28 differs from 18 only in its types.
    model, feeds = node_model(operator, min(max(version, 7), 20), inputs, **options)
    check(operator, version, inputs, tuple(onnxruntime_outputs(model, feeds)), **options)
