"""ONNX on PyTorch: a kernel for each numeric primitive, and for a few composites.

    run = torch_backend.build(frontend.convert("model.onnx"), device="cpu")
    outputs = run({"x": array})

    onnx-frontend conformance --backend examples.torch_backend:Backend \\
        --skip-list examples/torch_skip_list.toml

docs/ir-ops.md defines each op. `ir.Executor` supplies control flow, sequences and sizes.
"""

import math
from functools import partial

import ml_dtypes
import numpy as np
import torch
from torch.nn import functional

import frontend
import ir

# Dtypes

SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# PyTorch stores these, but has few kernels for them. A sub-byte integer takes a byte, as an int8.
UNSIGNED = {torch.uint16, torch.uint32, torch.uint64}
SUB_BYTE = {torch.int2: (-2, 4), torch.uint2: (0, 4), torch.int4: (-8, 16), torch.uint4: (0, 16)}
FLOAT8 = {
    torch.float8_e4m3fn,
    torch.float8_e4m3fnuz,
    torch.float8_e5m2,
    torch.float8_e5m2fnuz,
    torch.float8_e8m0fnu,
}
STORED = {*UNSIGNED, *SUB_BYTE, *FLOAT8}
NATIVE = {*SIGNED.values(), torch.uint8, torch.bool}
NATIVE |= {torch.float16, torch.bfloat16, torch.float32, torch.float64}


def numpy_dtype(dtype):
    name = str(dtype).removeprefix("torch.")
    return np.dtype(getattr(ml_dtypes, name, name))


TO_TORCH = {numpy_dtype(dtype): dtype for dtype in NATIVE | STORED}


def torch_dtype(dtype):
    if dtype not in TO_TORCH:
        raise TypeError(f"PyTorch has no tensors of {'strings' if dtype.hasobject else dtype}")
    return TO_TORCH[dtype]


def bits(x):
    return x.view(SIGNED[x.dtype.itemsize])


def upload(array, device):
    dtype = torch_dtype(array.dtype)
    raw = array.astype(np.int8) if dtype in SUB_BYTE else array.view(f"i{array.itemsize}").copy()
    return torch.from_numpy(raw).to(device).view(dtype)


def download(x):
    raw, dtype = bits(x).cpu().numpy(), numpy_dtype(x.dtype)
    return raw.astype(dtype) if x.dtype in SUB_BYTE else raw.view(dtype)


def odd_float32(x):
    """Where float32 is inexact its last bit is set, so that narrowing it does not round twice."""
    near = x.float()
    towards_zero = bits(near) - (near.abs() > x.abs()).int()
    return (towards_zero | (near != x)).view(torch.float32)


def cast(x, dtype):
    dtype = torch_dtype(dtype)
    x = bits(x) if x.dtype in SUB_BYTE else x.float() if x.dtype in FLOAT8 else x
    if dtype in SUB_BYTE:
        least, count = SUB_BYTE[dtype]
        if x.is_floating_point():
            x = torch.where((x > least - 1) & (x < least + count), x, 0)
        return ((x.long() - least) % count + least).to(torch.int8).view(dtype)
    if dtype.is_floating_point and dtype.itemsize < 4 and x.dtype != torch.float32:
        x = odd_float32(x.double())
    if dtype == torch.float8_e4m3fn:  # PyTorch saturates this one dtype
        x = torch.where(x.abs() > 464, torch.nan, x).copysign(x)
    return x.to(dtype)


def bitcast(x, dtype):
    if x.dtype in SUB_BYTE or torch_dtype(dtype) in SUB_BYTE:
        raise TypeError("sub-byte integers are not stored as their bits")
    return x.view(torch_dtype(dtype))


def on_bits(kernel, dtypes, ordered=False, keeps_dtype=True):
    """Run a kernel on ``dtypes`` as signed integers. Flipping the top bit keeps their order."""

    def run(*operands, **attributes):
        lacking = [getattr(x, "dtype", None) in dtypes for x in operands]
        if not any(lacking):
            return kernel(*operands, **attributes)
        dtype = operands[lacking.index(True)].dtype
        flip = torch.iinfo(SIGNED[dtype.itemsize]).min if ordered else 0
        signed = [bits(x) ^ flip if it else x for x, it in zip(operands, lacking, strict=True)]
        y = kernel(*signed, **attributes)
        return (y ^ flip).view(dtype) if keeps_dtype else y

    return run


moving = partial(on_bits, dtypes=STORED)
wrapping = partial(on_bits, dtypes=UNSIGNED)
ordering = partial(on_bits, dtypes=UNSIGNED, ordered=True)
ranking = partial(ordering, keeps_dtype=False)

# Integer arithmetic


def halved(x):
    """The bits of an unsigned integer, shifted right once, which leaves them not negative."""
    return (bits(x) >> 1) & torch.iinfo(bits(x).dtype).max


