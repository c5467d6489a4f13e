"""Whether JAX and PyTorch find the same gradients for a converted model's weights."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from benchmarks.models import MODELS, Feeds
from benchmarks.tables import heading, row
from benchmarks.workers import in_new_process

NAMES = ("minilm", "resnet50_static")
_TOLERANCE = 1e-3


def compare(path: Path, feeds: Feeds) -> tuple[int, float, float]:
    """The count of weights, and the relative L2 distance of all gradients and of the worst one.

    The loss is a random weighting of the output. Some gradients are 0 but for rounding, as that of
    a key's bias is, so the worst is measured against at least a thousandth of the greatest.
    """
    import jax
    import torch

    import frontend

    graph = frontend.convert(path)
    module, (output,) = frontend.to_torch(graph), graph.outputs
    y = module(*(torch.from_numpy(feeds[name]) for name in graph.inputs))
    weighting = np.random.default_rng(0).standard_normal(tuple(y.shape), np.float32)
    y.backward(torch.from_numpy(weighting))
    ours = {name: x.grad.numpy() for name, x in module.named_parameters() if x.requires_grad}

    function, weights = frontend.to_jax(graph)
    gradient = jax.grad(lambda some: (function(weights | some, feeds)[output] * weighting).sum())
    theirs = jax.jit(gradient)({name: weights[name] for name in ours})

    norms = np.array([np.linalg.norm(x) for x in ours.values()])
    errors = np.array([np.linalg.norm(x - np.asarray(theirs[name])) for name, x in ours.items()])
    worst = np.max(errors / np.maximum(norms, norms.max() / 1000))
    return len(ours), float(np.linalg.norm(errors) / np.linalg.norm(norms)), float(worst)


def report(paths: Mapping[str, Path]) -> list[str]:
    """Print the table, and name the models whose gradients differ."""
    heading("Model", "Weights", "Distance of all gradients", "Of the worst weight's")
    wrong = []
    for name in filter(paths.__contains__, NAMES):
        count, overall, worst = in_new_process(compare, paths[name], MODELS[name].feeds())
        row(name, str(count), f"{overall:.0e}", f"{worst:.0e}")
        wrong += [] if worst <= _TOLERANCE else [name]
    return wrong
