"""Which translator serves which version of which operator."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TypeAlias, TypeVar

from attrs import frozen

from ir import Builder, Op, Value
from opsets import families
from opsets.engine.node import Node
from opsets.engine.schema import Schema, canonical_domain, find_schema
from opsets.errors import ConversionError

ENTRY_POINT_GROUP = "onnx_frontend.translators"

Results: TypeAlias = Value | Sequence[Value | None]
"""A value for each output. Extra ones are dropped, and one that the node omits may be None."""

Translator: TypeAlias = Callable[[Builder, Node], Results]
_T = TypeVar("_T", bound=Translator)


@frozen
class AsOp:
    """The translator of an operator that is one op, on the node's inputs as they are."""

    op: Op

    def __call__(self, b: Builder, node: Node) -> Value:
        return b.emit(self.op, *node.inputs)


@frozen
class Translation:
    """How one operator is read at one opset."""

    translator: Translator
    version: int
    schema: Schema | None
    is_standard: bool
    """Whether it is ours, for an operator of ONNX's own: equal nodes then give equal results."""


class Translators:
    """A set of translators. One that is passed to ``convert`` serves that conversion alone."""

    def __init__(self) -> None:
        self._claimed: dict[tuple[str, str], dict[int, Translator]] = {}

    def translates(self, operator: str, *versions: int, domain: str = "") -> Callable[[_T], _T]:
        """Register a translator for an operator's versions: the opsets at which it changed."""
        if (domain and not versions) or not all(isinstance(version, int) for version in versions):
            raise TypeError(
                'a registration takes a name and versions: translates("Op", 1, 3, domain="acme")'
            )
        if self is not _EVERYWHERE:  # the built-in ones also serve other releases of onnx
            _require_schema_versions(canonical_domain(domain), operator, versions)

        def register(translator: _T) -> _T:
            claimed = self._claimed.setdefault((canonical_domain(domain), operator), {})
            if taken := claimed.keys() & versions:
                raise ValueError(f"{operator}-{min(taken)} already has a translator")
            claimed.update(dict.fromkeys(versions, translator))
            return translator

        return register

    def _find(self, domain: str, operator: str, opset: int) -> Translation | None:
        """An operator with no schema at this opset goes by the versions that were registered."""
        claimed = self._claimed.get((domain, operator))
        if not claimed:
            return None
        schema = find_schema(domain, operator, opset)
        version = schema.version if schema else max((v for v in claimed if v <= opset), default=0)
        if version not in claimed:
            return None
        is_standard = self is _EVERYWHERE and schema is not None
        return Translation(claimed[version], version, schema, is_standard)


def _require_schema_versions(domain: str, operator: str, versions: Sequence[int]) -> None:
    """A translator for an opset at which the operator did not change would never be called."""
    for version in versions:
        schema = find_schema(domain, operator, version)
        if schema and schema.version != version:
            raise ValueError(
                f"{operator} did not change at opset {version}; "
                f"register version {schema.version}, which that opset uses"
            )


_EVERYWHERE = Translators()


def translates(operator: str, *versions: int, domain: str = "") -> Callable[[_T], _T]:
    """Register a translator for every conversion. A version is a schema's ``since_version``."""
    return _EVERYWHERE.translates(operator, *versions, domain=domain)


def find_translation(domain: str, operator: str, opset: int) -> Translation | None:
    if not domain and operator in families.HOME_OF:
        importlib.import_module(f"{families.__name__}.{families.HOME_OF[operator]}")
        if (found := _EVERYWHERE._find(domain, operator, opset)) and found.is_standard:
            return found
    _import_families()
    if found := _EVERYWHERE._find(domain, operator, opset):
        return found
    _import_plugins()
    return _EVERYWHERE._find(domain, operator, opset)


def registered() -> Iterator[tuple[str, str, int]]:
    """The domain, operator and version of everything that has a translator."""
    _import_families()
    for (domain, operator), claimed in sorted(_EVERYWHERE._claimed.items()):
        yield from ((domain, operator, version) for version in sorted(claimed))


@cache
def _import_families() -> None:
    for module in pkgutil.walk_packages(families.__path__, f"{families.__name__}."):
        importlib.import_module(module.name)


@cache
def _import_plugins() -> None:
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except Exception as error:
            message = f"the translators of {entry.name!r} ({entry.value}) failed to load: {error}"
            raise ConversionError(message) from error
