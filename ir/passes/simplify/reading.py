"""What the rules ask about a value."""

from __future__ import annotations

from ir.core.graph import Value
from ir.core.op import Op
from ir.core.types import Shape
from ir.passes import patterns as p

_ROOT = p.Sqrt(p.Add(p.Mean(p.Any()), p.Any()))
_NORMED = p.Div(p.Any(), _ROOT) | p.Mul(p.Any(), p.Div(p.Any(), _ROOT))
_NORM = _NORMED | p.Mul(_NORMED, p.Any())
_CEILING = p.Neg(p.Floor(p.Neg(p.Any())))


def is_read_once(value: Value) -> bool:
    """Whether its node goes, if its reader stops reading it."""
    return len(value.users) <= 1 and not value.is_output


def comes_only_from(value: Value, *kinds: type[Op]) -> bool:
    return isinstance(value.producer.op, kinds) and is_read_once(value)


def is_spelled_norm(value: Value) -> bool:
    """Runtimes know such a norm by its scale and its bias, even if these change nothing."""
    return p.match(value.producer, _NORM) is not None


def is_ceiling(value: Value) -> bool:
    """It is one node in ONNX, so neither negation is worth merging."""
    return p.match(value.producer, _CEILING) is not None


def is_plain(shape: Shape) -> bool:
    """Whether a reshape to it needs no arithmetic on sizes: the one that is open is the rest."""
    return sum(not isinstance(size, int) for size in shape) <= 1
