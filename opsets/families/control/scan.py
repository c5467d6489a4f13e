"""Scan."""

from __future__ import annotations

from collections.abc import Sequence

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import STRING
from ir.ops.control import scan
from ir.ops.rules import require_rank
from opsets import Node, translates
from opsets.errors import InvalidModelError


@translates("Scan", 9, 11, 16, 19, 21, 23, 24, 25)
def scan_9(b: Builder, node: Node) -> list[Value]:
    body, (initial, scanned) = node.graph("body"), _operands(node)
    axes = _one_each(node, "scan_input_axes", scanned)
    scanned = [b.move_axis(x, axis, 0) for x, axis in zip(scanned, axes, strict=True)]
    scanned = _directed(b, scanned, _directions(node, "scan_input_directions", scanned))
    results = scan(b, lambda inner, *arguments: body(inner, arguments), initial, scanned)
    final, stacks = results[: len(initial)], results[len(initial) :]
    stacks = _directed(b, stacks, _directions(node, "scan_output_directions", stacks))
    placed = zip(stacks, _one_each(node, "scan_output_axes", stacks), strict=True)
    return [*final, *(b.move_axis(x, 0, axis) if axis else x for x, axis in placed)]


@translates("Scan", 8)
def scan_8(b: Builder, node: Node) -> list[Value]:
    """Every operand leads with a batch axis, and each sample may have its own length."""
    body, (initial, scanned) = node.graph("body"), _operands(node)
    lengths, backwards = node.optional("sequence_lens"), _directions(node, "directions", scanned)
    for x in scanned:
        require_rank(x, "a scan input", 2)
        b.require(dims.equal(x.shape[1], scanned[0].shape[1]), "scanned lengths must agree")
    longest, states = scanned[0].shape[1], len(initial)

    def one_sample(sample: Builder, *arguments: Value) -> list[Value]:
        length = sample.size(arguments[-1]) if lengths else longest
        rows = [sample.slice(x, 0, 0, length) for x in arguments[states:][: len(scanned)]]
        rows = _directed(sample, rows, backwards)
        results = scan(sample, lambda inner, *xs: body(inner, xs), arguments[:states], rows)
        return [*results[:states], *(_padded(sample, x, longest) for x in results[states:])]

    return scan(b, one_sample, [], [*initial, *scanned, *([lengths] if lengths else [])])


def _operands(node: Node) -> tuple[Sequence[Value], Sequence[Value]]:
    """The initial state, and the tensors to scan."""
    inputs, count = node.inputs, node.integer("num_scan_inputs")
    if not 1 <= count <= len(inputs):
        raise InvalidModelError(f"'num_scan_inputs' is {count}, and must be 1 to {len(inputs)}")
    return inputs[:-count], inputs[-count:]


def _one_each(node: Node, name: str, values: Sequence[Value]) -> Sequence[int]:
    numbers = node.integers(name, [0] * len(values))
    if len(numbers) != len(values):
        raise InvalidModelError(f"{name!r} has {len(numbers)} entries, and needs {len(values)}")
    return numbers


def _directions(node: Node, name: str, values: Sequence[Value]) -> Sequence[int]:
    flags = _one_each(node, name, values)
    if not set(flags) <= {0, 1}:
        raise InvalidModelError(f"{name!r} is {list(flags)}, and may hold only 0 and 1")
    return flags


def _directed(b: Builder, values: Sequence[Value], backwards: Sequence[int]) -> list[Value]:
    return [b.reverse(x, 0) if flag else x for x, flag in zip(values, backwards, strict=True)]


def _padded(b: Builder, x: Value, length: Size) -> Value:
    if x.shape[0] == length:
        return x
    zeros = [0] * (x.rank - 1)
    fill = b.constant("" if x.dtype == STRING else 0, x.dtype)
    return b.pad(x, [0, *zeros], [length - x.shape[0], *zeros], fill)
