"""A folder of models, each with inputs and the right outputs.

A model is ``NAME.onnx`` beside ``NAME.npz``, with inputs ``in_*`` and outputs ``out_*``, or else
``NAME/model.onnx`` beside ``inputs.npz`` and ``outputs.npz``.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Case(NamedTuple):
    name: str
    path: Path
    feeds: dict[str, Any]
    expected: dict[str, Any]


def cases(folder: Path, pattern: str) -> Iterator[Case]:
    for path in sorted(folder.glob(f"{pattern}.onnx")):
        arrays = dict(np.load(path.with_suffix(".npz")))
        feeds, expected = (
            {key.removeprefix(side): x for key, x in arrays.items() if key.startswith(side)}
            for side in ("in_", "out_")
        )
        yield Case(path.stem, path, feeds, expected)
    for path in sorted(folder.glob(f"{pattern}/model.onnx")):
        feeds, expected = (dict(np.load(path.with_name(f"{s}.npz"))) for s in ("inputs", "outputs"))
        yield Case(path.parent.name, path, feeds, expected)
