"""The suite as stored graphs, for a backend in another language."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ir
from frontend.conformance.running import Outcome, Result
from frontend.conformance.skip_list import ConformanceError, installed_onnx
from frontend.conformance.suite import Suite
from frontend.onnx_backend import Program, as_backend
from ir.core.files import atomic_write, require_folder
from ir.core.op import as_tuple

INDEX = "index.json"
_DRAFT = ".draft-"


def require_unused(folder: Path) -> None:
    """Tests that are left from another export would be taken for part of this one."""
    require_folder(folder)
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise ConformanceError(f"{folder} is in use; an export needs a new or empty folder")


class ExportingSuite(Suite):
    """Each test is legalized, stored, loaded and run. If it passes so, it stays in ``folder``."""

    def __init__(self, folder: Path, target: ir.Target | None) -> None:
        super().__init__(as_backend(self._store), on_pass=self._store_run)
        self._folder, self._target = folder, target

    def run(self, name: str) -> None:
        self._draft = Path(tempfile.mkdtemp(prefix=_DRAFT, dir=self._folder), name)
        self._draft.mkdir()
        self._runs: list[dict[str, Any]] = []
        try:
            super().run(name)
            (self._draft / "test.json").write_text(json.dumps({"runs": self._runs}), "utf-8")
            self._draft.rename(self._folder / name)
        finally:
            shutil.rmtree(self._draft.parent, ignore_errors=True)

    def _store(self, graph: ir.Graph, device: str) -> Program:
        path = self._draft / "graph.safetensors"
        ir.save(ir.legalize(graph, self._target) if self._target else graph, path)
        self._stored = ir.load(path)
        return partial(self._run_stored, graph)

    def _run_stored(self, original: ir.Graph, feeds: Mapping[str, Any]) -> Mapping[str, Any]:
        self._feeds = _in_dtypes(feeds, self._stored.inputs)
        return _in_dtypes(ir.run(self._stored, self._feeds), original.outputs)

    def _store_run(self, expected: Sequence[Any], rtol: float, atol: float) -> None:
        graph = self._stored
        outputs = _in_dtypes(dict(zip(graph.outputs, expected, strict=True)), graph.outputs)
        files = {role: f"{role}_{len(self._runs)}.safetensors" for role in ("inputs", "outputs")}
        ir.save(as_constants(self._feeds, graph.inputs), self._draft / files["inputs"])
        ir.save(as_constants(outputs, graph.outputs), self._draft / files["outputs"])
        self._runs.append({**files, "rtol": rtol, "atol": atol})


def write_index(folder: Path, results: Sequence[Result]) -> int:
    """List the tests, and count them. What a lost test left there is removed."""
    written = [result.name for result in results if result.outcome is Outcome.PASSED]
    left_out = {r.name: r.reason for r in results if r.outcome is not Outcome.PASSED}
    for draft in folder.glob(f"{_DRAFT}*"):
        shutil.rmtree(draft)
    index = {"format": 1, "onnx": installed_onnx(), "tests": written, "left_out": left_out}
    with atomic_write(folder / INDEX) as file:
        file.write(json.dumps(index, indent=1).encode())
    return len(written)


def as_constants(values: Mapping[str, Any], ports: Mapping[str, ir.Value]) -> ir.Graph:
    """A graph with no inputs that gives the values.

    A builder would merge equal tensors, and each is to be stored under its own name.
    """
    nodes: list[ir.Node] = []

    def emit(op: ir.Op, name: str, *operands: ir.Value) -> ir.Value:
        nodes.append(ir.Node(op, operands, as_tuple(op.infer(ir.Builder(), *operands)), None))
        nodes[-1].outputs[0].name = name
        return nodes[-1].outputs[0]

    def constant(name: str, value: Any, type: ir.Type) -> ir.Value:
        match type:
            case ir.TensorType():
                return emit(ir.ops.Constant(np.array(value, type.dtype)), name)
            case ir.SequenceType():
                items = [constant(f"{name}/{i}", x, type.element) for i, x in enumerate(value)]
                return emit(ir.ops.SequenceOf(type.dtype), name, *items)
            case ir.OptionalType() if value is None:
                return emit(ir.ops.OptionalEmpty(type.element), name)
            case ir.OptionalType():
                return emit(ir.ops.OptionalOf(), name, constant(name, value, type.element))
        raise ConformanceError(f"{name!r} is a map, which cannot be stored as a constant")

    outputs = {name: constant(name, value, ports[name].type) for name, value in values.items()}
    return ir.Graph(nodes, {}, outputs, name="values")


def _in_dtypes(values: Mapping[str, Any], ports: Mapping[str, ir.Value]) -> dict[str, Any]:
    """A target may have retyped the graph's inputs and outputs."""

    def cast(value: Any, port: ir.Value) -> Any:
        if isinstance(value, list | tuple):
            return [cast(item, port) for item in value]
        return None if value is None else np.asarray(value).astype(port.dtype, copy=False)

    return {name: cast(value, ports[name]) for name, value in values.items()}
