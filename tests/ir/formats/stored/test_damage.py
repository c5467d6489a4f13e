import random
from collections import Counter
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from safetensors.numpy import save_file

import frontend
import ir
from ir.core import dims
from tests.support import from_text
from tests.support.stored_mutation import mutated, originals, outcome
from tests.support.storing import KEY, packed, unpacked

N, M = {"symbol": "N"}, {"symbol": "M"}
MODEL = """g (float[N, 2] x, float[2] d) => (y, s) <float[2] w = {1, 2}, float[2] d = {3, 4}> {
    p = Mul (x, w)
    y = Softmax <axis = 1> (p)
    s = Size (x)
}"""


@pytest.fixture
def path(tmp_path):
    ir.save(frontend.convert(from_text(MODEL)), path := tmp_path / "graph.safetensors")
    return path


def refusal(path, content):
    damaged = path.with_name("damaged")
    damaged.unlink(missing_ok=True)
    damaged.write_bytes(content)
    with pytest.raises(ir.FormatError, match="damaged' cannot be loaded") as caught:
        ir.load(damaged)
    return str(caught.value)


def test_truncation(path):
    content = path.read_bytes()
    for length in [*range(9, len(content), 97), len(content) - 1]:
        assert "truncated" in refusal(path, content[:length])
    assert "empty" in refusal(path, b"")
    assert "1 bytes after" in refusal(path, content + b"\0")


def test_other_files(path):
    assert "not a safetensors file" in refusal(path, from_text(MODEL).SerializeToString())
    assert "safetensors allows" in refusal(path, (2**39).to_bytes(8, "little") + b"{}")
    for metadata, cause in [(None, "no graph"), ({KEY: "{"}, "JSON"), ({KEY: "[" * 10**6}, "deep")]:
        save_file({"w": np.ones(2)}, path, metadata)
        assert cause in refusal(path, path.read_bytes())


def nested(depth):
    return reduce(lambda inner, _: {"max": [inner, 1]}, range(depth), N)


SIZE = "input", "outputs", 0, "type", "shape", 0


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("format",), 2, "format 2, which is newer"),
        (("format",), True, "which format"),
        (("graph", "outputs", 1, "name"), "y", "'y' is listed twice"),
        (("graph", "inputs", 1, "value"), 0, "inputs"),
        (("softmax", "op"), "softermax", "no op 'softermax'"),
        (("softmax", "op"), "_exponential", "no op '_exponential'"),
        (("softmax", "attributes"), {}, "'axis' is missing"),
        (("softmax", "attributes", "base"), 2, "'base' is not known"),
        (("softmax", "attributes", "axis"), "1", "attributes.axis: expected an integer"),
        (("softmax", "attributes", "axis"), 2**60, "past 2**53"),
        (("softmax", "attributes", "axis"), {"integer": "9" * 101}, "100 digits"),
        (("softmax", "attributes", "axis"), 5, "(Softmax-13)"),
        (("softmax", "inputs"), [-1], "no earlier value with the number -1"),
        (("softmax", "inputs"), [0, 0], "(Softmax-13)"),
        (("mul", "inputs"), [0, 0, 0], "mul does not take 3 operands"),
        (("softmax", "origin"), 99, "no origin"),
        (("softmax", "outputs", 0, "type", "dtype"), "int8", "(Softmax-13)"),
        (("softmax", "outputs", 0, "type", "shape", 0), {"add": [N, 1]}, "N + 1"),
        (("constant", "attributes", "array", "tensor"), "v", "no tensor 'v'"),
        (("constant", "attributes", "array", "dtype"), "int32", "is float[2], but"),
        (("sizes", "attributes", "sources"), [], "no source"),
        (
            ("graph", "nodes", 1, "outputs", 0, "type", "dtype"),
            "int8",
            "default",
        ),
        (SIZE, -1, "negative"),
        (SIZE, nested(250), "nested too deeply"),
        (SIZE, {"mul": [N] * 1000}, "1,000 factors"),
        (SIZE, {"mul": [{"add": [N, 1]}] * 60}, "expected a variable"),
        (SIZE, {"min": [N] * 1000}, "1,000 arguments"),
        (SIZE, {"floordiv": [N, 0]}, "must be positive"),
    ],
    ids=lambda x: str(x)[:40],
)
def test_an_edit_is_named(path, place, value, cause):
    header, document, data = unpacked(path.read_bytes())
    nodes = {node["op"]: node for node in reversed(document["graph"]["nodes"])}
    reduce(getitem, place[:-1], document if place[0] in document else nodes)[place[-1]] = value
    assert cause in refusal(path, packed(header, document, data, checksum=True))


@pytest.mark.parametrize("claimed", [[3], [N]])
def test_a_size_that_data_decides_cannot_be_stated(path, claimed):
    b = ir.Builder()
    mask = b.input("mask", ir.TensorType(bool, [dims.symbol("N")]))
    ir.save(b.finish({"y": b.emit(ir.ops.Nonzero(), mask)}), path)
    header, document, data = unpacked(path.read_bytes())
    document["graph"]["nodes"][-1]["outputs"][0]["type"]["shape"] = claimed
    assert "all that is known is" in refusal(path, packed(header, document, data))


def test_deep_quotients_load_and_print(path):
    formula = reduce(lambda inner, _: {"floordiv": [{"add": [inner, N]}, M]}, range(40), N)
    b = ir.Builder()
    b.input("x", ir.TensorType(bool, [dims.symbol("N"), dims.symbol("M")]))
    ir.save(b.finish({}), path)
    header, document, data = unpacked(path.read_bytes())
    condition = {"left": formula, "relation": "at_most", "right": 9}
    document["graph"]["constraints"] = [{"condition": condition, "reason": ""}]
    path.write_bytes(packed(header, document, data))
    assert str(ir.load(path)).count("//M") == 40


def test_a_valid_edit_is_noticed_by_the_checksum(path):
    content = path.read_bytes().replace(b'\\"op\\":\\"mul', b'\\"op\\":\\"add')
    assert "damaged or edited" in refusal(path, content)
    path.write_bytes(packed(*unpacked(content)))
    assert "add" in [node.op.name for node in ir.load(path).nodes]


def test_an_absent_attribute_takes_its_default(tmp_path):
    graph = frontend.convert(from_text("g (float[2] x) => (y) { y = Elu <alpha = 2.0> (x) }"))
    ir.save(graph, path := tmp_path / "graph")
    header, document, data = unpacked(path.read_bytes())
    document["graph"]["nodes"][1]["attributes"] = {}
    path.write_bytes(packed(header, document, data))
    assert ir.load(path).nodes[1].op == ir.ops.Elu(1.0)


def test_mutants_are_refused_or_valid(tmp_path):
    files, rng, counts = list(originals(tmp_path)), random.Random(0), Counter()
    for _ in range(400):
        (content, feeds), (donor, _) = rng.choices(files, k=2)
        counts[outcome(tmp_path / "mutant", mutated(rng, content, donor), feeds)] += 1
    assert min(counts["refused"], counts["ran"]) > 40
