"""The real models: where each comes from, and what it is fed."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Model:
    write: Callable[[Path, Feeds], None]
    sample: Callable[[Generator], Feeds]
    tolerance: float = 1e-4
    """The greatest relative L2 distance from onnxruntime's outputs."""

    def feeds(self) -> Feeds:
        return self.sample(np.random.default_rng(0))


def _image(rng: Generator) -> Feeds:
    patches = np.kron(rng.standard_normal((1, 3, 8, 8)), np.ones((28, 28)))
    return {"pixel_values": rng.normal(patches, 0.3).astype(np.float32)}


def _sentences(rng: Generator) -> Feeds:
    mask = (np.arange(128) < rng.integers(64, 129, (2, 1))).astype(np.int64)
    return {"input_ids": mask * rng.integers(1000, 30000, mask.shape), "attention_mask": mask}


def _sentence_pairs(rng: Generator) -> Feeds:
    feeds = _sentences(rng)
    return feeds | {"token_type_ids": feeds["attention_mask"] * (np.arange(128) >= 42)}


def _frames(rng: Generator) -> Feeds:
    return {"features": rng.standard_normal((1, 128, 64), np.float32)}


def _phonemes(rng: Generator) -> Feeds:
    """Every second phoneme is a pad. The scales turn the noise off, so that outputs compare."""
    return {
        "input": rng.integers(14, 39, (1, 128)) * (np.arange(128) % 2 == 0),
        "input_lengths": np.array([128]),
        "scales": np.array([0, 1, 0], np.float32),
    }


def _download(repository: str, file: str, path: Path, _: Feeds) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


def _export(network: str, path: Path, feeds: Feeds) -> None:
    from benchmarks import networks  # imports torch, which a cached model does not need

    getattr(networks, network)(path, feeds)


_MINILM = partial(_download, "Xenova/all-MiniLM-L6-v2")
_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

MODELS = {
    "minilm": Model(partial(_MINILM, "onnx/model.onnx"), _sentence_pairs),
    "distilgpt2": Model(partial(_export, "distilgpt2"), _sentences),
    "vit_static": Model(partial(_export, "vit"), _image),
    "resnet50_static": Model(partial(_export, "resnet50"), _image),
    # One last bit can flip a quantized value, and each layer then flips more. onnxruntime differs
    # from itself by up to 0.14 here, with and without its optimiser.
    "minilm_int8": Model(partial(_MINILM, "onnx/model_quantized.onnx"), _sentence_pairs, 0.15),
    "piper": Model(partial(_download, "rhasspy/piper-voices", _VOICE), _phonemes, 1e-3),
    "mobilenet_static": Model(partial(_export, "mobilenet"), _image),
    "lstm_static": Model(partial(_export, "lstm"), _frames),
}


def locate(name: str, cache: Path) -> Path:
    """The model's file, which is fetched or exported if the cache lacks it."""
    path = cache / name / "model.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            MODELS[name].write(draft, MODELS[name].feeds())
            draft.rename(path)
    return path
