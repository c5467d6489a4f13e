import enum
import json
import pickle
import tracemalloc
from importlib.resources import files
from pathlib import Path

import attrs
import ml_dtypes
import numpy as np
import pytest
from jsonschema import Draft202012Validator
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import frontend
import ir
from frontend.conformance import SkipList, Suite, as_pytest
from ir.core import dims, dtypes
from ir.core.mapped import is_mapped
from ir.formats.stored import container
from tests.support import assert_close, from_text
from tests.support.cases import CASES, load_case
from tests.support.storing import KEY, Backend, laid_out, packed, reloaded, unpacked

ROOT = Path(__file__).parents[4]
SCHEMA = json.loads(files("ir.formats.stored").joinpath("schema.json").read_text("utf-8"))
N = dims.symbol("N")

test_a_sample_of_the_suite = as_pytest(
    Backend,
    SkipList.read(ROOT / "tests" / "skip_list.toml"),
    match=Suite(Backend).select(kinds=["node", "simple"])[::20],
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.safetensors"


def holding(*arrays, metadata=None):
    b = ir.Builder()
    return b.finish({f"y{i}": b.constant(array) for i, array in enumerate(arrays)}, metadata)


def applying(op):
    b = ir.Builder()
    return b.finish({"y": b.emit(op, b.input("x", ir.TensorType(np.float32, [N])))})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_case(case):
    model, runs = load_case(case)
    graph = reloaded(frontend.convert(model, unsupported_dtypes="keep"))
    for feeds, expected in runs:
        assert_close(ir.run(graph, feeds), expected, rtol=1e-4)


@pytest.mark.parametrize("dtype", sorted(dtypes.NUMBERS | {dtypes.BOOL, np.dtype("c8")}, key=str))
def test_every_dtype_is_kept_and_the_library_reads_it(dtype, path):
    array = np.array([[0, 1, 1], [1, 0, 1]]).astype(dtype)
    ir.save(holding(np.int8([1]), array, array[0, 1], array[:0], array.T), path)
    assert sum(x.nbytes for x in load_file(path).values()) == 1 + 13 * dtype.itemsize
    graph = ir.load(path)
    assert laid_out(ir.run(graph)["y4"]) == laid_out(array.T)
    assert all(value.constant.flags.aligned for value in graph.outputs.values())
    reloaded(graph)


def test_bytes_are_as_the_page_says(path):
    texts = np.array([["é\0"], ["\ud800"]], object)
    ir.save(holding(np.array([-1, 7], ml_dtypes.int4), texts), path)
    nibbles, strings = (x for _, x in sorted(load_file(path).items()))
    assert (nibbles & 15).tolist() == [15, 7]
    assert json.loads(strings.tobytes()) == ["é\0", "\ud800"]
    assert ir.run(ir.load(path))["y1"].tolist() == texts.tolist()


def test_the_library_can_rewrite_a_file(path):
    graph = frontend.convert(ROOT / "examples" / "classifier.onnxtxt")
    ir.save(graph, path)
    with safe_open(path, "np") as file:
        metadata, tensors = file.metadata(), load_file(path)
    assert tensors["weight"].shape == (4, 3)
    save_file(tensors, path.with_name("again"), metadata)
    assert laid_out(ir.load(path.with_name("again"))) == laid_out(graph)


def test_the_document_on_the_page_loads_and_meets_the_schema(path):
    page = (ROOT / "docs" / "stored-graphs.md").read_text("utf-8")
    text = page.partition("```json")[2].partition("```")[0]
    save_file({"w": np.float32([1, 2, 3])}, path, {KEY: text})
    assert ir.run(ir.load(path), {"x": np.float32([[2, 2, 2]])})["y"].tolist() == [[2, 4, 6]]
    validator = Draft202012Validator(SCHEMA)
    validator.validate(json.loads(text))
    assert not validator.is_valid(json.loads(text.replace('"array"', '"tensor"')))
    assert not validator.is_valid(json.loads(text.replace('"symbol"', '"name"')))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["loop_zero_trips", "gru_linear_before_reset", "resize_nearest*"])
def test_saved_files_meet_the_schema(name, path):
    Draft202012Validator.check_schema({**SCHEMA, "$defs": {}})
    ir.save(frontend.convert(next((ROOT / "tests" / "cases").glob(f"{name}.onnxtxt"))), path)
    Draft202012Validator(SCHEMA).validate(unpacked(path.read_bytes())[1])


def test_numbers_that_json_lacks(path):
    b = ir.Builder()
    x = b.input("x", ir.TensorType(np.float32, [N]))
    slopes = [float("inf"), float("-inf"), float("nan"), -0.0, 0.1]
    outputs = {str(alpha): b.emit(ir.ops.LeakyRelu(alpha), x) for alpha in slopes}
    graph = b.finish({**outputs, "n": b.vector([N * 2**53 + 2**53 + 1])})
    assert ir.run(reloaded(graph), {"x": np.float32([1])})["n"] == 2**54 + 1
    ir.save(graph, path)
    numbers = []
    text = unpacked(path.read_bytes())[0]["__metadata__"][KEY]
    json.loads(text, parse_constant=pytest.fail, parse_int=lambda n: numbers.append(abs(int(n))))
    assert max(numbers) < 2**53


