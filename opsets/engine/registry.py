"""Which translator serves which version of which operator."""

from __future__ import annotations

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TypeAlias, TypeVar

from attrs import frozen

from ir import Builder, Value
from opsets import families
from opsets.engine.node import Node
from opsets.engine.schema import Schema, canonical_domain, find_schema

Results: TypeAlias = Value | Sequence[Value | None]
"""A value for each output. Extra ones are dropped, and one that the node omits may be None."""

Translator: TypeAlias = Callable[[Builder, Node], Results]
_T = TypeVar("_T", bound=Translator)

_TRANSLATORS: defaultdict[tuple[str, str], dict[int, Translator]] = defaultdict(dict)


@frozen
class Translation:
    """How one operator is read at one opset."""

    translator: Translator
    version: int
    schema: Schema | None


def translates(operator: str, *versions: int, domain: str = "") -> Callable[[_T], _T]:
    """Register a translator for an operator's versions: each is a schema's ``since_version``."""

    def register(translator: _T) -> _T:
        claimed = _TRANSLATORS[canonical_domain(domain), operator]
        if taken := claimed.keys() & versions:
            raise ValueError(f"{operator}-{min(taken)} already has a translator")
        claimed.update(dict.fromkeys(versions, translator))
        return translator

    return register


def find_translation(domain: str, operator: str, opset: int) -> Translation | None:
    """An operator with no schema at this opset goes by the versions that were registered for it."""
    _import_families()
    claimed = _TRANSLATORS.get((domain, operator), {})
    schema = find_schema(domain, operator, opset)
    version = schema.version if schema else max((v for v in claimed if v <= opset), default=0)
    return Translation(claimed[version], version, schema) if version in claimed else None


def registered() -> Iterator[tuple[str, str, int]]:
    """The domain, operator and version of everything that has a translator."""
    _import_families()
    for (domain, operator), claimed in sorted(_TRANSLATORS.items()):
        yield from ((domain, operator, version) for version in sorted(claimed))


@cache
def _import_families() -> None:
    for module in pkgutil.walk_packages(families.__path__, f"{families.__name__}."):
        importlib.import_module(module.name)
