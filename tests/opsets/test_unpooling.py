import math

import numpy as np
import pytest
from hypothesis import given, settings

import frontend
import ir
from tests.support import Fed, check, every_version, run
from tests.support.windows import noise, placements, symbolic, windows

X, INDICES = np.float32([[[1, 2], [3, 4]]]), np.int64([[[0, 2], [4, 5]]])
HALVING = {"kernel_shape": [2], "strides": [2]}


@every_version("MaxUnpool")
def test_max_unpool(version):
    inputs = [symbolic(X), symbolic(INDICES)]
    check("MaxUnpool", version, inputs, np.float32([[[1, 0, 2, 0], [3, 4, 0, 0]]]), **HALVING)
    padded = np.float32([[[1, 0, 2], [0, 3, 4]]])
    check("MaxUnpool", version, inputs, padded, pads=[1, 0], **HALVING)


@every_version("MaxUnpool")
@pytest.mark.parametrize(
    ("declared", "constant"), [((3,), [2]), ((3,), []), (("R",), []), (None, [])]
)
def test_output_shape_overrides_the_padding(version, declared, constant):
    shape = np.int64([1, 2, 5])
    inputs = [X, INDICES, shape if constant else Fed(shape, declared)]
    expected = np.float32([[[1, 0, 2, 0, 3], [4, 0, 0, 0, 0]]])
    check("MaxUnpool", version, inputs, expected, pads=[1, 0], constant=constant, **HALVING)


@pytest.mark.parametrize("index", [-1, 8])
def test_an_index_out_of_range(index):
    with pytest.raises(ir.EvaluationError, match="'tested'"):
        run("MaxUnpool", 22, [X, np.full_like(INDICES, index)], **HALVING)


@every_version("Col2Im")
@settings(max_examples=12)
@given(placements())
def test_col2im(version, placed):
    lengths, sizes, attributes = placed
    attributes = {name: value for name, value in attributes.items() if name != "auto_pad"}
    if "pads" not in attributes:
        lengths = [length + 3 * (size - 1) for length, size in zip(lengths, sizes, strict=True)]
    counts, found = windows(lengths, sizes, attributes)
    blocks, expected = noise(2, 3, *sizes, *counts), np.zeros((2, 3, *lengths), np.float32)
    for window, (taps, _) in found.items():
        for tap, place in taps.items():
            expected[:, :, *place] += blocks[:, :, *tap, *window]
    columns = blocks.reshape(2, 3 * math.prod(sizes), len(found))
    inputs = [symbolic(columns), np.int64(lengths), np.int64(sizes)]
    for constant in ([1, 2], []):
        check("Col2Im", version, inputs, expected, constant=constant, **attributes)


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float16, np.bool_, np.complex64])
def test_col2im_dtypes(dtype):
    inputs = [np.array([[[1, 1], [1, 0]]], dtype), np.int64([1, 3]), np.int64([1, 2])]
    check("Col2Im", 18, inputs, np.array([[[[1, 2, 0]]]], dtype))


@pytest.mark.parametrize(("image", "block"), [([1, 4], [1, 2]), ([1, 4], [1, 3]), ([1, 1], [1, 0])])
def test_col2im_shapes_that_do_not_fit(image, block):
    inputs = [X, np.int64(image), np.int64(block)]
    with pytest.raises(frontend.InvalidModelError, match="block"):
        run("Col2Im", 18, inputs, constant=[1, 2])
    with pytest.raises(ir.EvaluationError, match="block"):
        run("Col2Im", 18, inputs)


def test_col2im_refuses_strings():
    with pytest.raises(frontend.UnsupportedError, match="strings"):
        run("Col2Im", 18, [np.array([[["a"]]], object), np.int64([1, 1]), np.int64([1, 1])])


def test_col2im_of_a_volume_whose_sizes_are_all_fed():
    """Each fed size brings facts, and their number once doubled with every new symbol."""
    columns, expected = noise(1, 8, 1), np.zeros((1, 1, 3, 3, 3), np.float32)
    expected[..., 0, 0, 0] = columns[0, 7, 0]
    inputs = [symbolic(columns), np.int64([3, 3, 3]), np.int64([2, 2, 2])]
    check("Col2Im", 18, inputs, expected, strides=[3, 3, 3], pads=[1, 1, 1, 0, 0, 0])
