"""MiniLM and ResNet-50 as their users would write them in PyTorch and in JAX.

The weights are random, as they make no difference to the time. Like the ONNX file, the ResNets have
their batch norms folded into the convolutions.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

_WORDS, _POSITIONS, _WIDTH, _HEADS, _HIDDEN, _LAYERS = 30522, 512, 384, 12, 1536, 6
_STAGES = ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2))
"""The width, the count of blocks and the stride of each."""


def _torch_minilm() -> Any:
    import transformers

    config = transformers.BertConfig(
        hidden_size=_WIDTH,
        num_hidden_layers=_LAYERS,
        num_attention_heads=_HEADS,
        intermediate_size=_HIDDEN,
    )
    model = transformers.BertModel(config, add_pooling_layer=False).eval()
    return lambda *inputs: model(*inputs).last_hidden_state


def _torch_resnet50() -> Any:
    import torch
    import transformers

    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))
    for layer in list(model.eval().modules()):
        if hasattr(layer, "normalization"):
            layer.convolution = torch.nn.utils.fuse_conv_bn_eval(
                layer.convolution, layer.normalization
            )
            layer.normalization = torch.nn.Identity()
    return lambda image: model(image).logits


def _layer(*shape: int) -> tuple[Any, Any]:
    """A weight whose last axis is its outputs, and a bias."""
    weight = np.random.default_rng(0).standard_normal(shape, np.float32)
    return weight / np.float32(np.prod(shape[:-1])) ** 0.5, np.zeros(shape[-1], np.float32)


def _jax_minilm() -> tuple[Callable[..., Any], Any]:
    import jax

    def dense(x: Any, layer: Any) -> Any:
        return x @ layer[0] + layer[1]

    def norm(x: Any, layer: Any) -> Any:
        return jax.nn.standardize(x, epsilon=1e-12) * layer[0] + layer[1]

    def model(weights: Any, feeds: Any) -> Any:
        words, types, positions, first_norm, blocks = weights
        ids, mask = feeds["input_ids"], feeds["attention_mask"][:, None, None] != 0
        x = norm(
            words[ids] + types[feeds["token_type_ids"]] + positions[: ids.shape[1]], first_norm
        )
        for *projections, out, up, down, norm_1, norm_2 in blocks:
            heads = (dense(x, layer).reshape(*ids.shape, _HEADS, -1) for layer in projections)
            attended = jax.nn.dot_product_attention(*heads, mask=mask).reshape(x.shape)
            x = norm(x + dense(attended, out), norm_1)
            x = norm(x + dense(jax.nn.gelu(dense(x, up), approximate=False), down), norm_2)
        return x

    affine = np.ones(_WIDTH, np.float32), np.zeros(_WIDTH, np.float32)
    shapes = [*[(_WIDTH, _WIDTH)] * 4, (_WIDTH, _HIDDEN), (_HIDDEN, _WIDTH)]
    blocks = [[*(_layer(*shape) for shape in shapes), affine, affine] for _ in range(_LAYERS)]
    return model, [*(_layer(n, _WIDTH)[0] for n in (_WORDS, 2, _POSITIONS)), affine, blocks]


def _jax_resnet50() -> tuple[Callable[..., Any], Any]:
    """With the channels last, as is usual in JAX."""
    import jax
    from jax import lax
    from jax.nn import relu

    def conv(x: Any, layer: Any, stride: int = 1) -> Any:
        padding, layout = [(layer[0].shape[0] // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        y = lax.conv_general_dilated(x, layer[0], (stride, stride), padding, None, None, layout)
        return y + layer[1]

    def model(weights: Any, feeds: Any) -> Any:
        stem, blocks, (classes, bias) = weights
        x = relu(conv(feeds["pixel_values"].transpose(0, 2, 3, 1), stem, 2))
        padding = ((0, 0), (1, 1), (1, 1), (0, 0))
        x = lax.reduce_window(x, -jax.numpy.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
        for (narrow, middle, widen, *shortcut), stride in zip(blocks, strides, strict=True):
            y = conv(relu(conv(relu(conv(x, narrow)), middle, stride)), widen)
            x = relu(y + (conv(x, shortcut[0], stride) if shortcut else x))
        return x.mean((1, 2)) @ classes + bias

    blocks, strides, channels = [], [], 64
    for width, count, stride in _STAGES:
        for i in range(count):
            shapes = [(1, 1, channels, width), (3, 3, width, width), (1, 1, width, 4 * width)]
            shapes += [] if i else [(1, 1, channels, 4 * width)]
            blocks.append([_layer(*shape) for shape in shapes])
            strides.append(1 if i else stride)
            channels = 4 * width
    return model, [_layer(7, 7, 3, 64), blocks, _layer(channels, 1000)]


IN_TORCH = {"minilm": _torch_minilm, "resnet50_static": _torch_resnet50}
IN_JAX = {"minilm": _jax_minilm, "resnet50_static": _jax_resnet50}
