import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import frontend
import ir
from ir.ops.gguf import FORMATS
from tests.support import Fed, check, every_version, node_model, run

u8 = np.uint8


def packed(row, radix, group_size, word):
    """The spec's definition, on one long Python integer."""
    width, stream = (radix**group_size - 1).bit_length(), 0
    for index, code in enumerate(row.tolist()):
        group, place = divmod(index, group_size)
        stream += code * radix**place << group * width
    word_bits = 8 * word().itemsize
    words = -(-(-len(row) // group_size * -width) // word_bits)
    return np.frombuffer(stream.to_bytes(words * word().itemsize, "little"), word)


@every_version("Pack")
@pytest.mark.parametrize(
    ("code", "word"), [(TensorProto.UINT8, np.uint8), (TensorProto.UINT32, np.uint32)]
)
@pytest.mark.parametrize(
    "options",
    [{"bits": bits} for bits in (1, 3, 4, 8)]
    + [{"radix": r, "group_size": g} for r, g in [(3, 5), (5, 3), (3, 39), (256, 7), (2, 62)]],
    ids=str,
)
def test_pack_and_unpack(version, code, word, options):
    radix, size = options.get("radix") or 2 ** options["bits"], options.get("group_size", 1)
    codes = np.random.default_rng(0).integers(0, radix, (67, 2)).astype(u8)
    codes[:, 1] = radix - 1
    words = np.apply_along_axis(packed, 0, codes, radix, size, word)
    check("Pack", version, [Fed(codes, ("N", 2))], words, axis=0, output_type=code, **options)
    check("Unpack", version, [Fed(words, ("W", 2)), np.int64(67)], codes, axis=-2, **options)


def test_the_examples_of_the_spec():
    check("Pack", 29, [u8([[1, 2, 3], [31, 0, 16]])], u8([[65, 12], [31, 64]]), bits=5)
    check("Unpack", 29, [u8([255]), np.int64(2)], u8([7, 7]), bits=3, constant=[1])
    check("Unpack", 29, [u8([7]), np.int64(2)], u8([1, 2]), radix=3, group_size=5)


@pytest.mark.parametrize(("codes", "words"), [((0, 3), (0, 2)), ((2, 0), (2, 0))])
def test_nothing_to_pack(codes, words):
    codes, words = np.zeros(codes, u8), np.zeros(words, u8)
    check("Pack", 29, [Fed(codes, ("R", "N"))], words, bits=5)
    check("Unpack", 29, [words, np.int64(codes.shape[1])], codes, bits=5)


def test_the_packed_length_is_a_formula():
    model, _ = node_model("Pack", 29, [Fed(u8([0]), ("N",))], bits=3)
    (length,) = frontend.convert(model).outputs["y0"].shape
    assert [length.evaluate({"N": n}) for n in (0, 1, 8, 9)] == [0, 1, 3, 4]


def test_the_count_must_fit_the_words():
    with pytest.raises(ir.EvaluationError, match="just the words"):
        run("Unpack", 29, [u8([1, 2]), np.int64(2)], bits=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either bits"),
        ({"bits": 2, "radix": 3, "group_size": 5}, "either bits"),
        ({"bits": 9}, "from 1 to 8"),
        ({"radix": 1, "group_size": 5}, "from 2 to 256"),
        ({"radix": 3, "group_size": 40}, "fit in int64"),
        ({"radix": 3, "group_size": 2**60}, "fit in int64"),
        ({"bits": 2, "output_type": TensorProto.INT8}, "not uint8 or uint32"),
    ],
)
def test_invalid_packing(options, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        frontend.convert(node_model("Pack", 29, [u8([0])], **options)[0])


@every_version("DequantizePacked")
@pytest.mark.parametrize(
    ("code", "dtype"),
    [(TensorProto.FLOAT, np.float32), (TensorProto.BFLOAT16, ml_dtypes.bfloat16)],
)
def test_q4_0_as_the_spec_works_it(version, code, dtype):
    q = np.arange(16) * 13
    payload = np.concatenate([np.float16([0.5]).view(u8), u8(q)])
    expected = (0.5 * (np.concatenate([q & 15, q >> 4]) - 8)).astype(dtype)
    options = {"format": "gguf:q4_0", "output_dtype": code}
    check("DequantizePacked", version, [payload], expected[None], shape=[1, 32], **options)
    check("DequantizePacked", version, [u8([])], expected[None][:0], shape=[0, 32], **options)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_agrees_with_onnx_to_the_bit(name):
    size, elements = FORMATS[name].layout.itemsize, FORMATS[name].elements
    payload = np.random.default_rng(0).integers(0, 256, (12, size)).astype(u8)
    payload[:4] = [[0], [1], [0x7F], [0xFF]]
    options = {"format": name, "shape": [3, 4 * elements]}
    model, feeds = node_model("DequantizePacked", 29, [payload.ravel()], **options)
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, feeds)
    (found,) = ir.run(frontend.convert(model), feeds).values()
    np.testing.assert_array_equal(found, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


def test_there_are_27_formats():
    assert len(FORMATS) == 27


@pytest.mark.parametrize(
    ("format", "shape", "message"),
    [
        ("gguf:Q4_0", [32], "not one of"),
        ("gguf:q4_0", [2, 16], "multiple of 32"),
        ("gguf:q4_0", [-1, -32], "negative"),
        ("gguf:q4_0", [64], "the payload has shape"),
    ],
)
def test_invalid_blocks(format, shape, message):
    model, _ = node_model("DequantizePacked", 29, [np.zeros(18, u8)], format=format, shape=shape)
    with pytest.raises(frontend.InvalidModelError, match=message):
        frontend.convert(model)
