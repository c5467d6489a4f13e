"""Operators that join, cut, repeat and rearrange tensors."""

import ml_dtypes
import numpy as np
import pytest
from onnx.numpy_helper import from_array

import frontend
import ir
from tests.opsets.test_slicing import check_both
from tests.support import Fed, check, check_model, every_version, from_text, node_model, run

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
DECLARED = pytest.mark.parametrize("declared", [X.shape, ("a", "b", "c"), None])
i64 = np.int64


def check_operand(operator, version, x, operand, expected, **attributes):
    """With the second input constant, fed, and fed with an unknown length."""
    operand = i64(operand)
    graph = check(operator, version, [x, operand], expected, constant=[1], **attributes)
    check(operator, version, [x, operand], expected, **attributes)
    check(operator, version, [x, Fed(operand, ("length",))], expected, **attributes)
    return graph


def shape_of(graph, name="y0"):
    return tuple(map(str, graph.outputs[name].type.shape))


@every_version("Concat")
@DECLARED
def test_concat(version, declared):
    other = declared and (declared[0], "d", declared[2])
    for part in (X[:, :2] + 50, X[:, :0]):
        expected = np.concatenate([X, part], 1)
        attributes = {} if version == 1 else {"axis": -2}
        check_both("Concat", version, [Fed(X, declared), Fed(part, other)], expected, **attributes)


@pytest.mark.parametrize("shape", [(0,), (1, 0, 4)])
def test_concat_skips_an_empty_start_of_a_cache(shape):
    graph = check("Concat", 13, [np.zeros(shape, X.dtype), Fed(X, ("a", "b", 4))], X, axis=-2)
    assert not graph.constraints


def test_concat_without_a_rank_still_compares_shapes():
    with pytest.raises(ir.EvaluationError, match="differ only on axis 2"):
        run("Concat", 13, [Fed(X, None), Fed(X.reshape(3, 2, 4), None)], axis=2)


@every_version("Split")
@DECLARED
def test_split(version, declared):
    x, parts = Fed(X, declared), (X[..., :1], X[..., :0], X[..., 1:])
    halves = {"num_outputs": 2} if version >= 18 else {}
    check_both("Split", version, [x], (X[:1], X[1:]), **halves)
    if version < 13:
        check_both("Split", version, [x], parts, axis=2, split=[1, 0, 3])
    else:
        check_operand("Split", version, x, [1, 0, 3], parts, axis=-1)


def test_split_1_takes_lengths_as_floats():
    check_both("Split", 1, [X, np.float32([1, 2])], (X[:, :1], X[:, 1:]), axis=1)


def test_only_split_18_makes_a_shorter_last_part():
    check("Split", 18, [Fed(X, (2, "n", 4))], (X[:, :2], X[:, 2:]), axis=1, num_outputs=2)
    with pytest.raises(frontend.InvalidModelError, match="add up"):
        run("Split", 13, [X], outputs=2, axis=1)


@every_version("Squeeze")
@pytest.mark.parametrize("declared", [(1, 2, 1, 12), ("a", "b", "c", 12), None])
def test_squeeze(version, declared):
    x = Fed(X.reshape(1, 2, 1, 12), declared)
    check("Squeeze", version, [x], X.reshape(2, 12))
    if version < 13:
        check("Squeeze", version, [x], X.reshape(1, 2, 12), axes=[2])
    elif version == 13:
        check_operand("Squeeze", version, x, [-2], X.reshape(1, 2, 12))
        check_operand("Squeeze", version, x, [], X.reshape(2, 12))


@every_version("Unsqueeze")
@DECLARED
def test_unsqueeze(version, declared):
    x, expected = Fed(X, declared), X.reshape(2, 1, 3, 4, 1)
    if version < 13:
        check("Unsqueeze", version, [x], expected, axes=[4, 1])
    else:
        check_operand("Unsqueeze", version, x, [-1, 1], expected)


@every_version("Flatten")
def test_flatten(version):
    check("Flatten", version, [X], X.reshape(2, 12))


@DECLARED
@pytest.mark.parametrize(("axis", "shape"), [(0, (1, 24)), (3, (24, 1)), (-1, (6, 4))])
def test_flatten_at_any_axis(declared, axis, shape):
    check("Flatten", 13, [Fed(X, declared)], X.reshape(shape), axis=axis)


