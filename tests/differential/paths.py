"""The ways through the product. Each takes a converted graph to a function of the feeds."""

import pkgutil
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import frontend
import ir
from frontend.backends import BUILT_IN
from ir.passes.legalize import lower
from tests.differential import oracle
from tests.support.checking import run_held_to_types


class Path(NamedTuple):
    prepare: Callable
    ends_in_onnxruntime: bool = False


def optimised(graph):
    return lambda feeds: list(ir.run(graph, feeds).values())


def plain(graph):
    """Op by op, with every value held to its static dtype and shape."""
    return lambda feeds: list(run_held_to_types(graph, feeds).values())


def on_backend(name, graph):
    run = pkgutil.resolve_name(BUILT_IN[name]).build(graph, "CPU")
    return lambda feeds: list(run(feeds).values())


PATHS = {
    "plain": Path(plain),
    "optimised": Path(optimised),
    "decomposed": Path(lambda graph: plain(ir.decompose(graph))),
    "recognized": Path(lambda graph: plain(ir.recognize(ir.decompose(graph)))),
    "simplified": Path(lambda graph: plain(ir.simplify(graph))),
    "core": Path(lambda graph: plain(lower(graph, ir.Target(ir.ops.CORE)))),
    "exported": Path(lambda graph: oracle.load(frontend.to_onnx(graph)), ends_in_onnxruntime=True),
}
ON_REQUEST = {name: Path(partial(on_backend, name)) for name in BUILT_IN}
"""These need an extra."""
