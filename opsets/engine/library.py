"""What the operator names of a model refer to: its opset imports and its functions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import TypeAlias

from onnx import FunctionProto, ModelProto, NodeProto, OperatorSetIdProto, defs

from opsets.engine.departures import Departures
from opsets.engine.framing import NO_WEIGHTS, Weights, are_equal
from opsets.engine.ordering import place_of
from opsets.engine.registry import Translation, Translators, find_translation
from opsets.engine.schema import canonical_domain, find_schema, versions_of
from opsets.engine.steps import Steps
from opsets.errors import InvalidModelError, UnsupportedError

Opsets: TypeAlias = Mapping[str, int]

_FIRST_IR_WITH_IMPORTS = 3
_ANY_OPSET = 2**31 - 1


def read_imports(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {canonical_domain(entry.domain): entry.version for entry in imports}


class Library:
    def __init__(
        self,
        model: ModelProto,
        translators: Translators | None = None,
        weights: Weights = NO_WEIGHTS,
    ) -> None:
        self.weights = weights
        self.opsets = read_imports(model.opset_import)
        if 0 < model.ir_version < _FIRST_IR_WITH_IMPORTS:
            self.opsets.setdefault("", 1)
        self.steps = Steps()
        self.departures = Departures()
        self._translators = translators or Translators()
        self._find_translation = cache(find_translation)
        self._newest = {name: last for name, (_, last) in defs.C.schema_version_map().items()}
        self._functions: dict[tuple[str, str, str], FunctionProto] = {}
        for function in model.functions:
            key = canonical_domain(function.domain), function.name, function.overload
            if not are_equal(self._functions.setdefault(key, function), function, weights):
                raise InvalidModelError(f"function {function.name!r} is defined twice")

    def opsets_of(self, function: FunctionProto) -> Opsets:
        return self.opsets | read_imports(function.opset_import)

    def resolve(self, node: NodeProto, opsets: Opsets) -> FunctionProto | Translation:
        """The caller's own translators come first, then the model's functions, then the rest."""
        domain, operator = canonical_domain(node.domain), node.op_type
        spelled, newest = domain or "ai.onnx", self._newest.get(domain, _ANY_OPSET)
        opset, function = opsets.get(domain), self._functions.get((domain, operator, node.overload))
        if opset is None:
            return function or self._resolve_unimported(node, opsets, newest)
        if found := self._translators._find(domain, operator, opset) or function:
            return found
        if domain in self._newest and opset > newest:
            raise UnsupportedError(f"opset {opset} of {spelled} (the newest known is {newest})")
        if translation := self._find_translation(domain, operator, opset):
            if not domain and translation.schema is None:
                what = f"operator {operator} is not standard at opset {opset}"
                self.departures.note(what, place_of(node))
            return translation
        raise UnsupportedError(
            f"operator {_describe(node, opset)} of {spelled}{_advent(node, opset)}"
        )

    def _resolve_unimported(self, node: NodeProto, opsets: Opsets, newest: int) -> Translation:
        """As in onnxruntime, a known domain is at its newest, unless nothing at all is imported."""
        domain = canonical_domain(node.domain)
        spelled, key = domain or "ai.onnx", (domain, node.op_type, newest)
        if opsets and (found := self._translators._find(*key) or self._find_translation(*key)):
            what = f"domain {spelled!r} is not imported, and is read at its newest opset"
            self.departures.note(what, place_of(node))
            return found
        raise InvalidModelError(
            f"operator {node.op_type!r} is of domain {spelled!r}, which the model does not import"
        )


def _describe(node: NodeProto, opset: int) -> str:
    if node.op_type == "ATen":  # it stands for whichever of PyTorch's functions its attribute names
        called = b"".join(a.s for a in node.attribute if a.name == "operator")
        return f"ATen (PyTorch's {called.decode(errors='replace')!r})"
    schema = find_schema(canonical_domain(node.domain), node.op_type, opset)
    return f"{node.op_type}-{schema.version}" if schema else f"{node.op_type} at opset {opset}"


def _advent(node: NodeProto, opset: int) -> str:
    versions = versions_of(node.op_type, canonical_domain(node.domain))
    return f" (it came with opset {versions[0]})" if versions and opset < versions[0] else ""
