"""``ir.Executor``, on tensors that NumPy cannot read, so that none gets past it unconverted."""

import gc
import weakref
from collections import Counter

import attrs
import numpy as np
import pytest
from onnx import TensorProto, helper

import frontend
import ir
import opsets
from tests.support import from_text, node_model

F = np.float32


class Boxed:
    def __init__(self, array):
        self.inside = np.array(array)
        self.shape = self.inside.shape

    def __bool__(self):
        raise AssertionError("a tensor was read without a download")


def boxed(function):
    def kernel(*operands, **attributes):
        assert not any(isinstance(x, np.ndarray | np.generic) for x in operands)
        return Boxed(function(*(getattr(x, "inside", x) for x in operands), **attributes))

    return kernel


def take_slice(x, starts, sizes, axes, steps):
    for axis, start, size, step in zip(axes, starts, sizes, steps, strict=True):
        x = np.take(x, range(start, start + size * step, step), axis, mode="clip")
    return x


FUNCTIONS = {
    "add": np.add,
    "mul": np.multiply,
    "neg": np.negative,
    "lt": np.less,
    "max": np.maximum,
    "min": np.minimum,
    "cast": lambda x, dtype: x.astype(dtype),
    "concat": lambda *parts, axis: np.concatenate(parts, axis),
    "gather": lambda x, *indices: x[indices],
    "iota": np.arange,
    "reshape": np.reshape,
    "broadcast": np.broadcast_to,
    "slice": take_slice,
    "random_uniform": lambda shape, dtype, seed: np.random.default_rng(seed).random(shape, dtype),
}
KERNELS = {name: boxed(function) for name, function in FUNCTIONS.items()}


def executor(graph, kernels=KERNELS, **options):
    graph = frontend.convert(from_text(graph)) if isinstance(graph, str) else graph
    moves = {"upload": Boxed, "download": lambda x: x.inside}
    return ir.Executor(graph, kernels, **moves | options)


def counting(moves):
    def upload(array):
        moves["up"] += 1
        return Boxed(array)

    def download(x):
        moves["down"] += 1
        return x.inside

    return {"upload": upload, "download": download}


def test_all_missing_ops_are_named_at_once():
    graph = """g (float16[N] x, float16 s) => (y) {
        t, y = Scan <num_scan_inputs = 1, body = b (a, v) => (c, d) { c = Relu(a) d = Sin(v) }> (s, x)
    }"""  # noqa: E501
    with pytest.raises(ir.MissingOpsError) as caught:
        executor(graph, {})
    assert caught.value.ops == {"max", "sin", "cast", "gather", "reshape", "concat"}


def test_a_kernel_that_could_never_be_called_is_refused():
    graph = "g (float x) => (y) { y = Neg(x) }"
    with pytest.raises(ir.TransformError, match="no op 'sofmax'"):
        executor(graph, KERNELS | {"sofmax": print})
    with pytest.raises(ValueError, match=r"runs \['while'\] itself"):
        executor(graph, KERNELS | {"while": print})


def test_a_composite_with_a_kernel_stays_whole_and_gets_plain_attributes():
    calls = []

    def pad_mode(x, before, after, border):
        calls.append((before, after, border))
        return np.pad(x, list(zip(before, after, strict=True)), border)

    model, feeds = node_model("Pad", 21, [F([1, 2]), np.int64([2, 1])], constant=[1], mode="edge")
    run = executor(frontend.convert(model), {"pad_mode": boxed(pad_mode)})
    assert run(feeds)["y0"].tolist() == [1, 1, 1, 2, 2]
    assert calls == [((2,), (1,), "edge")]


def test_weights_and_defaults_are_uploaded_once_and_sizes_never():
    moves = Counter()
    graph = """g (float[N, 2] x, float[1] d) => (y)
        <float[2] w = {1, 2}, float[1] d = {10}, int64[1] flat = {-1}> {
        a = Mul(x, w)  b = Add(a, w)  c = Reshape(b, flat)  y = Add(c, d)
    }"""
    run = executor(graph, **counting(moves))
    assert moves == {"up": 2}
    assert run({"x": F([[1, 1], [2, 2]])})["y"].tolist() == [12, 14, 13, 16]
    assert moves == {"up": 3, "down": 1}
    assert run({"x": F([[1, 1]]), "d": F([0])})["y"].tolist() == [2, 4]


