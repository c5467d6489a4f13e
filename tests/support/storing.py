"""Sending graphs through files, and editing the files.

The whole suite: onnx-frontend conformance --backend tests.support.storing:Backend \\
    --skip-list tests/skip_list.toml
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import attrs
import numpy as np

import frontend
import ir

KEY, CHECKSUM = "onnx_frontend.graph", "onnx_frontend.sha256"


def reloaded(graph):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        ir.save(graph, path := Path(folder, "graph.safetensors"))
        loaded = ir.load(path)
    assert laid_out(loaded) == laid_out(graph)
    return loaded


Backend = frontend.as_backend(lambda graph, device: partial(ir.run, reloaded(graph)))


def laid_out(x):
    """All that a graph holds, as data that compares by value."""
    match x:
        case ir.Graph():
            number = {v: i for i, v in enumerate(v for node in x.nodes for v in node.outputs)}
            nodes = [
                (n.op, [number[v] for v in n.inputs], [(v.name, v.type) for v in n.outputs])
                for n in x.nodes
            ]
            ports = [[(k, number[v]) for k, v in p.items()] for p in (x.inputs, x.outputs)]
            origins = [node.origin for node in x.nodes]
            return (
                laid_out(nodes),
                origins,
                ports,
                x.name,
                x.constraints,
                laid_out(dict(x.metadata)),
            )
        case ir.Op():
            stored = attrs.filters.exclude(attrs.fields(ir.ops.Constant).source)
            return type(x), laid_out(attrs.asdict(x, recurse=False, filter=stored))
        case np.ndarray():
            return x.dtype, x.shape, x.tolist() if x.dtype == object else x.tobytes()
        case list() | tuple():
            return type(x), list(map(laid_out, x))
        case dict():
            return [(key, laid_out(item)) for key, item in x.items()]
        case float():
            return float(x).hex()
    return x


def unpacked(content):
    """A file's header, its graph's JSON and its tensors' bytes."""
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    return header, json.loads(header["__metadata__"][KEY]), content[end:]


def packed(header, document, data, checksum=False):
    metadata = {**(header["__metadata__"] if checksum else {}), KEY: json.dumps(document)}
    text = json.dumps({**header, "__metadata__": metadata}).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + data
