"""The models that are exported from PyTorch, by both of its exporters."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.models import Feeds


class _Logits(torch.nn.Module):
    """A transformers model that takes its inputs by position and gives only its logits."""

    def __init__(self, model: torch.nn.Module, feeds: Feeds) -> None:
        super().__init__()
        self.model, self.names = model, tuple(feeds)

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, tensors, strict=True))).logits


class _Tagger(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.LSTM(64, 48, 2, batch_first=True, bidirectional=True)
        self.classes = torch.nn.Linear(2 * 48, 10)

    def forward(self, frames: torch.Tensor) -> Any:
        states, _ = self.layers(frames)
        return self.classes(states[:, -1])


def _save(module: torch.nn.Module, path: Path, feeds: Feeds, **options: Any) -> None:
    tensors = tuple(torch.from_numpy(array) for array in feeds.values())
    names = {"input_names": list(feeds), "output_names": ["logits"]}
    torch.onnx.export(
        module.eval(), tensors, path, external_data=False, verbose=False, **names, **options
    )


def distilgpt2(path: Path, feeds: Feeds) -> None:
    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", use_cache=False)
    axes = tuple({0: "batch", 1: "sequence"} for _ in feeds)
    _save(_Logits(model, feeds), path, feeds, dynamo=True, dynamic_shapes=(axes,))


def vit(path: Path, feeds: Feeds) -> None:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    _save(_Logits(model, feeds), path, feeds, dynamo=True)


def resnet50(path: Path, feeds: Feeds) -> None:
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    _save(_Logits(model, feeds), path, feeds, dynamo=False, opset_version=13)


def mobilenet(path: Path, feeds: Feeds) -> None:
    """MobileNetV2 with random weights. One training pass sets the batch norms' statistics."""
    torch.manual_seed(0)
    config = transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    model = transformers.MobileNetV2ForImageClassification(config).train()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model(torch.from_numpy(feeds["pixel_values"]))
    _save(_Logits(model, feeds), path, feeds, dynamo=False, opset_version=13)


def lstm(path: Path, feeds: Feeds) -> None:
    torch.manual_seed(0)
    _save(_Tagger(), path, feeds, dynamo=False, opset_version=11)
