"""The reader of protobuf's framing is held to protobuf's own result.

For a long run: FRAMING_TRIALS=200000 pytest tests/opsets/test_framing.py
"""

import os
import random

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from opsets.engine import framing
from opsets.engine.external import tensors_in
from opsets.engine.framing import cut_weights, with_weights

TRIALS = int(os.environ.get("FRAMING_TRIALS", 1500))
LARGE = 4


def varint(number, padding=0):
    digits = [number >> shift & 127 for shift in range(0, max(number.bit_length(), 1), 7)]
    *first, last = digits + [0] * padding
    return bytes([*(digit | 128 for digit in first), last])


def delimited(number, content, padding=0):
    return varint(number << 3 | 2) + varint(len(content), padding) + content


def random_message(rng, descriptor, depth, odd):
    """Fields come in any order and repeat. ``odd`` is the chance of framing that no writer uses."""
    wanted = {"graph", "node", "attribute", "t", "g", "initializer", "raw_data", "functions"}
    weights = [12 if field.name in wanted else 1 for field in descriptor.fields]
    parts = []
    for field in rng.choices(descriptor.fields, weights, k=rng.randint(1, 4) if depth else 0):
        padding = rng.randint(1, 6) if rng.random() < odd else 0
        if rng.random() < odd:
            number = rng.choice([field.number, 999])
            hidden = delimited(field.number, rng.randbytes(9))
            group = varint(number << 3 | 3) + hidden + varint(number << 3 | 4)
            fixed = (varint(number << 3 | kind) + bytes(n) for kind, n in ((1, 8), (5, 4)))
            parts.append(rng.choice([group, *fixed, delimited(999, hidden)]))
        elif field.message_type:
            inner = random_message(rng, field.message_type, depth - 1, odd)
            parts.append(delimited(field.number, inner, padding))
        elif field.type in (field.TYPE_BYTES, field.TYPE_STRING):
            parts.append(
                delimited(field.number, rng.randbytes(rng.choice([0, 3, 9, 200])), padding)
            )
        else:
            parts.append(varint(field.number << 3, padding) + varint(rng.choice([1, 2**64 - 1])))
    return b"".join(parts)


def parsed(data):
    try:
        return ModelProto.FromString(data)
    except DecodeError:
        return None


def compare(data):
    """The model with tokens, once it has been found to restore to what protobuf reads."""
    rest, spans = cut_weights(memoryview(data), LARGE)
    cut, expected = parsed(bytes(rest)), parsed(data)
    assert (cut is None) == (expected is None)
    weights = {token: np.frombuffer(data[span], np.uint8) for token, span in spans.items()}
    if cut is not None:
        assert with_weights(cut, weights).SerializeToString() == expected.SerializeToString()
    return cut, weights


def test_every_large_tensor_is_cut_out_wherever_it_is():
    rng, count = random.Random(0), 0
    for _ in range(TRIALS):
        cut, weights = compare(random_message(rng, ModelProto.DESCRIPTOR, 7, odd=0))
        held = [tensor.raw_data for tensor in tensors_in(cut) if len(tensor.raw_data) >= LARGE]
        assert all(raw in weights for raw in held)
        count += len(held)
    assert count > TRIALS


@pytest.mark.parametrize(("odd", "edits"), [(0.1, 0), (0, 1), (0.02, 3)])
def test_odd_and_damaged_models_read_as_protobuf_reads_them(odd, edits):
    rng, refused = random.Random(edits), 0
    for _ in range(TRIALS):
        data = bytearray(random_message(rng, ModelProto.DESCRIPTOR, 5, odd))
        for _ in range(edits):
            at = rng.randint(0, len(data))
            data[at : at + rng.choice([0, 1, 1, 1, 1000])] = rng.randbytes(rng.choice([0, 1, 1]))
        refused += compare(bytes(data))[0] is None
    assert TRIALS / 50 < refused < TRIALS * 49 / 50


@pytest.mark.parametrize("levels", [32, 33, 34, 2000])
def test_nesting_ends_where_protobuf_ends_it(levels):
    graph = delimited(5, TensorProto(raw_data=bytes(8)).SerializeToString())
    for _ in range(levels):
        graph = delimited(1, delimited(5, delimited(6, graph)))
    compare(delimited(7, graph))


def test_a_long_list_of_numbers_is_left_to_protobuf(monkeypatch):
    model = ModelProto()
    model.graph.node.add().attribute.add(floats=range(100_000))
    model.graph.initializer.add(raw_data=bytes(8))
    reads, read = [], framing._Cutter._varint
    monkeypatch.setattr(framing._Cutter, "_varint", lambda *given: reads.append(0) or read(*given))
    _, weights = compare(model.SerializeToString())
    assert len(weights) == 1
    assert len(reads) < 1000
