"""What the operator names of a model refer to: its opset imports and its functions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from onnx import FunctionProto, ModelProto, NodeProto, OperatorSetIdProto, defs

from opsets.engine.ordering import live_nodes, subgraphs_of
from opsets.engine.registry import Translation, find_translation
from opsets.engine.schema import canonical_domain, find_schema
from opsets.errors import InvalidModelError, UnsupportedError

Opsets: TypeAlias = Mapping[str, int]

_NAMES_SHOWN = 3


def read_imports(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {canonical_domain(entry.domain): entry.version for entry in imports}


class Library:
    def __init__(self, model: ModelProto) -> None:
        self.opsets = read_imports(model.opset_import)
        if model.ir_version < 3:  # from before there were imports
            self.opsets.setdefault("", 1)
        self._functions = {
            (canonical_domain(function.domain), function.name, function.overload): function
            for function in model.functions
        }

    def opsets_of(self, function: FunctionProto) -> Opsets:
        return self.opsets | read_imports(function.opset_import)

    def resolve(self, node: NodeProto, opsets: Opsets) -> FunctionProto | Translation:
        domain, operator = canonical_domain(node.domain), node.op_type
        if function := self._functions.get((domain, operator, node.overload)):
            return function
        if domain not in opsets:
            raise InvalidModelError(
                f"operator {operator!r} is of domain {domain or 'ai.onnx'!r}, "
                "which the model does not import"
            )
        opset = opsets[domain]
        if domain == "" and opset > defs.onnx_opset_version():
            newest = defs.onnx_opset_version()
            raise UnsupportedError(f"opset {opset} of ai.onnx (the newest known is {newest})")
        if translation := find_translation(domain, operator, opset):
            return translation
        schema = find_schema(domain, operator, opset)
        name = f"{operator}-{schema.version}" if schema else f"{operator} at opset {opset}"
        raise UnsupportedError(f"operator {name} of {domain or 'ai.onnx'}")

    def survey(self, nodes: Sequence[NodeProto], outputs: Iterable[str]) -> None:
        """Report at once all that cannot be translated, subgraphs and called functions included."""
        problems: defaultdict[str, list[str]] = defaultdict(list)
        called: set[int] = set()
        pending: list[tuple[Sequence[NodeProto], Iterable[str], Opsets]]
        pending = [(nodes, outputs, self.opsets)]
        while pending:
            nodes, outputs, opsets = pending.pop()
            for node in live_nodes(nodes, outputs):
                pending += [
                    (g.node, [o.name for o in g.output], opsets) for g in subgraphs_of(node)
                ]
                try:
                    target = self.resolve(node, opsets)
                except UnsupportedError as error:
                    problems[error.message].append(node.name or next(filter(None, node.output)))
                    continue
                if isinstance(target, FunctionProto) and id(target) not in called:
                    called.add(id(target))
                    pending.append((target.node, target.output, self.opsets_of(target)))
        if problems:
            lines = [f"  {problem}: {_some(names)}" for problem, names in sorted(problems.items())]
            raise UnsupportedError("\n".join(["the model uses what is not supported:", *lines]))


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(map(repr, names[:_NAMES_SHOWN]))
    rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f"{'node' if len(names) == 1 else 'nodes'} {shown}{rest}"
