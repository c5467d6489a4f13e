"""What the tests share."""

from tests.support.checking import assert_close, check, check_model, run, run_typed
from tests.support.models import Fed, every_version, from_text, node_model
from tests.support.oracles import onnxruntime_outputs

__all__ = [
    "Fed",
    "assert_close",
    "check",
    "check_model",
    "every_version",
    "from_text",
    "node_model",
    "onnxruntime_outputs",
    "run",
    "run_typed",
]
