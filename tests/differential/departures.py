"""The readings of docs/spec-readings.md that the drawn graphs meet, each worked out in NumPy."""

import math
from fractions import Fraction

import numpy as np

from tests.differential.readings import reading

POOLS = "AveragePool LpPool MaxPool"
AS_WRITTEN = "taken as written|a 0 cannot copy axis|cannot be reshaped to the requested shape"


@reading("ReduceMean NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", "mean of no floats is NaN")
def mean_of_nothing(node, run, results):
    x, (y,) = node.arrays(run)[0], results
    is_mean = node.attributes.get("reduction", "mean") == "mean"
    if is_mean and x.size == 0 and y.size and y.dtype.kind == "f" and not np.isnan(y).any():
        return [np.full_like(y, np.nan)]
    return None


@reading("ArgMax ArgMin", "An empty axis is refused", refusal="an empty axis has no extreme")
def extreme_of_nothing(node, run, results):
    (x,) = node.arrays(run)
    return results if x.shape[node.attributes.get("axis", 0)] == 0 else None


@reading("Reshape", "An export does not check that", refusal=AS_WRITTEN, binds_exports=False)
def code_computed_for_nothing(node, run, results):
    return None if results[0].size else code_computed_in_a_target(node, run, results)


@reading("Reshape", "is taken as written", refusal=AS_WRITTEN)
def code_computed_in_a_target(node, run, results):
    """Only if it is a code: a 0 that copies a 0 is none."""
    target, (y,) = node.operands[1], results
    if target.node is None:
        return None
    parts = target.node.operands if target.node.operator == "Concat" else [target]
    pairs = zip(parts, y.shape, strict=True)
    return results if any(x.node and x.arrays[run] != size for x, size in pairs) else None