@every_version("Transpose")
def test_transpose(version):
    check("Transpose", version, [X], X.T)
    check("Transpose", version, [Fed(X, None)], X.transpose(1, 2, 0), perm=[1, 2, 0])


@every_version("Expand")
@pytest.mark.parametrize("declared", [(3, 1), ("a", "b"), None])
@pytest.mark.parametrize("target", [[2, 1, 4], [0], []])
def test_expand(version, declared, target):
    x = X[0, :, :1]
    check_operand("Expand", version, Fed(x, declared), target, x * np.ones(target, x.dtype))


@every_version("Tile")
def test_tile(version):
    x = Fed(X, ("a", 3, "c"))
    if version == 1:
        check_both("Tile", 1, [x, np.float32(2), np.float32(1)], np.tile(X, (1, 2, 1)))
        return
    check_operand("Tile", version, x, [1, 0, 2], np.tile(X, (1, 0, 2)))
    graph = check_operand("Tile", version, x, [2, 1, 3], np.tile(X, (2, 1, 3)))
    assert shape_of(graph) == ("2*a", "3", "3*c")


@every_version("ConstantOfShape")
def test_constant_of_shape(version):
    seven = from_array(np.int8([7]))
    check("ConstantOfShape", version, [i64([2, 0])], np.zeros((2, 0), np.float32))
    check("ConstantOfShape", version, [i64([])], np.int8(7), value=seven, constant=[0])
    check("ConstantOfShape", version, [Fed(i64([2]), ("n",))], np.int8([7, 7]), value=seven)


def test_a_huge_constant_that_only_feeds_shape_is_never_made():
    model = from_text("""g () => (y) <int64[2] huge = {1000000000, 1000000000}> {
        filled = ConstantOfShape(huge)
        y = Shape(filled)
    }""")
    assert len(check_model(model, {}, [i64([10**9, 10**9])]).nodes) == 1


@every_version("Range")
@pytest.mark.parametrize("constant", [(), (0, 1, 2)])
@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        (np.int32([10, 4, -4]), [10, 6]),
        (np.int32([3, 1, 1]), []),
        (np.int16([-30000, 30000, 20000]), [-30000, -10000, 10000]),
        (i64([2**62 + 1, 2**62 + 4, 2]), [2**62 + 1, 2**62 + 3]),
        (np.float32([1, 2.1, 0.5]), [1, 1.5, 2]),
        (np.float64([1, 2, -0.5]), []),
    ],
)
def test_range(version, constant, bounds, expected):
    check("Range", version, list(bounds), np.array(expected, bounds.dtype), constant=constant)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_narrow_range_counts_in_float32(dtype):
    check("Range", 27, list(np.array([0, 4096, 1], dtype)), np.arange(4096.0).astype(dtype), rtol=0)


@every_version("CenterCropPad")
def test_center_crop_pad(version):
    expected = np.pad(X[:, :, :3], [(1, 2), (0, 0), (0, 0)])
    check_operand("CenterCropPad", version, Fed(X, ("a", 3, "c")), [3, 5], expected, axes=[-1, 0])
    words = np.array(["a", "b"], object)
    check("CenterCropPad", version, [words, np.int32([4])], np.array(["", "a", "b", ""], object))