def shr(x, y):
    if x.dtype not in UNSIGNED:
        return x >> y
    return torch.where(bits(y) == 0, bits(x), halved(x) >> (bits(y) - 1)).view(x.dtype)


def div(x, y):
    if x.is_floating_point():
        return x / y
    if x.dtype in UNSIGNED:
        # Dividing half of x gives all of the quotient but its last bit.
        most = torch.where(bits(y) < 0, 0, halved(x) // bits(y) * 2)
        rest = (bits(x) - most * bits(y)).view(x.dtype)
        return (most + ranking(torch.ge)(rest, y)).view(x.dtype)
    negates = (y == -1) & x.dtype.is_signed  # the processor traps on the least integer over -1
    return torch.where(negates, -x, torch.div(x, y.masked_fill(negates, 1), rounding_mode="trunc"))


def rem(x, y):
    if x.is_floating_point():
        return torch.fmod(x, y)
    return (bits(x) - bits(div(x, y)) * bits(y)).view(x.dtype)


# Layout and indexing


def slice_(x, starts, sizes, axes, steps):
    index = [slice(None)] * x.ndim
    for axis, start, size, step in zip(axes, starts, sizes, steps, strict=True):
        step = step if size > 1 else 1  # a huge one would overflow the stride
        index[axis] = slice(start, start + size * step, step)
    return x[tuple(index)]


def pad(x, fill, before, after):
    if not any(before + after):
        return x
    padded = fill.expand([sum(axis) for axis in zip(before, x.shape, after, strict=True)]).clone()
    padded[tuple(slice(start, start + n) for start, n in zip(before, x.shape, strict=True))] = x
    return padded


def scatter(x, updates, *indices, combiner):
    leading, row = x.shape[: len(indices)], x.shape[len(indices) :]
    rows = x.reshape(math.prod(leading), math.prod(row))
    targets = torch.arange(len(rows), device=x.device).reshape(leading)[indices].reshape(-1)
    updates = updates.reshape(len(targets), rows.shape[1])
    if combiner is None:
        # PyTorch does not say which of two writes wins, so each carries the last one's value.
        order = torch.arange(len(targets), device=x.device)
        last = order.new_zeros(len(rows)).scatter_reduce(0, targets, order, "amax")
        return rows.index_put((targets,), updates[last[targets]]).reshape(x.shape)
    how = {"max": "amax", "min": "amin"}.get(combiner, combiner)
    return rows.scatter_reduce(0, targets[:, None].expand_as(updates), updates, how).view(x.shape)


def combining(kernel):
    """The kernel on any dtype. What that takes depends on the combiner."""

    def run(*operands, combiner, **attributes):
        adapt = {None: moving, "sum": wrapping, "prod": wrapping}.get(combiner, ordering)
        return adapt(kernel)(*operands, combiner=combiner, **attributes)

    return run


# Reductions


def identity(combiner, dtype):
    if combiner in ("sum", "prod"):
        return int(combiner == "prod")
    if dtype.is_floating_point:
        return math.inf if combiner == "min" else -math.inf
    if dtype == torch.bool:
        return combiner == "min"
    return torch.iinfo(dtype).max if combiner == "min" else torch.iinfo(dtype).min


def reduce(x, combiner, axes, keepdims=False):
    axes = list(range(x.ndim) if axes is None else axes)
    if x.numel() == 0:
        return torch.full_like(x.sum(axes, keepdims), identity(combiner, x.dtype), dtype=x.dtype)
    if combiner == "sum":
        return x.sum(axes, keepdims, dtype=x.dtype)
    if combiner == "prod":
        for axis in axes:
            x = x.prod(axis, keepdim=True, dtype=x.dtype)
        return x if keepdims else x.squeeze(axes)
    return x.amax(axes, keepdims) if combiner == "max" else x.amin(axes, keepdims)


def arg_reduce(x, combiner, axis):
    return (x.max(axis) if combiner == "max" else x.min(axis)).indices


def cumulate(x, combiner, axis):
    if combiner in ("max", "min"):
        return (x.cummax if combiner == "max" else x.cummin)(axis).values
    return (x.cumsum if combiner == "sum" else x.cumprod)(axis, dtype=x.dtype)


# Windows


def windows(x, fill, sizes, strides, dilations, before, after):
    """A view of ``[n, c, *lengths]``, once it is padded, as ``[n, c, *counts, *sizes]``."""
    x = pad(x, x.new_full((), fill), (0, 0, *before), (0, 0, *after))
    axes = zip(x.shape[2:], sizes, strides, dilations, strict=True)
    counts = [(n - (size - 1) * dilation - 1) // stride + 1 for n, size, stride, dilation in axes]
    steps = [unit * n for unit, n in zip(x.stride()[2:] * 2, strides + dilations, strict=True)]
    return x.as_strided((*x.shape[:2], *counts, *sizes), (*x.stride()[:2], *steps))


def reduce_window(x, combiner, sizes, **geometry):
    taps = windows(x, identity(combiner, x.dtype), sizes, **geometry)
    return reduce(taps, combiner, range(x.ndim, taps.ndim))


CONVOLUTIONS = {3: functional.conv1d, 4: functional.conv2d, 5: functional.conv3d}


def conv(x, w, bias, groups, strides, dilations, before, after):
    padded = pad(x, x.new_zeros(()), (0, 0, *before), (0, 0, *after))
    unpadded = (0,) * len(before)
    taps = windows(padded, 0, w.shape[2:], strides, dilations, unpadded, unpadded)
    if x.is_floating_point() and x.ndim in CONVOLUTIONS and taps.numel() and len(w):
        return CONVOLUTIONS[x.ndim](padded, w, bias, strides, 0, dilations, groups)
    # Integers, empty tensors and more than three axes: a matrix product for each group.
    counts, depth = taps.shape[2 : x.ndim], math.prod(w.shape[1:])
    taps = taps.permute(0, 1, *range(x.ndim, taps.ndim), *range(2, x.ndim))
    columns = taps.reshape(len(x), groups, depth, math.prod(counts))
    y = w.reshape(groups, len(w) // groups, depth) @ columns
    return (y.flatten(1, 2) + bias[:, None]).reshape(len(x), len(w), *counts)


# Sources


def random_uniform(shape, dtype, seed, device):
    generator = None if seed is None else torch.Generator(device).manual_seed(seed)
    return torch.rand(shape, generator=generator, dtype=torch_dtype(dtype), device=device)


# Composites. Any that is left out of the table is decomposed.


def normalize(x, scale, bias, axis, epsilon):
    rows = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    standard = functional.layer_norm(rows, rows.shape[1:], eps=epsilon)
    return torch.addcmul(bias, standard.reshape(x.shape), scale)


def gelu(x, approximate):
    if approximate:
        return functional.gelu(x, approximate="tanh")
    return x * torch.erfc(x * -math.sqrt(0.5)) / 2  # PyTorch's own loses digits below -3


COMPOSITES = {
    "gelu": gelu,
    "normalize": normalize,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "softmax": lambda x, axis: x.softmax(axis),
}

PRIMITIVES = {
    "abs": lambda x: x if x.dtype in UNSIGNED else x.abs(),
    "neg": wrapping(torch.neg),
    "floor": torch.floor,
    "round": torch.round,
    "sqrt": torch.sqrt,
    "exp": torch.exp,
    "expm1": torch.expm1,
    "log": torch.log,
    "log1p": torch.log1p,
    "sin": torch.sin,
    "cos": torch.cos,
    "tanh": torch.tanh,
    "erf": torch.erf,
    "add": wrapping(torch.add),
    "sub": wrapping(torch.sub),
    "mul": wrapping(torch.mul),
    "div": div,
    "rem": rem,
    "pow": torch.pow,
    "atan2": torch.atan2,
    "max": ordering(torch.maximum),
    "min": ordering(torch.minimum),
    "not": wrapping(torch.bitwise_not),
    "and": wrapping(torch.bitwise_and),
    "or": wrapping(torch.bitwise_or),
    "xor": wrapping(torch.bitwise_xor),
    "shl": wrapping(torch.bitwise_left_shift),
    "shr": shr,
    "eq": ranking(torch.eq),
    "lt": ranking(torch.lt),
    "le": ranking(torch.le),
    "select": moving(torch.where),
    "cast": cast,
    "bitcast": bitcast,
    "reshape": moving(torch.reshape),
    "broadcast": moving(torch.broadcast_to),
    "transpose": moving(lambda x, order: x.permute(order)),
    "reverse": moving(lambda x, axes: x.flip(axes)),
    "concat": moving(lambda *parts, axis: torch.cat(parts, axis)),
    "slice": moving(slice_),
    "pad": moving(pad),
    "gather": moving(lambda x, *indices: x[indices]),
    "scatter": combining(scatter),
    "nonzero": lambda mask: mask.nonzero()[:, 0],
    "reduce": combining(reduce),
    "arg_reduce": ranking(arg_reduce),
    "cumulate": combining(cumulate),
    "argsort": ranking(lambda x, axis: x.argsort(dim=axis, stable=True)),
    "matmul": wrapping(torch.matmul),
    "conv": wrapping(conv),
    "reduce_window": combining(reduce_window),
}


def build(graph, device="cpu"):
    """A function from feeds to outputs. ``device`` is PyTorch's name for one, in either case."""
    device = torch.device(device.lower())
    sources = {
        "iota": partial(torch.arange, device=device),
        "random_uniform": partial(random_uniform, device=device),
    }
    kernels = PRIMITIVES | sources | COMPOSITES
    return ir.Executor(graph, kernels, upload=partial(upload, device=device), download=download)


Backend = frontend.as_backend(build, ["CPU", "CUDA"] if torch.cuda.is_available() else ["CPU"])