def _window_counts(node, x):
    """The spec's formula."""
    given, rank = node.attributes, x.ndim - 2
    strides, dilations = (np.array(given.get(key, [1] * rank)) for key in ("strides", "dilations"))
    if given.get("auto_pad", "").startswith("SAME"):
        return -(-np.array(x.shape[2:]) // strides)
    before, after = np.reshape(given.get("pads", [0] * 2 * rank), (2, rank))
    room = before + x.shape[2:] + after - (np.array(given["kernel_shape"]) - 1) * dilations - 1
    return (-(-room // strides) if given.get("ceil_mode") else room // strides) + 1


@reading(POOLS, "is refused if that is negative", refusal="window", binds_exports=False)
def window_far_wider_than_the_input(node, run, results):
    return results if min(_window_counts(node, node.arrays(run)[0])) < 0 else None


@reading(POOLS, "A window that does not fit gives no element", binds_exports=False)
def window_wider_than_the_input(node, run, results):
    counts, shape = _window_counts(node, node.arrays(run)[0]), results[0].shape
    right = (*shape[:2], *np.where(counts == 0, 0, shape[2:]))
    return [np.empty(right, y.dtype) for y in results] if right != shape else None


@reading(POOLS, "An export writes out what `SAME` and `ceil_mode` add", binds_exports=False)
def pool_over_nothing(node, run, results):
    fits_no_window = node.attributes.get("ceil_mode") and 0 in results[0].shape[2:]
    return results if fits_no_window or 0 in node.arrays(run)[0].shape[2:] else None


def _only_padding(node, x, y):
    """A mask of the windows whose taps all step over the input."""
    mask, rank = np.zeros(y.shape[2:], bool), x.ndim - 2
    for axis, place in enumerate(np.indices(mask.shape)):
        width, stride, dilation, before = (
            node.attributes.get(key, [default] * rank)[axis]
            for key, default in {"kernel_shape": 1, "strides": 1, "dilations": 1, "pads": 0}.items()
        )
        taps = place[..., None] * stride - before + np.arange(width) * dilation
        mask |= ((taps < 0) | (taps >= x.shape[axis + 2])).all(-1)
    return mask


@reading("AveragePool", "A window with nothing to count gives NaN")
def average_of_only_padding(node, run, results):
    (x,), (y,) = node.arrays(run), results
    if "dilations" not in node.attributes or node.attributes.get("count_include_pad"):
        return None
    mask = _only_padding(node, x, y)
    return [np.where(mask, np.nan, y)] if mask.any() else None


@reading("MaxPool", "A window of only padding gives the least value and index -1")
def maximum_of_only_padding(node, run, results):
    (x,), (y, *indices) = node.arrays(run), results
    if "dilations" not in node.attributes or not (mask := _only_padding(node, x, y)).any():
        return None
    least = -np.inf if y.dtype.kind == "f" else np.iinfo(y.dtype).min
    return [np.where(mask, least, y), *(np.where(mask, -1, index) for index in indices)]


@reading("ConvTranspose", "even with a kernel shorter than the stride")
def same_with_a_short_kernel(node, run, results):
    """No tap reaches the elements that onnxruntime leaves out, so they hold the bias."""
    (x, _, *bias), (y,) = node.arrays(run), results
    if not node.attributes.get("auto_pad", "").startswith("SAME"):
        return None
    lengths = np.multiply(x.shape[2:], node.attributes.get("strides", 1))
    if (lengths == y.shape[2:]).all():
        return None
    right = np.zeros((*y.shape[:2], *lengths), y.dtype)
    right += bias[0].reshape(-1, *[1] * len(lengths)) if bias else 0
    right[tuple(map(slice, y.shape))] = y
    return [right]


@reading("MatMulInteger QLinearMatMul", "A sum of no products is 0", binds_exports=False)
def sum_of_no_products(node, run, results):
    operands, (y,) = node.arrays(run), results
    if operands[0].shape[-1] or not y.size:
        return None
    return [np.full_like(y, operands[-1] if node.operator == "QLinearMatMul" else 0)]


@reading("RNN", "With no time steps and no lengths, the initial state is the final one")
def recurrence_over_nothing(node, run, results):
    x, _, _, _, lengths, initial, *_ = *node.arrays(run), None, None, None
    if len(x) == 0 and lengths is None and initial is not None and len(results) > 1:
        return [results[0], initial]
    return None


@reading(
    "DFT",
    "A transform of length 0 is refused",
    refusal="transform must be positive|dft_length must be",
)
def transform_of_nothing(node, run, results):
    x, *rest = node.arrays(run)
    axis = node.attributes.get("axis") or rest[1]
    return results if x.shape[axis] == 0 and (not rest or rest[0] is None) else None


@reading("ConcatFromSequence", "Empty parts must match too", refusal="must match|must have")
def empty_parts_that_differ(node, run, results):
    (parts,) = node.arrays(run)
    joined = [] if node.attributes.get("new_axis") else [node.attributes["axis"]]
    return results if len({tuple(np.delete(x.shape, joined)) for x in parts}) > 1 else None


@reading(
    "Gather GatherND", "An index must be in range", refusal="out of (data )?bounds|invalid index"
)
def index_out_of_range(node, run, results):
    x, indices = node.arrays(run)
    if node.operator == "Gather":
        lengths = x.shape[node.attributes.get("axis", 0)]
    else:
        lengths = np.array(x.shape[node.attributes.get("batch_dims", 0) :][: indices.shape[-1]])
    return results if ((indices < -lengths) | (indices >= lengths)).any() else None


@reading("Sign", "NaN stays NaN in every type")
def sign_of_nan(node, run, results):
    (x,), (y,) = node.arrays(run), results
    return [np.where(np.isnan(x), x, y)] if (np.isnan(x) != np.isnan(y)).any() else None


@reading("Clip", "An omitted limit is the end of the finite range")
def clip_of_infinity(node, run, results):
    """No drawn limit is infinite. Before opset 11 none is omitted, as each has a default."""
    (y,) = results
    if node.opset < 11 or not np.isinf(y).any():
        return None
    return [np.asarray(np.clip(y, np.finfo(y.dtype).min, np.finfo(y.dtype).max))]


HALF = Fraction(1, 2)
NEAREST = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda place: math.ceil(place - HALF),
    "round_prefer_ceil": lambda place: math.floor(place + HALF),
}


@reading("Resize", "With `sizes` they are exact, ties included")
def nearest_at_a_tie(node, run, results):
    (right, *rest), (y,), given = node.arrays(run), results, node.attributes
    if given["mode"] != "nearest" or len(rest) < 3 or not (right.size and y.size):
        return None
    transform = given.get("coordinate_transformation_mode", "half_pixel")
    nearest = NEAREST[given.get("nearest_mode", "round_prefer_floor")]
    for axis, (old, new) in enumerate(zip(right.shape, y.shape, strict=True)):
        is_shifted = transform == "half_pixel" or (transform == "pytorch_half_pixel" and new > 1)
        shift = HALF * is_shifted
        places = [nearest((i + shift) * Fraction(old, new) - shift) for i in range(new)]
        right = right.take(places, axis, mode="clip")
    return None if np.array_equal(right, y) else [right]