def test_names_defaults_constraints_and_metadata_are_kept():
    b = ir.Builder("a \ud800 name")
    b.origin = ir.Origin("", "Mine", None, ("10", "9"))
    x = b.input("__metadata__", ir.TensorType(np.float32, [N]), np.float32([1, 2]))
    y = b.input("", ir.TensorType(np.float32, [dims.symbol("M")]), np.float32([3]))
    z = b.input("\n", ir.SequenceType(ir.MapType(ir.TensorType(np.int8, None), dtypes.STRING)))
    metadata = {
        "plain": {"b": [1, 1.0, None, True], "a": "text"},
        "odd": [(1, b"\xff"), {1: 2}, {"integer": "1"}, 2**70, float("inf"), N + 1, x.type],
        "arrays": [np.arange(3), np.dtype("f2")],
    }
    graph = reloaded(b.finish({"10": b.add(x, y), "9": x, "again": x, "z": z}, metadata))
    assert [str(constraint.condition) for constraint in graph.constraints] != []
    assert ir.run(graph, {"\n": []})["10"].tolist() == [4, 5]


def test_subgraphs_nested_to_the_limit():
    def nest(b, depth):
        if not depth:
            return b.neg(x)
        return ir.ops.control.branch(b, go, lambda inner: nest(inner, depth - 1), lambda _: x)[0]

    b = ir.Builder()
    x, go = b.input("x", ir.TensorType(np.float32, [])), b.input("go", ir.TensorType(bool, []))
    graph = b.finish({"y": nest(b, 64)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tests.support.storing.laid_out", str)
        assert ir.run(reloaded(graph), {"x": np.float32(2), "go": True})["y"] == -2


def test_a_shared_weight_is_stored_once(path):
    weight = ", ".join(map(str, range(100)))
    model = from_text(f"""g (bool c, float[100] x) => (y, z) <float[100] w = {{{weight}}}> {{
        y = Mul (x, w)
        z = If (c) <then_branch = t () => (a) {{ a = Add (x, w) }},
                    else_branch = e () => (b) {{ b = Sub (x, w) }}>
    }}""")
    ir.save(frontend.convert(model), path)
    assert list(load_file(path)) == ["w"]
    constants = [node.op for node in ir.load(path).walk() if node.op.name == "constant"]
    assert (len(constants), len(set(constants))) == (3, 1)


def test_weights_are_streamed_and_then_mapped(path):
    weight = np.arange(2**23, dtype=np.float32).reshape(2**11, -1)
    graph = holding(weight, weight.T, np.broadcast_to(weight[0], weight.shape))
    tracemalloc.start()
    ir.save(graph, path)
    loaded = ir.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weight.nbytes / 2
    for name, value in loaded.outputs.items():
        assert is_mapped(value.constant)
        assert np.array_equal(value.constant, graph.outputs[name].constant)
    assert len(pickle.dumps(loaded)) < 10_000


def test_saving_onto_the_mapped_file(path):
    ir.save(holding(np.arange(5000)), path)
    first = ir.load(path)
    ir.save(holding(first.outputs["y0"].constant[::-1]), path)
    assert ir.run(first)["y0"].tolist() == list(range(5000))
    assert ir.run(ir.load(path))["y0"].tolist() == list(range(5000))[::-1]


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fill_the_disk(file, *_):
        file.write(b"part")
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(container, "write", fill_the_disk)
    with pytest.raises(OSError, match=r"No space.*graph\.safetensors"):
        ir.save(holding(), path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


@attrs.frozen
class Span:
    ends: tuple[int, float]


@attrs.frozen
class Loose(ir.Op):
    anything: object

    def infer(self, b, x):
        return x.type


def test_an_op_of_ones_own(path):
    @attrs.frozen
    class Own(ir.Op):
        mode: Mode
        span: Span | None
        _private: int | str = 0

        def infer(self, b, x):
            return x.type

    reloaded(applying(Own(Mode.EXACT, Span((2**60, 0.5)), "word")))
    reloaded(applying(Loose((1, ("a", 2.0), None, np.dtype("i1")))))
    ir.save(applying(Own(Mode.FAST, None)), path)
    header, document, data = unpacked(path.read_bytes())
    assert document["graph"]["nodes"][1]["attributes"] == {
        "mode": "fast",
        "span": None,
        "private": 0,
    }
    document["graph"]["nodes"][1]["op"] = "gone"
    path.write_bytes(packed(header, {**document, "custom_ops": {"gone": "acme.Gone"}}, data))
    with pytest.raises(ir.FormatError, match=r"'gone' is not built in; import .*acme\.Gone"):
        ir.load(path)


class Stateful(ir.Op):
    def __init__(self):
        object.__setattr__(self, "factor", 2)

    def infer(self, b, x):
        return x.type


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (lambda: applying(Loose(len)), "loose.anything: .*len.* cannot be stored"),
        (lambda: applying(Loose(ir.ops.Combiner.SUM)), "in a field that is annotated"),
        (lambda: applying(Stateful()), "'factor' is not an attrs field"),
        (lambda: holding(np.array([1], object)), "holds something else"),
        (lambda: holding(np.array(["a"])), "expected a dtype"),
        (lambda: holding(metadata={"key": {1}}), "metadata.key"),
    ],
)
def test_what_would_be_lost_is_refused(graph, cause, path):
    with pytest.raises(ir.FormatError, match=cause):
        ir.save(graph(), path)
    assert not path.exists()
