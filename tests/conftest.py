import os

import pytest
from hypothesis import HealthCheck, settings

from opsets.engine.node import Node

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _translators_read_their_whole_schema():
    """In tests, a translator must read even the attributes and inputs that a node leaves out."""
    unread_of_given = Node._unread

    def unread(node):
        schema = node._schema
        everything = (*schema.attribute_types, *schema.inputs.optional) if schema else ()
        missed = [what for what in everything if what not in node._read]
        assert not missed, f"the translator never reads these attributes or inputs: {missed}"
        return unread_of_given(node)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Node, "_unread", unread)
        yield


def pytest_collection_modifyitems(config, items):
    """Tests of the whole run go last, and only where one process runs all the others."""
    last = [item for item in items if item.get_closest_marker("whole_run")]
    items[:] = [item for item in items if item not in last]
    everything = config.args_source is pytest.Config.ArgsSource.TESTPATHS
    if everything and not config.option.keyword and not hasattr(config, "workerinput"):
        items += last
    else:
        config.hook.pytest_deselected(items=last)
