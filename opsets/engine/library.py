"""What the operator names of a model refer to: its opset imports and its functions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import TypeAlias

from onnx import FunctionProto, ModelProto, NodeProto, OperatorSetIdProto, defs

from opsets.engine.registry import Translation, Translators, find_translation
from opsets.engine.schema import canonical_domain, find_schema
from opsets.errors import InvalidModelError, UnsupportedError

Opsets: TypeAlias = Mapping[str, int]

_FIRST_IR_WITH_IMPORTS = 3


def read_imports(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {canonical_domain(entry.domain): entry.version for entry in imports}


class Library:
    def __init__(self, model: ModelProto, translators: Translators | None = None) -> None:
        self.opsets = read_imports(model.opset_import)
        if 0 < model.ir_version < _FIRST_IR_WITH_IMPORTS:
            self.opsets.setdefault("", 1)
        self._translators = translators or Translators()
        self._find_translation = cache(find_translation)
        self._newest = {name: last for name, (_, last) in defs.C.schema_version_map().items()}
        self._functions: dict[tuple[str, str, str], FunctionProto] = {}
        for function in model.functions:
            key = canonical_domain(function.domain), function.name, function.overload
            if self._functions.setdefault(key, function) != function:
                raise InvalidModelError(f"function {function.name!r} is defined twice")

    def opsets_of(self, function: FunctionProto) -> Opsets:
        return self.opsets | read_imports(function.opset_import)

    def resolve(self, node: NodeProto, opsets: Opsets) -> FunctionProto | Translation:
        """The caller's own translators come first, then the model's functions, then the rest."""
        domain, operator = canonical_domain(node.domain), node.op_type
        opset, spelled = opsets.get(domain), domain or "ai.onnx"
        if opset is not None and (own := self._translators._find(domain, operator, opset)):
            return own
        if function := self._functions.get((domain, operator, node.overload)):
            return function
        if opset is None:
            raise InvalidModelError(
                f"operator {operator!r} is of domain {spelled!r}, which the model does not import"
            )
        if opset > (newest := self._newest.get(domain, opset)):
            raise UnsupportedError(f"opset {opset} of {spelled} (the newest known is {newest})")
        if translation := self._find_translation(domain, operator, opset):
            return translation
        schema = find_schema(domain, operator, opset)
        name = f"{operator}-{schema.version}" if schema else f"{operator} at opset {opset}"
        raise UnsupportedError(f"operator {name} of {spelled}")
