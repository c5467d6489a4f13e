"""What ONNX means: a translator for each version of each operator, and the walk over a model."""

from opsets.engine.node import Node
from opsets.engine.registry import Translators, translates

__all__ = ["Node", "Translators", "translates"]
