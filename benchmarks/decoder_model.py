"""A decoder in the shape of Llama, spelled as PyTorch's exporter spells one.

Batch and lengths are open, each layer has a cache, and each size is computed from a Shape.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

_HALF, _FLOAT = TensorProto.FLOAT16, TensorProto.FLOAT
_END = 2**63 - 1


@dataclass(frozen=True)
class Dimensions:
    """By default, those of 7 billion parameters."""

    layers: int = 32
    heads: int = 32
    head: int = 128
    hidden: int = 11008
    words: int = 32000

    @property
    def width(self) -> int:
        return self.heads * self.head


class _Writer:
    def __init__(self, dimensions: Dimensions) -> None:
        self.d = dimensions
        self.nodes: list[Any] = []
        self.weights: list[TensorProto] = []
        self.bytes = 0

    def op(self, operator: str, *operands: Any, name: str = "", **attributes: Any) -> str:
        """An operand that is not a name becomes a Constant node."""
        inputs = [
            x if isinstance(x, str) else self.op("Constant", value=_tensor(x)) for x in operands
        ]
        label = f"/{operator}_{len(self.nodes)}"
        name = name or f"{label}_output_0"
        self.nodes.append(helper.make_node(operator, inputs, [name], label, **attributes))
        return name

    def weight(self, *shape: int) -> str:
        tensor = TensorProto(name=f"weight_{len(self.weights)}", dims=shape, data_type=_HALF)
        tensor.data_location, length = tensor.EXTERNAL, 2 * int(np.prod(shape))
        for key, value in {"location": "weights", "offset": self.bytes, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.weights.append(tensor)
        self.bytes += length
        return tensor.name

    def scale(self) -> str:
        """It stays inside the model, since onnxruntime's shape inference reads it."""
        ones = np.ones(self.d.width, np.float16)
        self.weights.append(numpy_helper.from_array(ones, f"scale_{len(self.weights)}"))
        return self.weights[-1].name

    def size(self, x: str, axis: int) -> str:
        return self.op("Gather", self.op("Shape", x), axis, axis=0)

    def reshape(self, x: str, *sizes: str | int) -> str:
        parts = (self.op("Unsqueeze", n, [0]) if isinstance(n, str) else [n] for n in sizes)
        return self.op("Reshape", x, self.op("Concat", *parts, axis=0))

    def linear(self, x: str, inputs: int, outputs: int, name: str = "") -> str:
        return self.op("MatMul", x, self.weight(inputs, outputs), name=name)

    def norm(self, x: str) -> str:
        wide = self.op("Cast", x, to=_FLOAT)
        mean = self.op("ReduceMean", self.op("Pow", wide, np.float32(2)), axes=[-1])
        root = self.op("Sqrt", self.op("Add", mean, np.float32(1e-5)))
        normal = self.op("Mul", wide, self.op("Div", np.float32(1), root))
        return self.op("Mul", self.scale(), self.op("Cast", normal, to=_HALF))

    def rotate(self, x: str, cos: str, sin: str) -> str:
        middle = self.op("Div", self.size(x, 3), 2)
        low = self.op("Slice", x, [0], self.op("Unsqueeze", middle, [0]), [3], [1])
        high = self.op("Slice", x, self.op("Unsqueeze", middle, [0]), [_END], [3], [1])
        turned = self.op("Concat", self.op("Neg", high), low, axis=-1)
        return self.op("Add", self.op("Mul", x, cos), self.op("Mul", turned, sin))

    def attention(self, x: str, layer: int, mask: str, cos: str, sin: str) -> str:
        d, batch, length = self.d, self.size(x, 0), self.size(x, 1)
        projected = [self.linear(x, d.width, d.width) for _ in "qkv"]
        split = [self.reshape(y, batch, length, d.heads, d.head) for y in projected]
        q, k, v = (self.op("Transpose", y, perm=[0, 2, 1, 3]) for y in split)
        q, k = self.rotate(q, cos, sin), self.rotate(k, cos, sin)
        k = self.op("Concat", f"past.{layer}.key", k, axis=2, name=f"present.{layer}.key")
        v = self.op("Concat", f"past.{layer}.value", v, axis=2, name=f"present.{layer}.value")
        scores = self.op("MatMul", q, self.op("Transpose", k, perm=[0, 1, 3, 2]))
        seen = self.op("Slice", mask, [0], self.op("Unsqueeze", self.size(k, 2), [0]), [3], [1])
        scores = self.op("Add", self.op("Mul", scores, np.float16(d.head**-0.5)), seen)
        weights = self.op("Softmax", self.op("Cast", scores, to=_FLOAT), axis=-1)
        mixed = self.op("MatMul", self.op("Cast", weights, to=_HALF), v)
        joined = self.reshape(self.op("Transpose", mixed, perm=[0, 2, 1, 3]), batch, length, -1)
        return self.linear(joined, d.width, d.width)

    def feed_forward(self, x: str) -> str:
        gate, up = (self.linear(x, self.d.width, self.d.hidden) for _ in range(2))
        gated = self.op("Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), up)
        return self.linear(gated, self.d.hidden, self.d.width)

    def decoder(self) -> None:
        d, past = self.d, self.size("past.0.key", 2)
        total = self.op("Add", past, self.size("input_ids", 1))
        positions = self.op("Unsqueeze", self.op("Range", past, total, 1), [1])
        ahead = self.op("Greater", self.op("Range", 0, total, 1), positions)
        mask = self.op("Where", ahead, np.float16(-65504), np.float16(0))
        mask = self.op("Unsqueeze", mask, [0, 1])
        rates = np.tile(1e4 ** -np.linspace(0, 1, d.head // 2, False, dtype=np.float32), 2)
        angles = self.op("Mul", self.op("Cast", positions, to=_FLOAT), rates)
        cos, sin = (self.op("Cast", self.op(wave, angles), to=_HALF) for wave in ("Cos", "Sin"))
        x = self.op("Gather", self.weight(d.words, d.width), "input_ids")
        for layer in range(d.layers):
            x = self.op("Add", x, self.attention(self.norm(x), layer, mask, cos, sin))
            x = self.op("Add", x, self.feed_forward(self.norm(x)))
        self.linear(self.norm(x), d.width, d.words, "logits")


def _tensor(numbers: Any) -> TensorProto:
    return numpy_helper.from_array(np.asarray(numbers))


def write_decoder(folder: Path, d: Dimensions) -> Path:
    """Its matrices are float16 zeros, in a sparse file that takes no room."""
    writer, port = _Writer(d), helper.make_tensor_value_info
    writer.decoder()
    inputs = [port("input_ids", TensorProto.INT64, ["batch", "length"])]
    outputs = [port("logits", _HALF, ["batch", "length", d.words])]
    for cache in (f"{layer}.{part}" for layer in range(d.layers) for part in ("key", "value")):
        inputs.append(port(f"past.{cache}", _HALF, ["batch", d.heads, "past", d.head]))
        outputs.append(port(f"present.{cache}", _HALF, ["batch", d.heads, None, d.head]))
    graph = helper.make_graph(writer.nodes, "decoder", inputs, outputs, writer.weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    with (folder / "weights").open("wb") as file:
        file.truncate(writer.bytes)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"