def spread_blocks(x, mode):
    n, depth, h, w = x.shape
    y = np.empty((n, depth // 4, 2 * h, 2 * w), x.dtype)
    for c, i, j in np.ndindex(depth // 4, 2, 2):
        source = 4 * c + 2 * i + j if mode == "CRD" else (2 * i + j) * (depth // 4) + c
        y[:, c, i::2, j::2] = x[:, source]
    return y


DEEP = np.arange(48, dtype=np.float32).reshape(1, 8, 2, 3)


@every_version("DepthToSpace")
def test_depth_to_space(version):
    mode = {"mode": "CRD"} if version in (11, 28) else {}
    expected = spread_blocks(DEEP, mode.get("mode"))
    graph = check(
        "DepthToSpace", version, [Fed(DEEP, tuple("nchw"))], expected, blocksize=2, **mode
    )
    assert shape_of(graph) == ("n", "c//4", "2*h", "2*w")


@every_version("SpaceToDepth")
def test_space_to_depth(version):
    mode = {"mode": "CRD"} if version >= 28 else {}
    x = Fed(spread_blocks(DEEP, mode.get("mode")), tuple("nchw"))
    graph = check("SpaceToDepth", version, [x], DEEP, blocksize=2, **mode)
    assert list(map(str, graph.constraints)) == ["h%2 == 0", "w%2 == 0"]


@every_version("EyeLike")
def test_eye_like(version):
    check("EyeLike", version, [Fed(X[0], None)], np.eye(3, 4, dtype=np.float32))
    check("EyeLike", version, [X[0]], np.eye(3, 4, -1, bool), k=-1, dtype=9)


@every_version("Trilu")
@pytest.mark.parametrize("k", [-1, 2, 9])
def test_trilu(version, k):
    x = np.where(X % 5 == 0, np.float32("inf"), X)
    check("Trilu", version, [Fed(x, tuple("abc")), i64(k)], np.triu(x, k))
    check("Trilu", version, [x, i64([k])], np.tril(x, k), upper=0, constant=[1])


@every_version("OneHot")
@pytest.mark.parametrize("constant", [(), (1, 2)])
def test_one_hot(version, constant):
    inputs = [np.float32([1.9, -1, 3, -4]), np.float32([3.5]), np.int32([5, 7])]
    expected = np.int32([[5, 7, 5], [5, 5, 5 if version == 9 else 7], [5, 5, 5], [5, 5, 5]])
    check("OneHot", version, inputs, expected, constant=constant)
    check("OneHot", version, inputs, expected.T, axis=0, constant=constant)


def test_a_huge_unsigned_index_is_not_negative():
    inputs = [np.uint64([2**64 - 1]), i64(2), np.array(["off", "on"], object)]
    check("OneHot", 11, inputs, np.array([["off", "off"]], object))


@pytest.mark.parametrize(
    ("operator", "operands", "options"),
    [
        ("Squeeze", [[0]], {}),
        ("Squeeze", [[3]], {}),
        ("Unsqueeze", [[0, -5]], {}),
        ("Expand", [[3]], {}),
        ("Expand", [[-1, 1, 1, 1]], {}),
        ("Tile", [[1, -1, 1]], {}),
        ("Split", [[1, 2]], {"outputs": 2}),
        ("Split", [[-1, 3]], {"outputs": 2}),
        ("Slice", [[0], [1], [0], [0]], {}),
        ("Slice", [[0, 0], [1, 1], [0, -3]], {}),
        ("Slice", [[0], [1], [3]], {}),
        ("Pad", [[-2, 0, 0, -1, 0, 0]], {}),
        ("CenterCropPad", [[1, 1, -1]], {}),
    ],
)
def test_operands_that_cannot_fit(operator, operands, options):
    inputs = [X, *map(i64, operands)]
    with pytest.raises(frontend.InvalidModelError, match="'tested'"):
        run(operator, 18, inputs, constant=range(1, 5), **options)
    with pytest.raises(ir.EvaluationError, match="'tested'"):
        run(operator, 18, inputs, **options)


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "message"),
    [
        ("Concat", [X, X[0]], {"axis": 0}, "shape"),
        ("Flatten", [X], {"axis": 4}, "out of range"),
        ("Transpose", [X], {"perm": [0, 0, 1]}, "exactly once"),
        ("Transpose", [X], {"perm": [1, 0]}, "not an order"),
        ("Split", [X], {"outputs": 2}, "exactly one of"),
        ("Split", [X], {"outputs": 2, "num_outputs": 3}, "has 2 outputs"),
        ("Tile", [X, i64([1, 2])], {}, "repeats"),
        ("Pad", [X, i64([1, 2])], {}, "2 pads for each"),
        ("Pad", [X, i64([0] * 6)], {"mode": "circular"}, "not one of"),
        ("Range", [i64(0), i64(1), i64(0)], {"constant": [2]}, "delta"),
        ("DepthToSpace", [DEEP], {"blocksize": 3}, "multiple of 9"),
        ("SpaceToDepth", [DEEP], {"blocksize": 0}, "positive"),
    ],
)
def test_nodes_that_are_not_valid(operator, inputs, options, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        frontend.convert(node_model(operator, 18, inputs, **options)[0])
