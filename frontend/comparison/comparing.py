"""Running a backend beside the interpreter, node by node."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from attrs import field, frozen
from onnx.backend.base import Backend

from frontend.comparison.cases import Case, ComparisonError
from frontend.comparison.onnxruntime_backend import onnxruntime_backend
from frontend.comparison.reference import Reference, outputs_of
from frontend.comparison.trial import Trial
from frontend.loading import Model
from ir import Origin
from opsets.engine.model import Shapes
from opsets.engine.registry import Translators


@frozen
class Departure:
    """An ONNX node whose result on the backend is not the reference's."""

    node: Origin
    output: str
    error: float
    """Relative to the largest reference value. Infinite for a wrong type or a failure to run."""
    detail: str
    _case: Callable[[], Case] = field(repr=False, eq=False)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the node alone, with the reference's inputs and outputs, as an ONNX test case."""
        self._case().save(Path(folder))

    def __str__(self) -> str:
        size = f" by {self.error:.2g}" if self.error < float("inf") else ""
        return f"{self.node}: output {self.output!r} departs{size}: {self.detail}"


@frozen
class Comparison:
    compared: int
    """How many nodes."""
    departures: Sequence[Departure]
    """In run order."""
    departs_alone: bool
    """Whether the first of them departs even when it is fed the reference's inputs."""
    largest_error: float
    """Among the nodes that agree."""
    random: Sequence[Origin]
    """The nodes that are not compared. Their users get the reference's draws."""

    @property
    def first(self) -> Departure | None:
        return self.departures[0] if self.departures else None


def compare(
    model: Model,
    feeds: Mapping[str, Any],
    backend: type[Backend] | None = None,
    *,
    isolate: bool = False,
    tolerance: float | None = None,
    device: str = "CPU",
    shapes: Shapes | None = None,
    translators: Translators | None = None,
) -> Comparison:
    """Compare each node's results on a backend, by default onnxruntime, with the interpreter's.

    With ``isolate``, each node runs alone on the reference's inputs, so that no error is handed
    on. ``tolerance`` replaces the default of every dtype. ``shapes`` and ``translators`` are
    ``convert``'s.
    """
    if tolerance is not None and not tolerance >= 0:
        raise ComparisonError(f"the tolerance must be 0 or more, not {tolerance}")
    backend = backend or onnxruntime_backend()
    if not backend.supports_device(device):
        raise ComparisonError(f"the backend does not support the device {device!r}")
    reference = Reference(model, feeds, shapes or {}, translators)
    trial = Trial(reference, backend, device, tolerance)
    nodes = [node for node in reference.nodes if not reference.is_random(node)]
    if isolate or not nodes:
        differences = {name: d for node in nodes for name, d in trial.alone(node).items()}
    else:
        differences = trial.together(nodes)
    wrong, errors = [], [0.0]
    for node in nodes:
        if outputs := [name for name in outputs_of(node) if differences[name].departs]:
            wrong.append((node, outputs[0], differences[outputs[0]]))
        else:
            errors += [differences[name].error for name in outputs_of(node)]
    departures = [
        Departure(reference.origin_of(n), output, d.error, d.detail, partial(reference.case, [n]))
        for n, output, d in wrong
    ]
    alone = bool(wrong) and (isolate or any(d.departs for d in trial.alone(wrong[0][0]).values()))
    random = [reference.origin_of(node) for node in reference.nodes if reference.is_random(node)]
    return Comparison(len(nodes), departures, alone, max(errors), random)
