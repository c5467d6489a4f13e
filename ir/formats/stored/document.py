"""``save`` and ``load``."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from attrs import frozen

from ir.core.collector import rare_collections
from ir.core.errors import VerificationError
from ir.core.files import atomic_write
from ir.core.graph import Graph, Origin
from ir.core.mapped import map_bytes
from ir.formats.stored import container
from ir.formats.stored.codec import Json
from ir.formats.stored.compounds import Record, Verbatim, at
from ir.formats.stored.errors import FormatError, MisfitError
from ir.formats.stored.graphs import GraphReader, GraphWriter
from ir.formats.stored.tensors import TensorReader
from ir.passes.verifier import verify

FORMAT = 1
KEY, CHECKSUM_KEY = "onnx_frontend.graph", "onnx_frontend.sha256"

_DEEPEST = 400  # a subgraph takes four levels, and subgraphs nest 64 deep


@frozen
class _Document:
    format: int
    graph: Verbatim
    origins: tuple[Origin, ...]
    custom_ops: Verbatim


DOCUMENT = Record(_Document)


def save(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Store the graph as one safetensors file, which replaces ``path`` only once it is whole."""
    if not isinstance(graph, Graph):
        raise TypeError(f"save takes an ir.Graph, not a {type(graph).__name__}")
    with _explained(f"graph {graph.name!r} cannot be stored"), rare_collections():
        writer = GraphWriter()
        stored = writer.graph(graph)
        parts = _Document(FORMAT, stored, tuple(writer.origins), Verbatim(writer.custom_ops))
        document = DOCUMENT.write(parts, writer)
        _require_shallow(document)
        text = json.dumps(document, separators=(",", ":"), allow_nan=False)
        with atomic_write(Path(path)) as file:
            metadata = {KEY: text, CHECKSUM_KEY: _checksum(text)}
            container.write(file, metadata, writer.tensors.tensors)


def load(path: str | os.PathLike[str]) -> Graph:
    """The verified graph that a file stores. Its weights are mapped, and read only when used."""
    with _explained(f"{os.fspath(path)!r} cannot be loaded"), rare_collections():
        metadata, tensors = container.read(map_bytes(Path(path).absolute()))
        parts: _Document = DOCUMENT.read(_document_in(metadata), None)
        reader = GraphReader(TensorReader(tensors), parts.origins, parts.custom_ops)
        graph: Graph = at("graph", lambda json, _: reader.graph(json), parts.graph, None)
        # Last, so that a fault that has a name is called by it.
        verify(graph)
        if metadata.get(CHECKSUM_KEY) not in (None, _checksum(metadata[KEY])):
            raise FormatError(
                f"its graph was damaged or edited; after an edit, remove {CHECKSUM_KEY!r} "
                "from the metadata"
            )
        return graph


def _document_in(metadata: Mapping[str, Any]) -> Json:
    if not isinstance(metadata.get(KEY), str):
        raise FormatError(f"it holds tensors but no graph: its metadata has no {KEY!r}")
    document = container.parse_json(metadata[KEY], "its graph")
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise FormatError("its graph does not say which format it has")
    if version > FORMAT:
        raise FormatError(
            f"it has format {version}, which is newer than format {FORMAT} of this release; "
            "upgrade onnx-frontend"
        )
    _require_shallow(document)
    return document


def _require_shallow(document: Json) -> None:
    level = [document]
    for _ in range(_DEEPEST):
        parts = (part for x in level for part in (x.values() if isinstance(x, dict) else x))
        level = [part for part in parts if isinstance(part, dict | list)]
    if level:
        raise FormatError(f"it is nested too deeply: its JSON may have {_DEEPEST} levels")


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except MisfitError as error:
        raise FormatError(f"{failure}: {error.explain()}") from error.__cause__
    except (FormatError, VerificationError) as error:
        raise FormatError(f"{failure}: {error.message}") from error.__cause__
    except RecursionError:
        raise FormatError(f"{failure}: it is nested too deeply") from None
