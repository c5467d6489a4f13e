import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.numpy_helper import from_array

import frontend
import ir
from tests.support import Fed, check, check_model, every_version, node_model, run

ML = "ai.onnx.ml"
NAN = np.nan


def texts(*items):
    return np.array(items, object)


def check_ml(operator, x, expected, version=1, **attributes):
    return check(operator, version, [x], expected, domain=ML, **attributes)


def check_map(operator, mapping, key, item, expected, **attributes):
    model, _ = node_model(operator, 1, [np.float32(0)], domain=ML, **attributes)
    declared = helper.make_map_type_proto(key, helper.make_tensor_type_proto(item, []))
    model.graph.input[0].type.CopyFrom(declared)
    check_model(model, {"x0": mapping}, [expected])


def test_strings_to_integers_and_back():
    mapper = {"cats_strings": ["a", "b"], "cats_int64s": [7, 3]}
    check_ml("CategoryMapper", texts("b", "z"), np.int64([3, -1]), **mapper)
    check_ml("CategoryMapper", np.int64([7, 0]), texts("a", "?"), default_string="?", **mapper)
    encoder = {"classes_strings": ["a", "b"]}
    check_ml("LabelEncoder", texts("b", "z"), np.int64([1, 9]), default_int64=9, **encoder)
    check_ml("LabelEncoder", np.int64([0, -1, 2]), texts("a", "_Unused", "_Unused"), **encoder)


@every_version("LabelEncoder", domain=ML, since=2)
def test_float_keys(version):
    x = np.float32([NAN, -NAN, 0.0, -0.0, 1, 5])
    expected = np.int64([0, -1, 1, -1, 2, -1] if version == 2 else [0, 0, 1, 1, 3, -1])
    tables = {"keys_floats": [NAN, 0.0, 1.0, 1.0], "values_int64s": range(4)}
    check_ml("LabelEncoder", Fed(x, None), expected, version, **tables)


def test_tensor_tables():
    tables = {
        "keys_tensor": from_array(np.int16([4])),
        "values_tensor": from_array(np.float64([0.1])),
    }
    default = from_array(np.float64([2]))
    check_ml("LabelEncoder", np.int16(4), np.float64(0.1), 4, **tables)
    check_ml("LabelEncoder", np.int16([3]), np.float64([2]), 4, default_tensor=default, **tables)


def test_a_long_table():
    keys = [f"k{i}" for i in range(300)]
    x, expected = texts(["k0", "k128"], ["k299", "k300"]), np.int64([[0, 128], [299, -1]])
    check_ml("LabelEncoder", Fed(x, ("N", 2)), expected, classes_strings=keys)


def test_one_hot_encoder():
    expected = np.float32([[[0, 1], [0, 0], [1, 0]]])
    graph = check_ml(
        "OneHotEncoder", Fed(np.float32([[2.9, 3, 4]]), ("N", 3)), expected, cats_int64s=[4, 2]
    )
    assert str(graph.outputs["y0"].type) == "float[N, 3, 2]"
    with pytest.raises(ir.EvaluationError, match="in no category"):
        run("OneHotEncoder", 1, [texts("z")], domain=ML, cats_strings=["a"], zeros=0)


def test_zip_map():
    x = np.float32([[1, 2], [3, 4]])
    maps = [{9: row[0], 5: row[1]} for row in x]
    check_ml("ZipMap", Fed(x, ("N", 2)), maps, classlabels_int64s=[9, 5])
    check_ml("ZipMap", x[0], [{"a": x[0, 0], "b": x[0, 1]}], classlabels_strings=["a", "b"])


def test_dict_vectorizer():
    integer, string = TensorProto.INT64, TensorProto.STRING
    words = {"string_vocabulary": ["a", "c", "b", "z"]}
    check_map(
        "DictVectorizer", {"c": 8, "a": 4}, string, integer, np.int64([[4, 8, 0, 0]]), **words
    )
    check_map("DictVectorizer", {}, string, integer, np.int64([[0, 0, 0, 0]]), **words)
    check_map(
        "DictVectorizer", {2: "x"}, integer, string, texts(["", "x"]), int64_vocabulary=[1, 2]
    )


