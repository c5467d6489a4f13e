"""Products, norms and attention."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch.nn import functional

from frontend.backends.torch.kernels.unsigned import Kernel, wrapping
from frontend.backends.torch.tensors import Tensor


def _linear(x: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
    return functional.linear(x, matrix.T, bias)


def _integer_matmul(x: Tensor, y: Tensor, x_zero: Tensor, y_zero: Tensor) -> Tensor:
    """PyTorch's fast kernels are for floats, and a double holds any such sum exactly."""
    return ((x.double() - x_zero) @ (y.double() - y_zero)).long().int()


def _einsum(*operands: Tensor, terms: Sequence[str], result: str) -> Tensor:
    return torch.einsum(f"{','.join(terms)}->{result}", *operands)


def _normalize(x: Tensor, scale: Tensor, bias: Tensor, axis: int, epsilon: float) -> Tensor:
    sizes = x.shape[axis:]
    if _spans(scale, sizes) and _spans(bias, sizes):
        return functional.layer_norm(x, sizes, scale, bias, epsilon)
    return torch.addcmul(bias, functional.layer_norm(x, sizes, eps=epsilon), scale)


def _rms_norm(x: Tensor, scale: Tensor, axis: int, epsilon: float) -> Tensor:
    sizes = x.shape[axis:]
    if _spans(scale, sizes):
        return functional.rms_norm(x, sizes, scale, epsilon)
    return functional.rms_norm(x, sizes, eps=epsilon) * scale


def _spans(parameter: Tensor, sizes: Sequence[int]) -> bool:
    return all(isinstance(size, int) for size in sizes) and parameter.shape == sizes


def _batch_norm(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    is_learned = mean.requires_grad or variance.requires_grad
    if is_learned or epsilon <= 0 or x.shape[1] == 0:  # PyTorch's own refuses these
        vectors = (scale * (variance + epsilon).rsqrt(), bias, mean)
        factor, bias, mean = (vector[:, *[None] * (x.ndim - 2)] for vector in vectors)
        return torch.addcmul(bias, x - mean, factor)
    return torch.batch_norm(x, scale, bias, mean, variance, False, 0.0, epsilon, True)


def _attention(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scale: float, softcap: None
) -> Tensor:
    return functional.scaled_dot_product_attention(
        query,
        key,
        value,
        bias[(None,) * (4 - bias.ndim)],
        scale=scale,
        enable_gqa=bool(query.shape[1] != key.shape[1]),
    )


KERNELS: dict[str, Kernel] = {"matmul": wrapping(torch.matmul), "integer_matmul": _integer_matmul}

ON_FLOATS: dict[str, Kernel] = {
    "torch_linear": _linear,
    "einsum": _einsum,
    "det": torch.linalg.det,
    "normalize": _normalize,
    "rms_norm": _rms_norm,
    "batch_norm": _batch_norm,
    "attention": _attention,
}
