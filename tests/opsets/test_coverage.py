import pytest
from onnx import defs

from opsets.engine.registry import registered, translates
from tests.support.checking import CHECKED

SCHEMAS = {
    (schema.domain, schema.name, schema.since_version)
    for schema in defs.get_all_schemas_with_history()
    if schema.domain in ("", "ai.onnx.ml")
}


def test_every_schema_version_is_claimed():
    assert len(SCHEMAS) == 645 + 25
    assert sorted(SCHEMAS - set(registered())) == []


def test_no_version_is_claimed_that_does_not_exist():
    for domain, operator, version in set(registered()) - SCHEMAS:
        if domain in ("", "ai.onnx.ml"):
            assert not defs.has(operator, version, domain), (operator, version)


def test_a_version_cannot_be_claimed_twice():
    assert ("", "Add", 14) in registered()
    with pytest.raises(ValueError, match="Add-14 already has a translator"):
        translates("Add", 14)(lambda b, node: node.input(0))


@pytest.mark.whole_run
def test_every_schema_version_was_held_to_an_expected_value():
    assert sorted(SCHEMAS - CHECKED) == []
