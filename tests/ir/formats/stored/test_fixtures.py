"""What earlier releases stored must open, and mean the same."""

import json
from functools import cache

import pytest

import ir
from ir.formats.stored.graphs import OPS
from tests.support import assert_close
from tests.support.stored_fixtures import FIXTURES, TOLERANCE, op_names, open_fixture, signature
from tests.support.storing import reloaded

FOLDERS = sorted(FIXTURES.iterdir())
each_fixture = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
opened = cache(open_fixture)


@each_fixture
def test_it_gives_its_stored_outputs(folder):
    graph, feeds, outputs = opened(folder)
    assert_close(ir.run(reloaded(graph), feeds), outputs, **TOLERANCE)


def extends(new, old):
    """Whether a schema has all that an older one had, and demands no more."""
    if isinstance(old, dict):
        same_demands = isinstance(new, dict) and new.get("required") == old.get("required")
        return same_demands and all(key in new and extends(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return isinstance(new, list) and all(any(extends(x, item) for x in new) for item in old)
    return new == old


@each_fixture
def test_no_attribute_has_changed_its_name_type_choices_or_default(folder):
    released = json.loads((folder / "attributes.json").read_text("utf-8"))
    assert set(released) == op_names(opened(folder)[0])
    assert [op for op, old in released.items() if not extends(signature(op), old)] == []


@pytest.mark.parametrize(
    ("was", "now"),
    [('"axes"', '"axis"'), ('"prod"', '"product"'), ('"default": false', '"default": true')],
)
def test_such_a_change_would_be_noticed(was, now):
    changed = json.loads(json.dumps(signature("reduce")).replace(was, now))
    assert not extends(changed, signature("reduce"))


def test_every_op_is_in_a_fixture():
    absent = set(OPS).difference(*(op_names(opened(folder)[0]) for folder in FOLDERS))
    assert not absent, "run `python -m tests.support.stored_fixtures NAME`, with a new name"
