"""A script that runs a model on onnxruntime, which may crash, in a process of its own.

It reads one pickle, and writes one for each step: its version and then, without optimisations and
with them, None once a session is made, and each run's outputs. An error's text ends it all.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_FATAL_ONLY = 4


def steps(model: bytes | str, runs: Sequence[Mapping[str, Any]]) -> Iterator[Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    levels = onnxruntime.GraphOptimizationLevel
    yield {"version": onnxruntime.__version__}
    for level in (levels.ORT_DISABLE_ALL, levels.ORT_ENABLE_ALL):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level, options.log_severity_level = level, _FATAL_ONLY
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        yield None
        names = [port.name for port in session.get_outputs()]
        for feeds in runs:
            given = {name: _as_fed(x) for name, x in feeds.items() if x is not None}
            yield dict(zip(names, session.run(None, given), strict=True))
        del session


def _as_fed(value: Any) -> Any:
    """It takes a map's values only as Python's own numbers."""
    if isinstance(value, dict):
        return {key: x.item() if hasattr(x, "item") else x for key, x in value.items()}
    return list(map(_as_fed, value)) if isinstance(value, list) else value


def main() -> None:
    # onnxruntime prints, which must not reach the pickles.
    with os.fdopen(os.dup(1), "wb") as out:
        os.dup2(2, 1)
        try:
            for step in steps(*pickle.load(sys.stdin.buffer)):
                pickle.dump(step, out)
                out.flush()
        except Exception as error:  # its errors have no other common base
            pickle.dump(" ".join(str(error).split()), out)


if __name__ == "__main__":
    main()
