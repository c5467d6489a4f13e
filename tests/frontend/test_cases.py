import pytest

from tests.support import check_model
from tests.support.cases import CASES, load_case


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path):
    model, runs = load_case(path)
    for feeds, expected in runs:
        check_model(model, feeds, [expected[output.name] for output in model.graph.output])
