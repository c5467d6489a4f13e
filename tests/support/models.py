"""Making small models."""

import numpy as np
import pytest
from attrs import frozen
from onnx import helper, numpy_helper, parser

from opsets.engine.schema import versions_of

STANDARD_OPSET = 21


@frozen
class Fed:
    """An operand that is fed under another declared shape: names, or None for an unknown rank."""

    array: np.ndarray
    shape: tuple | None


def every_version(operator, *, domain="", since=1, before=1000):
    """Parameterize a test's ``version`` over the operator's schemas."""
    versions = [v for v in versions_of(operator, domain) if since <= v < before]
    assert versions, f"{operator} has no such version"
    return pytest.mark.parametrize("version", versions)


def node_model(operator, version, inputs, *, outputs=1, constant=(), domain="", **attributes):
    """A model of one node, and its feeds.

    An input is an array, a ``Fed``, a list of arrays for a sequence, or None if it is omitted.
    Those at the positions in ``constant`` become initializers.
    """
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    declared, initializers, feeds = [], [], {}
    for position, (name, x) in enumerate(zip(names, inputs, strict=True)):
        if x is None:
            continue
        if position in constant:
            initializers.append(numpy_helper.from_array(np.asarray(x), name))
        elif isinstance(x, list):
            code = helper.np_dtype_to_tensor_dtype(x[0].dtype)
            declared.append(helper.make_tensor_sequence_value_info(name, code, None))
            feeds[name] = x
        else:
            array = feeds[name] = np.asarray(x.array if isinstance(x, Fed) else x)
            shape = x.shape if isinstance(x, Fed) else array.shape
            code = helper.np_dtype_to_tensor_dtype(array.dtype)
            declared.append(helper.make_tensor_value_info(name, code, shape))
    results = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(operator, names, results, "tested", domain=domain, **attributes)
    untyped = list(map(helper.make_empty_tensor_value_info, results))
    graph = helper.make_graph([node], "test", declared, untyped, initializers)
    imports = [helper.make_opsetid(*e) for e in {"": STANDARD_OPSET, domain: version}.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=11), feeds


def from_text(graph, opset=STANDARD_OPSET, **domains):
    """A model from a graph, and any functions after it, in ONNX's text syntax."""
    imports = ", ".join(f'"{name}": {v}' for name, v in {"": opset, **domains}.items())
    return parser.parse_model(f"<ir_version: 11, opset_import: [{imports}]> {graph}")