def test_sizes_serve_as_tensors_and_tensors_as_sizes():
    run = executor("""g (float[N] x, int64[2] to) => (s, y, z) {
        s = Shape(x)  f = Cast <to = 1> (s)  y = Mul(x, f)  z = Reshape(x, to)
    }""")
    outputs = run({"x": F([1, 2]), "to": np.int64([-1, 1])})
    assert {k: v.tolist() for k, v in outputs.items()} == {"s": [2], "y": [2, 4], "z": [[1], [2]]}


def test_feeds_are_checked():
    with pytest.raises(ir.InputError, match="is double, but the model takes float"):
        executor("g (float[2] x) => (y) { y = Neg(x) }")({"x": np.zeros(2)})


def test_a_value_is_freed_after_its_last_use():
    made, alive = [], []

    def neg(x):
        alive.append(sum(ref() is not None for ref in made))
        y = Boxed(-x.inside)
        made.append(weakref.ref(y))
        return y

    graph = "g (float x) => (y) { a = Neg(x) b = Neg(a) c = Neg(b) y = Neg(c) }"
    executor(graph, {"neg": neg})({"x": 1})
    assert alive == [0, 1, 1, 1]


def test_weights_are_freed_with_the_executor_and_not_at_a_later_collection():
    made = []

    def upload(array):
        made.append(weakref.ref(tensor := Boxed(array)))
        return tensor

    gc.disable()
    try:
        executor(LOOP, upload=upload)
        assert made
        assert [ref() for ref in made] == [None] * len(made)
    finally:
        gc.enable()


def test_outputs_share_no_memory_with_the_weights():
    run = executor("g (float x) => (y) <float[2] w = {1, 2}> { y = Identity(w) }")
    run({"x": 0})["y"][0] = 9
    assert run({"x": 0})["y"].tolist() == [1, 2]


@pytest.mark.parametrize(("widen", "seen"), [(True, np.float32), (False, np.float16)])
def test_narrow_floats(widen, seen):
    found = []
    kernels = KERNELS | {"neg": boxed(lambda x: found.append(x.dtype) or -x)}
    run = executor("g (float16[1] x) => (y) { y = Neg(x) }", kernels, widen=widen)
    y = run({"x": np.float16([2])})["y"]
    assert (y.dtype, y.tolist(), found) == (np.float16, [-2], [seen])


@pytest.mark.parametrize(("truth", "expected"), [(True, [-1, -2]), (False, [7])])
def test_if(truth, expected):
    run = executor("""g (bool c, float[2] x) => (y) { y = If (c) <
        then_branch = t () => (a) { a = Neg(x) },
        else_branch = e () => (b) { b = Constant <value = float[1] {7}> () }>
    }""")
    assert run({"c": np.array(truth), "x": F([1, 2])})["y"].tolist() == expected


LOOP = """g (int64 limit, bool go, float x) => (last, items, trips) {
    last, items, trips = Loop (limit, go, x) <body = b (i, c, a) => (again, twice, item, trip) {
        twice = Add(a, a)  item = Neg(a)  trip = Identity(i)
        ten = Constant <value = float {10}> ()  again = Less(twice, ten)
    }>
}"""


@pytest.mark.parametrize(
    ("limit", "go", "expected"),
    [(9, True, [12, [-3, -6], [0, 1]]), (1, True, [6, [-3], [0]]), (9, False, [3, [], []])],
)
def test_while(limit, go, expected):
    outputs = executor(LOOP)({"limit": limit, "go": np.array(go), "x": 3})
    assert [x.tolist() for x in outputs.values()] == expected


@pytest.mark.parametrize("length", [0, 3])
def test_scan(length):
    run = executor("""g (float[2] s, float[N, 2] x) => (last, sums) {
        last, sums = Scan (s, x) <num_scan_inputs = 1,
            body = b (a, row) => (c, d) { c = Add(a, row)  d = Identity(c) }>
    }""")
    x = np.arange(2 * length, dtype=F).reshape(length, 2)
    last, sums = run({"s": F([0, 0]), "x": x}).values()
    np.testing.assert_array_equal(last, x.sum(0), strict=True)
    np.testing.assert_array_equal(sums, x.cumsum(0), strict=True)