def test_cast_map():
    reals = {3: 1.5, 1: -2.0}, TensorProto.INT64, TensorProto.FLOAT
    sparse = {"map_form": "SPARSE", "max_map": 4}
    check_map("CastMap", *reals, np.float32([[-2, 1.5]]))
    check_map("CastMap", *reals, np.int64([[0, -2, 0, 1]]), cast_to="TO_INT64", **sparse)
    check_map("CastMap", *reals, texts(["-2", "1.5"]), cast_to="TO_STRING")
    check_map("CastMap", {0: "2.5"}, TensorProto.INT64, TensorProto.STRING, np.float32([[2.5]]))
    with pytest.raises(ir.EvaluationError, match=r"keys must be in \[0, 3\)"):
        check_map("CastMap", *reals, None, map_form="SPARSE", max_map=3)


def test_array_feature_extractor():
    x = np.arange(6).reshape(2, 3)
    check("ArrayFeatureExtractor", 1, [x, np.int64([[2], [0]])], x[:, [2, 0]], domain=ML)
    check("ArrayFeatureExtractor", 1, [texts("a", "b"), np.int64(1)], texts(["b"]), domain=ML)
    for index in (-1, 3):
        with pytest.raises(ir.EvaluationError, match="'tested'"):
            run("ArrayFeatureExtractor", 1, [x, np.int64([index])], domain=ML)


def test_binarizer():
    check_ml("Binarizer", np.float32([1, 1.5, NAN]), np.float32([0, 1, 0]), threshold=1.0)
    check_ml("Binarizer", np.int64([2**40, 2**40 + 1]), np.int64([0, 1]), threshold=2.0**40)
    check_ml("Binarizer", np.int32([-1, 0]), np.int32([0, 1]), threshold=-0.5)
    check_ml("Binarizer", np.int32([-1, 0]), np.int32([1, 1]), threshold=-1e20)


def test_feature_vectorizer():
    inputs = [np.int32([[1, 2, 3]]), np.int32([4])]
    expected = np.float32([[1, 2, 4, 0]])
    check("FeatureVectorizer", 1, inputs, expected, domain=ML, inputdimensions=[2, 2])


def test_imputer():
    fills = {"imputed_value_floats": [7.0, 8.0], "replaced_value_float": NAN}
    check_ml("Imputer", np.float64([[NAN, 0], [1, NAN]]), np.float64([[7, 0], [1, 8]]), **fills)
    check_ml("Imputer", np.int32([0, 3]), np.int32([9, 3]), imputed_value_int64s=[9])


def test_scaler():
    check_ml(
        "Scaler", np.int64([[3, 5]]), np.float32([[1, 6]]), offset=[1.0, 2.0], scale=[0.5, 2.0]
    )
    check_ml("Scaler", np.float64([2**30 + 1]), np.float32([2]), offset=[2.0**30], scale=[2.0])


@pytest.mark.parametrize(("norm", "divisor"), [("MAX", 3), ("L1", 7), ("L2", 5)])
def test_normalizer(norm, divisor):
    x = np.int32([[3, -4], [0, 0]])
    check_ml("Normalizer", x, np.float32(x / divisor), norm=norm)


@pytest.mark.parametrize(
    ("operator", "attributes", "message"),
    [
        ("LabelEncoder", {"keys_int64s": [1], "values_int64s": [1]}, "the keys are int64"),
        ("LabelEncoder", {"keys_floats": [1.0], "values_int64s": [1, 2]}, "has 2 items"),
        ("ZipMap", {"classlabels_int64s": [1], "classlabels_strings": ["a"]}, "exactly one"),
        ("ZipMap", {"classlabels_int64s": [1]}, "must have 1 features"),
        ("Imputer", {"imputed_value_int64s": [1]}, "do not fit"),
        ("Scaler", {"offset": [1.0] * 3, "scale": [1.0] * 3}, "must have 3 features"),
    ],
)
def test_invalid_nodes(operator, attributes, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run(operator, 4, [np.float32([[1, 2]])], domain=ML, **attributes)
