import ml_dtypes
import numpy as np
import pytest

import ir
from ir import ops
from ir.core import dtypes
from ir.core.op import BUILT_IN
from ir.ops.elementwise import Elementwise
from ir.ops.structural import STRUCTURAL
from tests.support.lowering import check_lowered, edge_values, graph_of, outcome, random_values

DTYPES = sorted(dtypes.NUMBERS | {dtypes.BOOL}, key=str)
UNARY = {"neg", "abs", "floor", "round", "expm1", "log1p", "tanh", "erf", "not"}
ULPS = {"expm1": 4, "log1p": 4, "tanh": 4, "erf": 8, "atan2": 8, "pow": 800}
SPELLED = [op for op in BUILT_IN.values() if issubclass(op, Elementwise) and op.fallbacks]
EVERY_OP = set(BUILT_IN)


def test_every_numeric_primitive_is_in_the_core_or_has_a_fallback():
    text = {"strings", "text_casts", "tokens", "image"}
    classes = [getattr(ops, name) for name in ops.__all__ if name != "CORE"]
    unspelled = {
        op.name
        for op in classes
        if issubclass(op, ir.Op) and not issubclass(op, (ir.Composite, *STRUCTURAL))
        if not op.fallbacks and op.__module__.split(".")[2] not in text
    }
    assert unspelled <= ops.CORE
    assert len(ops.CORE) <= 30


def operands_of(op, dtype):
    edges = edge_values(dtype)
    if op.name in UNARY:
        return [np.concatenate([edges, random_values(dtype, 2000)])]
    pairs = [grid.ravel() for grid in np.meshgrid(edges, edges)]
    x, y = (np.concatenate([pair, random_values(dtype, 500, i)]) for i, pair in enumerate(pairs))
    return [x[y != 0], y[y != 0]] if op.name == "rem" else [x, y]


@pytest.mark.parametrize(
    ("op", "fallback"),
    [pytest.param(op, f, id=f.__name__) for op in SPELLED for f in op.fallbacks],
)
def test_a_fallback_agrees_with_the_kernel_on_every_dtype(op, fallback, monkeypatch):
    monkeypatch.setattr(op, "fallbacks", (fallback,))
    target, tried = ir.Target(EVERY_OP - {op.name}), 0
    for dtype in (dtype for dtype in DTYPES if op.accepts is None or dtype in op.accepts):
        arrays, ulps = operands_of(op, dtype), ULPS.get(op.name, 0)
        if fallback.__name__ == "pow_by_products":
            arrays, build, ulps = arrays[:1], lambda b, x: b.pow(x, min(3, greatest(x))), 2
        else:
            build = lambda b, *operands: b.emit(op(), *operands)  # noqa: E731
        try:
            check_lowered(
                build,
                *arrays,
                target=target,
                ulps=min(ulps, 1) if dtype in dtypes.NARROW_FLOATS else ulps,
                zero_signs=has_one_right_zero(op, dtype),
            )
        except ir.MissingOpsError:
            continue
        tried += 1
    assert tried >= 10


def has_one_right_zero(op, dtype):
    """Either zero is the greater, and either stands for NaN in a dtype that lacks it."""
    lacks_nan = dtype in dtypes.MINIFLOATS and ml_dtypes.finfo(dtype).bits < 8
    return op.name not in ("max", "min") and not (op.name == "pow" and lacks_nan)


def greatest(x):
    return dtypes.finite_range(x.dtype)[1]


@pytest.mark.parametrize("op", [op for op in SPELLED if op.name not in ops.CORE])
@pytest.mark.parametrize("dtype", ["bool", "int32", "uint64", "float16", "float32"])
def test_the_core_suffices_and_stays_within_the_operands_width(op, dtype):
    if np.dtype(dtype) in op.accepts:
        x = edge_values(dtype)
        arrays = [x] if op.name in UNARY else [x[:, None], x]
        low = check_lowered(
            lambda b, *operands: b.emit(op(), *operands),
            *arrays,
            is_open=True,
            ulps=ULPS.get(op.name, 0),
            zero_signs=op.name != "min",
        )
        widths = {value.dtype.itemsize for node in low.walk() for value in node.outputs}
        assert max(widths) <= max(4, x.itemsize)
        assert outcome(low, [array[:0] for array in arrays]).size == 0
    else:
        with pytest.raises(ir.TypingError):
            graph_of(lambda b, x: b.emit(op(), x), [edge_values(dtype)])


@pytest.mark.parametrize("op", [ops.Shl, ops.Shr])
@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", ml_dtypes.int4])
def test_shifts_by_constant_counts(op, dtype):
    x = edge_values(dtype)
    check_lowered(lambda b, value: b.emit(op(), value, b.constant(x)), x[:, None])


@pytest.mark.parametrize("dtype", sorted(dtypes.FLOATS, key=str), ids=str)
def test_bitcast_by_arithmetic(dtype):
    target, bits = ir.Target(ops.CORE - {"bitcast"}), ml_dtypes.finfo(dtype).bits
    codes = random_values(f"uint{8 * dtype.itemsize}", 3000) >> (8 * dtype.itemsize - bits)
    x = np.concatenate([edge_values(dtype), codes.view(dtype)])
    with np.errstate(invalid="ignore"):
        numbers = x[~np.isnan(x)]
    for whole in (f"uint{8 * dtype.itemsize}", f"int{8 * dtype.itemsize}"):
        check_lowered(lambda b, x: b.bitcast(x, np.dtype(whole)), numbers, target=target)  # noqa: B023
        check_lowered(lambda b, x: b.bitcast(x, dtype), x.view(whole), target=target)
    check_lowered(lambda b, x: b.bitcast(b.bitcast(x, codes.dtype), dtype), x, target=target)