def test_a_seeded_draw_differs_by_trip_but_not_by_run():
    run = executor("""g (float[3] x) => (y) { y = Scan (x) <num_scan_inputs = 1,
        body = b (v) => (r) { r = RandomUniform <shape = [1], seed = 1.0> () }>
    }""")
    first, second = (run({"x": F([0, 0, 0])})["y"].ravel().tolist() for _ in range(2))
    assert first == second
    assert len(set(first)) == 3


SEQUENCES = """g (seq(float[M]) s, float[K] x, int64 at) => (longer, item, count, joined, stacked) {
    longer = SequenceInsert(s, x)  item = SequenceAt(longer, at)  count = SequenceLength(longer)
    shorter = SequenceErase(longer, at)
    joined = ConcatFromSequence <axis = 0> (shorter)
    stacked = ConcatFromSequence <axis = -1, new_axis = 1> (shorter)
}"""


def test_sequences():
    outputs = executor(SEQUENCES)({"s": [F([1, 2]), F([3, 4])], "x": F([5, 6]), "at": -2})
    assert [item.tolist() for item in outputs.pop("longer")] == [[1, 2], [3, 4], [5, 6]]
    assert [x.tolist() for x in outputs.values()] == [[3, 4], 3, [1, 2, 5, 6], [[1, 5], [2, 6]]]


@pytest.mark.parametrize(
    ("items", "at", "message"),
    [
        ([], 0, "an empty sequence cannot be joined"),
        ([F([1])], 5, "position 5 is out of range"),
        ([F([1]), F([2])], 0, r"shapes \[1\] and \[2\] cannot be stacked"),
    ],
)
def test_faults_of_sequences(items, at, message):
    with pytest.raises(ir.EvaluationError, match=message):
        executor(SEQUENCES)({"s": items, "x": F([5, 6]), "at": at})


def test_optionals():
    run = executor("g (optional(float[1]) x) => (has, x) { has = OptionalHasElement(x) }", {})
    assert run({}) == {"has": False, "x": None}
    assert run({"x": F([4])}) == {"has": True, "x": 4}


def test_maps_need_no_kernel_and_their_keys_no_upload():
    model, feeds = node_model(
        "ZipMap", 1, [F([[1, 2]])], domain="ai.onnx.ml", classlabels_strings=["a", "b"]
    )
    moves = Counter()
    assert executor(frontend.convert(model), {}, **counting(moves))(feeds) == {
        "y0": [{"a": 1, "b": 2}]
    }
    assert moves["up"] == 1


def built(make):
    b = ir.Builder()
    x = b.input("x", ir.TensorType(np.dtype(F), [3]))
    n = b.input("n", ir.TensorType(np.dtype(np.int64), []))
    return executor(b.finish({"y": make(b, x, n)}))


@pytest.mark.parametrize(
    ("make", "n", "message"),
    [
        (lambda b, x, n: b.slice(x, 0, b.size(n), 2), 2, "elements 2 to 3 are outside axis 0"),
        (lambda b, x, n: b.reshape(x, [b.size(n)]), -1, "a size cannot be negative"),
        (lambda b, x, n: b.check(b.lt(x, 2), "too large") or x, 0, "too large"),
    ],
)
def test_what_an_array_library_would_let_through(make, n, message):
    with pytest.raises(ir.EvaluationError, match=message):
        built(make)({"x": F([1, 2, 3]), "n": n})


def broken(x):
    raise RuntimeError("out of order")


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (broken, r"'tested' \(Neg-13\): neg failed with RuntimeError: out of order"),
        (lambda x: Boxed(F([1])), r"'tested'.*returned the shape \[1\], where float\[2\]"),
        (lambda x: None, "'tested'.*returned a NoneType"),
        (lambda x: (x, x), "'tested'.*returned 2 results, not 1"),
        (lambda x: Boxed([1.0, 2.0]), "output 'y0' is double, not float"),
    ],
)
def test_a_faulty_kernel_is_named(kernel, message):
    model, feeds = node_model("Neg", 13, [F([1, 2])])
    with pytest.raises(ir.EvaluationError, match=message):
        executor(frontend.convert(model), {"neg": kernel})(feeds)


