"""Running nodes on a backend, and telling its faults from what narrow floats do to any backend.

One backend rounds after every node, and another only where it must. How far apart that can put
them, the noise, is measured by running the reference in float32 too.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from attrs import evolve, frozen
from onnx import NodeProto
from onnx.backend.base import Backend

from frontend.comparison.cases import Case, ComparisonError
from frontend.comparison.measuring import Difference, default_tolerance, measure, unmeasurable
from frontend.comparison.reference import Reference, outputs_of
from ir.core.dtypes import BFLOAT16, FLOAT16, STRING, DType
from ir.core.errors import Error, Hint, Option

_QUANTIZERS = ("QuantizeLinear", "DynamicQuantizeLinear", "QLinear", "QGemm")
_NOISE_MARGIN = 4


@frozen
class Trial:
    """Gives the difference of each of the nodes' results."""

    reference: Reference
    backend: type[Backend]
    device: str
    tolerance: float | None

    def together(self, nodes: Sequence[NodeProto]) -> dict[str, Difference]:
        """A node that may only have handed on the rounding of earlier ones is judged alone."""
        case = self.reference.case(nodes)
        try:
            found = self._run(case)
        except Exception as error:  # the backend is the user's code
            hint = Hint("Pass {} to run the nodes one by one.", (Option("isolate", True),))
            raise ComparisonError(f"the backend fails: {_spell(error)}", hint) from error
        differences = self._measure(case, found)
        for node in nodes:
            wrong = {name: d for name in outputs_of(node) if (d := differences[name]).departs}
            if wrong and self._has_noise and self._may_hand_on(node, wrong, found):
                differences |= self.alone(node)
        return differences

    def alone(self, node: NodeProto) -> dict[str, Difference]:
        case = self.reference.case([node])
        try:
            found = self._run(case)
        except Exception as error:
            return dict.fromkeys(case.outputs, unmeasurable(f"the backend fails: {_spell(error)}"))
        differences = self._measure(case, found)
        if not (any(d.departs for d in differences.values()) and self._has_noise):
            return differences
        # A loop or a function rounds many times within one node.
        wide = self.reference.of_case(case, case.inputs).in_float32 or case.outputs
        return {
            name: _beyond_noise(d, case.outputs[name], wide[name], found[name]) if d.departs else d
            for name, d in differences.items()
        }

    @property
    def _has_noise(self) -> bool:
        return self.tolerance is None and self.reference.in_float32 is not None

    def _may_hand_on(
        self, node: NodeProto, wrong: Mapping[str, Difference], found: Mapping[str, Any]
    ) -> bool:
        """Whether its errors are within the noise, or follow from the inputs that it was given."""
        reference, wide = self.reference, self.reference.in_float32 or {}
        if all(d.error <= _allowance(reference[name], wide[name]) for name, d in wrong.items()):
            return True
        case = reference.case([node], fed=found)
        given = {name: found.get(name, x) for name, x in case.inputs.items()}
        # A backend may show an input rounded, and yet have used it as it was.
        try:
            runs = [reference.of_case(case, _nudged(given, way)) for way in (0, 1, -1)]
        except Error:  # an earlier node has given it a wrong type
            return False
        tolerance = max(map(default_tolerance, _narrow_dtypes(given.values())), default=None)
        nearest = {name: _nearest([run[name] for run in runs], found[name]) for name in wrong}
        return not any(measure(nearest[name], found[name], tolerance).departs for name in wrong)

    def _run(self, case: Case) -> dict[str, Any]:
        prepared: Any = self.backend.prepare(case.model, self.device)
        # A backend may write to its inputs, which are also what it is measured against.
        found = list(prepared.run(copy.deepcopy(list(case.inputs.values()))))
        if len(found) != len(case.outputs):
            raise ValueError(f"it gives {len(found)} outputs, not {len(case.outputs)}")
        return dict(zip(case.outputs, found, strict=True))

    def _measure(self, case: Case, found: Mapping[str, Any]) -> dict[str, Difference]:
        rounding = (node for node in case.model.graph.node if node.op_type.startswith(_QUANTIZERS))
        rounded = {name for node in rounding for name in node.output}
        return {
            name: measure(expected, found[name], self.tolerance, name in rounded)
            for name, expected in case.outputs.items()
        }


def _allowance(expected: Any, wide: Any) -> float:
    """Below any error if there is no noise, and infinite if the reference overflows."""
    return _NOISE_MARGIN * measure(expected, wide, 0).error or -math.inf


def _beyond_noise(difference: Difference, expected: Any, wide: Any, found: Any) -> Difference:
    if difference.error <= _allowance(expected, wide) < math.inf:
        return evolve(difference, departs=False)
    from_wide = measure(wide, found, None)
    return difference if from_wide.departs else from_wide


def _narrow_dtypes(values: Iterable[Any]) -> set[DType]:
    return {x.dtype for x in values if isinstance(x, np.ndarray)} & {FLOAT16, BFLOAT16}


def _nudged(inputs: Mapping[str, Any], way: int) -> dict[str, Any]:
    """Narrow floats moved by one step, each input the other way from the one before."""
    nudged = dict(inputs)
    for place, (name, x) in enumerate(inputs.items()):
        if way and _narrow_dtypes([x]):
            with np.errstate(all="ignore"):
                moved = np.nextafter(x, np.array(way * (-1) ** place * math.inf, x.dtype))
            nudged[name] = np.where(np.isfinite(x) & np.isfinite(moved), moved, x)
    return nudged


def _nearest(results: Sequence[Any], found: Any) -> Any:
    """Each element as near to ``found`` as it can be while it lies between the results'."""
    forms = {(x.dtype, x.shape) if isinstance(x, np.ndarray) else None for x in (*results, found)}
    if len(forms) > 1 or None in forms or found.dtype == STRING:
        return results[0]
    with np.errstate(all="ignore"):
        low, high = reduce(np.fmin, results), reduce(np.fmax, results)
        between = np.fmin(np.fmax(found, low), high)
    return np.where(results[0] == results[0], between, results[0])


def _spell(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
