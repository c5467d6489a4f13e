import numpy as np
import pytest

import frontend
import ir
from opsets.engine.schema import versions_of
from tests.support import Fed, check, check_model, every_version, from_text, node_model, run

A = np.float32([[1, -2, np.nan], [4, 5, -6]])
FOLDS = {"Max": np.max, "Min": np.min, "Sum": np.sum, "Mean": np.mean}


@pytest.mark.parametrize(("operator", "version"), [(o, v) for o in FOLDS for v in versions_of(o)])
def test_folds(operator, version):
    check(operator, version, [A], A)
    check(operator, version, [A, -A, A * A], FOLDS[operator]([A, -A, A * A], 0))
    unlike = [A, A[1], np.float32(3)]
    if version >= 8:
        check(operator, version, unlike, FOLDS[operator](np.broadcast_arrays(*unlike), 0))
    else:
        with pytest.raises(frontend.InvalidModelError, match="nothing is broadcast"):
            run(operator, version, unlike)


def test_float16_is_rounded_once():
    check("Sum", 13, list(np.float16([2048, 1, 1])), np.float16(2050), rtol=0)
    check("Mean", 13, list(np.float16([6e4, 6e4])), np.float16(6e4))


@every_version("Where")
@pytest.mark.parametrize("items", [np.int64([2**62 + 1, 3]), np.array(["a", "b"], object)])
def test_where(version, items):
    condition = np.array([[True], [False]])
    check("Where", version, [condition, items, items[:1]], items[[[0, 1], [0, 0]]])


@every_version("Pow")
def test_pow(version):
    legacy = {"broadcast": 1, "axis": 0} if version == 1 else {}
    y = np.float32([2, 3] if legacy else [[2], [3]])
    check("Pow", version, [A, y], np.float32([[1, 4, np.nan], [64, 125, -216]]), **legacy)


@pytest.mark.parametrize("constant", [(), (1,)])
@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (np.int64([3, -3, 2, -1]), np.uint8([39, 39, 0, 255]), [3**39, -(3**39), 1, -1]),
        (np.int32([2, 1, -1, -1]), np.int64([-1, -5, -3, 2**32]), [0, 1, -1, 1]),
        (np.int64([3, 9, 2**24 + 1, 2]), np.float32([39, 0.5, 1, -1]), [3**39, 3, 2**24 + 1, 0]),
        (np.float32([-1, -1, -2]), np.int64([2**40 + 1, 2**40, -3]), [-1, 1, -0.125]),
        (np.float32([-0.0, 0]), np.int32([1 - 2**31] * 2), [-np.inf, np.inf]),
        (np.float16([-1, 2]), np.int32([2049, 3]), [-1, 8]),
        (np.float16([1000]), np.float32([1.0004]), [1003]),
        (np.float32([4, 2]), np.float64([0.5, 0.1]), [2, 2**0.1]),
    ],
)
def test_pow_of_mixed_dtypes(x, y, expected, constant):
    check("Pow", 15, [x, y], np.array(expected, x.dtype), constant=constant)


def test_a_constant_double_exponent_brings_no_double():
    model, feeds = node_model("Pow", 15, [np.float32(2), np.float64(0.1)], constant=[1])
    assert ir.run(frontend.convert(model), feeds)["y0"] == pytest.approx(2**0.1)


@every_version("Mod")
def test_mod(version):
    x, y = np.int64([7, -7, 7, -7, 6, -(2**63), 2**62 + 1]), np.int64([3, 3, -3, -3, -3, -1, 2])
    check("Mod", version, [x, y], np.int64([1, 2, -2, -1, 0, 0, 1]))
    check("Mod", version, [x, y], np.int64([1, -1, 1, -1, 0, 0, 1]), fmod=1)
    check("Mod", version, [np.uint8([250]), np.uint8(7)], np.uint8([5]))
    check("Mod", version, [np.float32([-7.5]), np.float32(2)], np.float32([-1.5]), fmod=1)
    with pytest.raises(ir.EvaluationError, match="divided by zero"):
        run("Mod", version, [x, np.int64(0)])


def test_floor_mod_of_floats():
    x = np.float32([-7.5, 0, -0.0, 4, 3, -3, np.inf, 1])
    y = np.float32([2, -2, 2, -2, np.inf, np.inf, 2, 0])
    expected = np.float32([0.5, -0.0, 0, -0.0, 3, np.inf, np.nan, np.nan])
    graph = check("Mod", 28, [x, y], expected)
    found = ir.run(ir.decompose(graph), {"x0": x, "x1": y})["y0"]
    assert np.signbit(found[1:4]).tolist() == [True, False, True]
    with pytest.raises(frontend.InvalidModelError, match="'fmod' must be 1"):
        run("Mod", 13, [x, y])


@every_version("BitShift")
def test_bit_shift(version):
    x, y = np.uint8([129, 129, 129]), np.uint8([1, 7, 8])
    check("BitShift", version, [x, y], np.uint8([2, 128, 0]), direction="LEFT")
    check("BitShift", version, [x, y], np.uint8([64, 1, 0]), direction="RIGHT")


def test_signed_shifts():
    x, y = np.int8([-7, -7, -7, 65]), np.int8([1, -1, 8, 1])
    check("BitShift", 28, [x, y], np.int8([-14, 0, 0, -126]), direction="LEFT")
    check("BitShift", 28, [x, y], np.int8([-4, -1, -1, 32]), direction="RIGHT")


@pytest.mark.parametrize(
    ("name", "expected"), [("And", [4, 6]), ("Or", [14, -1]), ("Xor", [10, -7])]
)
def test_bitwise(name, expected):
    check(f"Bitwise{name}", 18, [Fed(np.int16([12, -1]), ("N",)), np.int16(6)], np.int16(expected))


def test_sizes_stay_formulas():
    model = from_text("""g (float[N] x) => (y) <int64[1] four = {4}, int64[1] zero = {0}> {
        n = Shape(x)
        narrow = Cast<to = 6>(n)
        wide = Cast<to = 7>(narrow)
        negative = Neg(wide)
        size = Abs(negative)
        rest = Mod(size, four)
        most = Max(n, four)
        least = Min(n, four)
        never = Less(n, zero)
        chosen = Where(never, four, n)
        clipped = Clip(n, zero)
        shape = Concat<axis = 0>(rest, most, least, chosen, clipped)
        y = ConstantOfShape(shape)
    }""")
    feeds = {"x": np.zeros(6, np.float32)}
    graph = check_model(model, feeds, [np.zeros((2, 6, 4, 6, 6), np.float32)])
    n = ir.core.dims.symbol("N")
    assert graph.outputs["y"].type.shape == (
        n % 4,
        ir.core.dims.maximum(n, 4),
        ir.core.dims.minimum(n, 4),
        n,
        n,
    )
