"""Whether JAX and PyTorch find the same gradients for a converted model's weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.models import MODELS, Feeds
from benchmarks.tables import heading, row
from benchmarks.workers import in_new_process

NAMES = ("minilm", "resnet50_static")
_TOLERANCE = 1e-3


def _with_relus_held(graph: Any, feeds: Feeds) -> Any:
    """Each ReLU stays on the side of its kink that the interpreter finds for these feeds.

    Of ResNet's ten million, a few lie within rounding of it. There both slopes are right, and each
    framework picks its own.
    """
    import ir

    is_open = {}

    def note(value: ir.Value, result: Any) -> None:
        if isinstance(value.producer.op, ir.ops.Relu):
            is_open[value.producer] = result > 0

    def hold(b: ir.Builder, node: ir.Node, operands: Sequence[ir.Value]) -> ir.Value | None:
        return b.select(b.constant(is_open[node]), operands[0], 0) if node in is_open else None

    ir.run(graph, feeds, observe=note)
    return ir.rewrite(graph, hold)


def compare(path: Path, feeds: Feeds, holds_relus: bool) -> tuple[int, float, float]:
    """The count of weights, and the relative L2 distance of all gradients and of the worst one.

    The loss is a random weighting of the output. Some gradients are 0 but for rounding, as that of
    a key's bias is, so the worst is measured against at least a thousandth of the greatest.
    """
    import jax
    import torch

    import frontend

    graph = frontend.convert(path)
    graph = _with_relus_held(graph, feeds) if holds_relus else graph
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
    heading(
        "Model", "Weights", "All gradients", "The worst weight's", "ReLUs held: all", "The worst"
    )
    wrong = []
    for name in filter(paths.__contains__, NAMES):
        (count, *free), (_, *held) = (
            in_new_process(compare, paths[name], MODELS[name].feeds(), holds)
            for holds in (False, True)
        )
        row(name, str(count), *(f"{distance:.0e}" for distance in (*free, *held)))
        wrong += [] if free[1] <= _TOLERANCE and held[1] <= _TOLERANCE else [name]
    return wrong
