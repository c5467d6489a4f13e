"""Running a model, and holding it to its expected values and to its static types."""

import numpy as np

import frontend
import ir
from ir.core import dims, dtypes
from ir.core.types import VARYING
from opsets.engine.schema import canonical_domain, find_schema
from tests.support.models import node_model

CHECKED = set()
"""The domain, operator and version of each node that has been held to an expected value."""

_TOLERANCES = {dtypes.FLOAT16: 1e-3, dtypes.BFLOAT16: 8e-3, dtypes.FLOAT64: 1e-12}


def check(operator, version, inputs, expected, *, rtol=None, atol=None, **options):
    """Test one node. ``expected`` is a value, or a tuple of them; options are ``node_model``'s."""
    expected = expected if isinstance(expected, tuple) else (expected,)
    model, feeds = node_model(operator, version, inputs, outputs=len(expected), **options)
    return check_model(model, feeds, expected, rtol=rtol, atol=atol)


def check_model(model, feeds, expected, *, rtol=None, atol=None):
    """Test a model, as converted and as decomposed. Returns the graph."""
    graph = frontend.convert(model, unsupported_dtypes="keep")
    for form in (graph, ir.decompose(graph)):
        for outputs in (run_typed(form, feeds), ir.run(form, feeds)):
            assert_close(list(outputs.values()), list(expected), rtol=rtol, atol=atol)
    opsets = {canonical_domain(entry.domain): entry.version for entry in model.opset_import}
    for node in model.graph.node:
        domain = canonical_domain(node.domain)
        if schema := find_schema(domain, node.op_type, opsets.get(domain, 0)):
            CHECKED.add((domain, node.op_type, schema.version))
    return graph


def run(operator, version, inputs, **options):
    """The outputs of one node, as a list."""
    model, feeds = node_model(operator, version, inputs, **options)
    return list(run_typed(frontend.convert(model, unsupported_dtypes="keep"), feeds).values())


def run_typed(graph, feeds):
    """``ir.run``, checking the graph, and every value against its static type."""
    ir.verify(graph)
    return run_held_to_types(graph, feeds)


def run_held_to_types(graph, feeds):
    sizes = {}
    return ir.run(graph, feeds, observe=lambda value, x: _assert_type(value, value.type, x, sizes))


def _assert_type(value, type, found, sizes):
    if isinstance(type, ir.TensorType):
        assert isinstance(found, np.ndarray), (value, found)
        assert found.dtype == type.dtype, (value, found.dtype)
        for size, number in zip(type.shape or (), found.shape, strict=type.shape is not None):
            if size != VARYING:
                if (atom := dims.as_atom(size)) and not atom.args:
                    sizes.setdefault(atom.name, number)
                assert dims.evaluate(size, sizes) == number, (value, found.shape, sizes)
    elif isinstance(type, ir.OptionalType):
        if found is not None:
            _assert_type(value, type.element, found, sizes)
    else:
        for item in found.values() if isinstance(type, ir.MapType) else found:
            _assert_type(value, type.element, item, sizes)


def assert_close(found, expected, *, rtol=None, atol=None):
    """The same structure, dtypes and shapes. Floats are close, and all else is equal."""
    if expected is None:
        assert found is None
    elif isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_close(list(found.values()), list(expected.values()), rtol=rtol, atol=atol)
    elif isinstance(expected, list):
        assert isinstance(found, list)
        for one, other in zip(found, expected, strict=True):
            assert_close(one, other, rtol=rtol, atol=atol)
    else:
        expected = np.asarray(expected)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if expected.dtype not in dtypes.FLOATS:
            np.testing.assert_array_equal(found, expected)
            return
        rtol = _TOLERANCES.get(expected.dtype, 1e-5) if rtol is None else rtol
        atol = rtol / 10 if atol is None else atol
        np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol, atol)
