import numpy as np
import pytest
from onnx import helper, numpy_helper

import frontend
from tests.support import Fed, check, every_version, run

X = np.zeros((2, 3, 4), np.float32)
each_declared = pytest.mark.parametrize("declared", [X.shape, ("n", 3, "m"), None])


@every_version("Constant")
def test_constant(version):
    for array in (np.float32([[1, 2]]), np.array(3)):
        check("Constant", version, [], array, value=numpy_helper.from_array(array))


@every_version("Constant", since=12)
def test_constant_shorthands(version):
    check("Constant", version, [], np.float32(1.5), value_float=1.5)
    check("Constant", version, [], np.float32([1.5]), value_floats=[1.5])
    check("Constant", version, [], np.int64(2), value_int=2)
    check("Constant", version, [], np.int64([2, 3]), value_ints=[2, 3])
    check("Constant", version, [], np.array("é", object), value_string="é")
    check("Constant", version, [], np.array(["a", "b"], object), value_strings=["a", "b"])
    with pytest.raises(frontend.InvalidModelError, match="exactly one"):
        run("Constant", version, [], value_int=1, value_float=1.0)


@every_version("Constant", since=11)
@pytest.mark.parametrize("indices", [[1, 2], [[0, 1], [1, 0]]])
def test_sparse_constant(version, indices):
    parts = map(numpy_helper.from_array, (np.float32([5, 6]), np.int64(indices)))
    sparse = helper.make_sparse_tensor(*parts, [2, 2])
    check("Constant", version, [], np.float32([[0, 5], [6, 0]]), sparse_value=sparse)


@every_version("Identity")
def test_identity(version):
    check("Identity", version, [X + 1], X + 1)


@every_version("Shape")
@each_declared
def test_shape(version, declared):
    check("Shape", version, [Fed(X, declared)], np.int64([2, 3, 4]))


@every_version("Shape", since=15)
@each_declared
def test_part_of_a_shape(version, declared):
    for start, end in [(1, -1), (-2, 10), (-10, 1), (2, 1)]:
        expected = np.int64(X.shape[start:end])
        check("Shape", version, [Fed(X, declared)], expected, start=start, end=end)


@every_version("Size")
@each_declared
def test_size(version, declared):
    check("Size", version, [Fed(X, declared)], np.int64(24))
