"""Stored graphs that every later release must open: python -m tests.support.stored_fixtures NAME

That writes the fixture NAME, with each op that no other fixture holds. Never write again one that
has been released. The ops come from ONNX's suite, with its inputs and outputs, or from ``EXTRAS``.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

import frontend
import ir
from frontend.conformance import SkipList
from frontend.conformance.exporting import as_constants
from frontend.onnx_backend import named_feeds
from ir.formats.stored.graphs import OPS, attributes_of
from ir.passes.rewriter import Rewriter
from tests.support.stored_extras import EXTRAS

TESTS = Path(__file__).parents[1]
FIXTURES = TESTS / "ir" / "formats" / "stored" / "fixtures"
TOLERANCE = {"rtol": 1e-3, "atol": 1e-6}


def open_fixture(folder):
    """The graph, its feeds and its outputs."""
    graph, *data = (ir.load(folder / f"{n}.safetensors") for n in ("graph", "inputs", "outputs"))
    return graph, *map(ir.run, data)


def op_names(graph):
    return {node.op.name for node in graph.walk()}


def signature(name):
    """The schema of an op's attributes."""
    return attributes_of(OPS[name]).schema({})


def _suite_cases():
    with warnings.catch_warnings(action="ignore"):
        tests = load_model_tests(kind="node")
    off = SkipList.read(TESTS / "skip_list.toml").assign([test.name for test in tests])
    for test in tests:
        if test.name in off or "_expanded" in test.name:
            continue
        inputs, outputs = (
            [numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in values]
            for values in test.data_sets[0]
        )
        graph = frontend.convert(test.model, unsupported_dtypes="keep")
        data = named_feeds(graph, inputs), dict(zip(graph.outputs, outputs, strict=True))
        yield test.name, graph, *data
        yield f"{test.name}_decomposed", ir.decompose(graph), *data


def _cost(case):
    """Roughly the bytes that a case adds."""
    name, graph, feeds, outputs = case
    arrays = [x for x in (*feeds.values(), *outputs.values()) if isinstance(x, np.ndarray)]
    return sum(array.nbytes for array in arrays) + 300 * len(list(graph.walk())), name


def write_fixture(folder):
    others = [path for path in FIXTURES.glob("*/") if path != folder]
    wanted = set(OPS).difference(*(op_names(open_fixture(path)[0]) for path in others))
    cases = [(extra.__name__, *extra()) for extra in EXTRAS] + sorted(_suite_cases(), key=_cost)
    b, results, all_feeds, all_outputs, held = ir.Builder("every_op"), {}, {}, {}, set()
    for name, graph, feeds, outputs in cases:
        if not op_names(graph) & wanted - held:
            continue
        held |= op_names(graph)
        arguments = [b.input(f"{name}/{n}", value.type) for n, value in graph.inputs.items()]
        made = Rewriter().inline(b, graph, arguments)
        results |= {f"{name}/{n}": value for n, value in zip(graph.outputs, made, strict=True)}
        all_feeds |= {f"{name}/{n}": x for n, x in feeds.items()}
        all_outputs |= {f"{name}/{n}": x for n, x in outputs.items()}
    graph = b.finish(results)
    folder.mkdir(parents=True, exist_ok=True)
    ir.save(graph, folder / "graph.safetensors")
    ir.save(as_constants(all_feeds, graph.inputs), folder / "inputs.safetensors")
    ir.save(as_constants(all_outputs, graph.outputs), folder / "outputs.safetensors")
    lines = [f"{json.dumps(n)}: {json.dumps(signature(n))}" for n in sorted(op_names(graph))]
    (folder / "attributes.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
    return sorted(wanted - op_names(graph))


if __name__ == "__main__":
    if absent := write_fixture(FIXTURES / sys.argv[1]):
        sys.exit(f"add cases to tests/support/stored_extras.py for: {', '.join(absent)}")