def test_a_failed_upload_says_of_what():
    with pytest.raises(ir.EvaluationError, match="uploading input 'x' failed with RuntimeError"):
        executor("g (float x) => (y) { y = Neg(x) }", upload=broken)({"x": 1})
    with pytest.raises(ir.EvaluationError, match=r"\(Add-14\): uploading a constant failed"):
        executor("g (float x) => (y) <float w = {2}> { y = Add(x, w) }", upload=broken)


@attrs.frozen
class Shifted(ir.Op):
    by: int

    def infer(self, b, x):
        return x.type, x.type


def test_as_backend_with_a_custom_op_of_two_results():
    own, devices = opsets.Translators(), []
    own.translates("Shifted", 1, domain="acme")(lambda b, node: b.apply(Shifted(3), *node.inputs))

    def build(graph, device):
        devices.append(device)
        return executor(graph, {"shifted": lambda x, by: (Boxed(x.inside + by), x)})

    backend = frontend.as_backend(build, ["CUDA"], own)
    model = from_text("g (double x) => (y, z) { y, z = acme.Shifted(x) }", acme=1)
    assert backend.prepare(model, "CUDA:1").run([np.float64(1)]) == (4, 1)
    assert devices == ["CUDA:1"]
    with pytest.raises(ValueError, match="runs on CUDA, not on 'CPU'"):
        backend.prepare(model)


def test_as_backend_runs_a_lone_node():
    backend = frontend.as_backend(lambda graph, _: executor(graph))
    node = helper.make_node("Cast", ["x"], ["y"], to=TensorProto.INT32)
    assert backend.run_node(node, [F([2.5])]).y.tolist() == [2]


def test_what_depends_on_weights_alone_is_computed_on_the_first_call_only():
    calls = []
    kernels = KERNELS | {"neg": boxed(lambda x: calls.append(x) or -x)}
    b = ir.Builder()
    x, w = b.input("x", ir.TensorType(F, [2000])), b.constant(np.full(2000, 2, F))
    w.name = "w"
    run, ones = executor(b.finish({"y": b.mul(x, b.neg(w))}), kernels), np.ones(2000, F)
    assert [run({"x": n * ones})["y"][0] for n in (1, 2)] == [-2, -4]
    assert len(calls) == 1
    assert run.apply({"w": Boxed(5 * ones)}, {"x": Boxed(ones)})["y"].inside[0] == -5
    assert run({"x": ones})["y"][0] == -2


def test_a_stand_in_dtype_stays_inside():
    seen = []
    kernels = {"neg": boxed(lambda x: seen.append(x.dtype) or -x)}
    target = ir.Target(kernels.keys(), retype={"int64": "int32"})
    run = executor("g (int64[N] x) => (y) { y = Neg(x) }", kernels, target=target)
    np.testing.assert_array_equal(run({"x": [7]})["y"], np.int64([-7]), strict=True)
    assert seen == [np.int32]
    with pytest.raises(ir.InputError, match="'x' holds 4294967296, which does not fit int32"):
        run({"x": [1, 2**32]})


def test_a_kernel_is_not_called_where_the_target_refuses_the_node():
    target = ir.Target({"relu": lambda node: node.inputs[0].rank == 2, "max": True})
    run = executor(
        "g (float[2] x) => (y) { y = Relu(x) }", KERNELS | {"relu": broken}, target=target
    )
    assert run({"x": F([-1, 1])})["y"].tolist() == [0, 1]


def test_a_constant_output_is_not_uploaded():
    run = executor('g () => (y) <string[1] s = {"a"}> { y = Identity(s) }', upload=broken)
    assert run()["y"].tolist() == ["a"]


def test_a_shape_of_numpy_integers_still_gives_kernels_ints():
    def upload(array):
        tensor = Boxed(array)
        tensor.shape = tuple(map(np.int64, tensor.shape))
        return tensor

    seen = []
    kernels = {"reshape": boxed(lambda x, sizes: seen.extend(sizes) or x.reshape(sizes))}
    run = executor("g (float[N, 2, 2] x) => (y) { y = Flatten(x) }", kernels, upload=upload)
    run({"x": np.ones((3, 2, 2), F)})
    assert [(type(size), size) for size in seen] == [(int, 3), (int, 4)]
