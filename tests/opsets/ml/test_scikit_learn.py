"""Pipelines exported by skl2onnx, against scikit-learn itself and onnxruntime."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common import data_types
from sklearn import compose, ensemble, impute, linear_model, neighbors, preprocessing, svm, tree
from sklearn.feature_extraction import DictVectorizer, text
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline

import frontend
import ir
from tests.support import assert_close, check_model, onnxruntime_outputs

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

RANDOM = np.random.default_rng(0)
TRAIN, TEST = RANDOM.normal(size=(2, 60, 4)).astype(np.float32)
TARGET = TRAIN @ [1, -2, 0.5, 0] + RANDOM.normal(size=60)
FEW = {"n_estimators": 4, "random_state": 0}


def with_holes(x):
    return np.where(np.random.default_rng(1).random(x.shape) < 0.2, np.nan, x)


def check_export(model, x, expected, tolerance=1e-4):
    """scikit-learn's outputs may lack a unit axis, and are in double."""
    frontend.convert(model)  # refuses any double
    peer = onnxruntime_outputs(model, {"X": x})
    check_model(model, {"X": x}, peer, rtol=1e-4, atol=1e-5)
    shaped = [np.reshape(e, p.shape).astype(p.dtype) for e, p in zip(expected, peer, strict=False)]
    check_model(model, {"X": x}, shaped + peer[len(shaped) :], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("labels", [[3, 8], ["a", "b", "c", "d"]], ids=["binary", "four"])
@pytest.mark.parametrize(
    "classifier",
    [
        tree.DecisionTreeClassifier(random_state=0),
        ensemble.RandomForestClassifier(min_samples_leaf=3, **FEW),
        ensemble.GradientBoostingClassifier(**FEW),
        make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()),
        ensemble.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=4),
        svm.SVC(probability=True, random_state=0),
        svm.SVC(kernel="poly", coef0=1, probability=True, random_state=0),
    ],
    ids=["tree", "forest", "boosting", "logistic", "histograms", "rbf", "poly"],
)
def test_classifiers(classifier, labels):
    ranks = np.argsort(np.argsort(TARGET))
    classifier.fit(TRAIN, np.array(labels)[ranks * len(labels) // len(ranks)])
    model = to_onnx(classifier, TRAIN, options={"zipmap": False})
    check_export(model, TEST, [classifier.predict(TEST), classifier.predict_proba(TEST)])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("classifier", [svm.SVC(kernel="sigmoid"), svm.LinearSVC()], ids=repr)
def test_classifiers_without_probabilities(classifier, classes):
    classifier.fit(TRAIN, np.digitize(TARGET, [0, 2][: classes - 1]))
    options = {"zipmap": False} if isinstance(classifier, svm.SVC) else None
    check_export(to_onnx(classifier, TRAIN, options=options), TEST, [classifier.predict(TEST)])


@pytest.mark.parametrize(
    "regressor",
    [
        ensemble.ExtraTreesRegressor(**FEW),
        ensemble.GradientBoostingRegressor(**FEW),
        linear_model.Ridge(),
        svm.SVR(),
        svm.SVR(kernel="linear"),
        svm.OneClassSVM(),
    ],
    ids=repr,
)
def test_regressors(regressor):
    regressor.fit(TRAIN, TARGET)
    check_export(to_onnx(regressor, TRAIN), TEST, [regressor.predict(TEST)])


def test_a_forest_with_missing_values_and_two_targets():
    """skl2onnx forgets where such a forest sends NaN, and sends it right, like a large number."""
    forest = ensemble.RandomForestRegressor(**FEW).fit(TRAIN, np.c_[TARGET, TRAIN[:, 0]])
    x = with_holes(TEST)
    check_export(to_onnx(forest, TRAIN), x, [forest.predict(np.nan_to_num(x, nan=1e30))])


def test_rbf_far_from_the_origin():
    train, test = TRAIN + 1000, TEST + 1000
    regressor = svm.SVR(gamma=1).fit(train, TARGET)
    check_export(to_onnx(regressor, train), test, [regressor.predict(test)])


@pytest.mark.parametrize(
    "step",
    [
        preprocessing.RobustScaler(),
        preprocessing.Normalizer("l1"),
        preprocessing.Normalizer("l2"),
        preprocessing.Binarizer(threshold=0.3),
        SelectKBest(k=2),
    ],
    ids=repr,
)
def test_preprocessing(step):
    pipeline = make_pipeline(impute.SimpleImputer(), step).fit(with_holes(TRAIN), TARGET > 0)
    check_export(to_onnx(pipeline, TRAIN), with_holes(TEST), [pipeline.transform(with_holes(TEST))])


@pytest.mark.parametrize(
    "encoder", [preprocessing.OneHotEncoder(sparse_output=False), preprocessing.OrdinalEncoder()]
)
def test_encoders(encoder):
    x = np.array([["a", "x"], ["b", "y"], ["c", "x"]], object)
    model = to_onnx(encoder.fit(x), initial_types=[("X", data_types.StringTensorType([None, 2]))])
    check_export(model, x, [encoder.transform(x)])


def test_maps_in_and_out():
    rows = [{"u": 1.0, "v": 2.0}, {"v": -1.0}, {"w": 3.0}]
    pipeline = make_pipeline(DictVectorizer(), linear_model.LogisticRegression())
    pipeline.fit(rows, ["x", "y", "z"])
    key, item = data_types.StringTensorType([1]), data_types.FloatTensorType([])
    model = to_onnx(pipeline, initial_types=[("X", data_types.DictionaryType(key, item))])
    row = {"w": 2.0, "u": 0.5, "unseen": 9.0}
    expected = dict(zip("xyz", pipeline.predict_proba([row])[0].astype(np.float32), strict=True))
    check_model(model, {"X": row}, [np.array(["z"], object), [expected]], rtol=1e-4)


def test_neighbours_by_onnxruntimes_distances():
    classifier = neighbors.KNeighborsClassifier(3).fit(TRAIN, np.int64(TARGET > 0))
    model = to_onnx(classifier, TRAIN, options={"zipmap": False, "optim": "cdist"})
    check_export(model, TEST, [classifier.predict(TEST), classifier.predict_proba(TEST)])


DOCUMENTS = np.array(["The cat sat.", "the dog, THE cat", "Dogs bark at 10", "cat; dog"], object)
UNSEEN = np.array(["the cat sat, the cat", "", "unheard of", "bark DOG bark"], object)


@pytest.mark.parametrize(
    "vectorizer",
    [text.CountVectorizer(), text.TfidfVectorizer(), text.TfidfVectorizer(ngram_range=(1, 2))],
    ids=repr,
)
def test_text(vectorizer):
    declared = [("X", data_types.StringTensorType([None]))]
    model = to_onnx(vectorizer.fit(DOCUMENTS), initial_types=declared, options={"locale": "C"})
    check_export(model, UNSEEN, [vectorizer.transform(UNSEEN).toarray()])


def test_a_text_classifier_with_every_default():
    pipeline = make_pipeline(text.TfidfVectorizer(), linear_model.LogisticRegression())
    pipeline.fit(DOCUMENTS, ["x", "y", "z", "y"])
    model = to_onnx(pipeline, initial_types=[("X", data_types.StringTensorType([None, 1]))])
    labels, maps = ir.run(frontend.convert(model), {"X": UNSEEN[:, None]}).values()
    assert labels.tolist() == pipeline.predict(UNSEEN).tolist()
    rows = pipeline.predict_proba(UNSEEN).astype(np.float32)
    assert_close(maps, [dict(zip("xyz", row, strict=True)) for row in rows], rtol=1e-4)


def test_columns_treated_apart():
    columns = compose.make_column_transformer(
        (preprocessing.MinMaxScaler(), [0]),
        (preprocessing.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"), [1]),
    )
    pipeline = make_pipeline(columns, linear_model.Ridge()).fit(TRAIN, TARGET)
    check_export(to_onnx(pipeline, TRAIN), TEST, [pipeline.predict(TEST)])
