"""What must stay in float whatever the feeds show, since other inputs would break it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from ir import ops
from ir.core.combiner import MAX, MIN, SUM
from ir.core.dtypes import FLOAT32, FLOAT64, INTEGERS
from ir.core.graph import Node, Value
from ir.core.types import TensorType
from ir.ops.elementwise import Elementwise
from ir.precision.flow import Flow, floats, reachable
from ir.precision.narrowing import LARGEST, LAYOUT, LEAST_NORMAL, MOVES, Reason, is_weight, peak

_UNFIT = (
    *(ops.Bitcast, ops.RandomUniform, ops.DequantizePacked, ops.Lookup, ops.TreeEnsemble),
    *(ops.FormatNumber, ops.ParseNumber, ops.NonMaxSuppression, ops.RoiAlign, ops.RoiPool),
    *(ops.Det, ops.Dft),
)
_LAYERS = (
    *(ops.Matmul, ops.GroupedMatmul, ops.Einsum, ops.Attention, ops.Rnn, ops.Gru, ops.Lstm),
    *(ops.Conv, ops.ConvTranspose, ops.DeformConv),
)
_ARITHMETIC = (Elementwise, ops.Mod, ops.Reduce, ops.Mean, ops.Cumulate, *MOVES)
_SCORING = (*_ARITHMETIC, ops.Softmax, ops.LogSoftmax)
_LIMITING = (ops.Max, ops.Min, ops.Clip)
_SMALL_SHARE = 0.1

Found = Iterator[tuple[Reason, list[Node]]]


def hazards(flow: Flow) -> dict[Node, Reason]:
    """Where a node has several reasons, one that spares its weights comes first."""
    kept: dict[Node, Reason] = {}
    for find in (_unfit, _quantized, _integers, _choices, _draws, _masks, _epsilons, _growing):
        for reason, nodes in find(flow):
            for node in nodes:
                kept.setdefault(node, reason)
    return kept


def enclosed(flow: Flow, kept: Mapping[Node, Reason]) -> list[Node]:
    """Light nodes with float on all sides, which would cost more in casts than they save."""

    def is_worth_casts(node: Node) -> bool:
        operands = floats(node.inputs)
        return (
            isinstance(node.op, _LAYERS)
            or any(not flow.makers(x) if x.constant is None else is_weight(x) for x in operands)
            or any(map(flow.is_returned, floats(node.outputs)))
        )

    def neighbours(node: Node) -> list[Node]:
        near = (*flow.makers(*floats(node.inputs)), *flow.readers(*floats(node.outputs)))
        return [other for other in near if other not in kept]

    narrow = [node for node in flow.nodes if node not in kept]
    worthwhile = set(reachable(filter(is_worth_casts, narrow), neighbours))
    return [node for node in narrow if node not in worthwhile]


def _sources(flow: Flow, values: Iterable[Value]) -> list[Node]:
    """The arithmetic that makes the values, back to the nearest layer."""
    reached = flow.upstream(values, lambda node: isinstance(node.op, _ARITHMETIC))
    return [node for node in reached if isinstance(node.op, _ARITHMETIC)]


def _unfit(flow: Flow) -> Found:
    def is_unfit(node: Node) -> bool:
        ports = (*node.inputs, *node.outputs)
        is_plain = all(isinstance(x.type, TensorType) and x.dtype != FLOAT64 for x in ports)
        return isinstance(node.op, _UNFIT) or not node.op.is_built_in() or not is_plain

    yield Reason.UNFIT, list(filter(is_unfit, flow.nodes))


def _quantized(flow: Flow) -> Found:
    """A cast next to a quantizer would also hide the integer operator that a runtime looks for."""
    nodes = [node for node in flow.nodes if isinstance(node.op, ops.Quantize | ops.Dequantize)]
    readers = flow.downstream((n.outputs[0] for n in nodes), lambda n: type(n.op) in LAYOUT)
    sources = _sources(flow, [x for node in nodes for x in node.inputs])
    yield Reason.QUANTIZED, [*nodes, *readers, *sources]


def _integers(flow: Flow) -> Found:
    """float16 counts only to 2,048, and sizes and positions may far exceed those of the feeds."""

    def is_count(value: Value) -> bool:
        return value.dtype in INTEGERS and value.dtype.itemsize > 1

    casts = [node for node in flow.nodes if isinstance(node.op, ops.Cast)]
    ends = [node for node in casts if is_count(node.outputs[0])]
    scales = [x for node in flow.nodes if isinstance(node.op, ops.Resize) for x in node.inputs[1:]]
    sources = _sources(flow, [node.inputs[0] for node in ends] + scales)
    yield Reason.INTEGER, [*ends, *sources]

    fixed = {x for constant in flow.constants for x in flow.onward(constant)}
    counts: set[Value] = set()
    for node in flow.nodes:
        operands = floats(node.inputs)
        if isinstance(node.op, ops.Cast) and is_count(node.inputs[0]):
            counts.update(flow.onward(node.outputs[0]))
            yield Reason.INTEGER, [node]
        elif counts.isdisjoint(operands):
            if isinstance(node.op, (*LAYOUT, Elementwise)) and fixed.issuperset(operands):
                fixed.update(flow.onward(node.outputs[0]))
        elif _counts_on(node) and all(x in counts or x in fixed for x in operands):
            counts.update(flow.onward(node.outputs[0]))
            factors = [x for x in operands if x not in counts]
            yield Reason.INTEGER, [node, *_sources(flow, factors)]
        else:
            yield Reason.GROWTH, [node]


def _counts_on(node: Node) -> bool:
    """An outer product does, as of positions and frequencies."""
    if isinstance(node.op, ops.Matmul):
        return (node.inputs[0].type.shape or ())[-1:] == (1,)
    if isinstance(node.op, ops.Einsum):
        return set(node.op.result) == {letter for term in node.op.terms for letter in term}
    return isinstance(node.op, _ARITHMETIC) and not isinstance(node.op, ops.Sin | ops.Cos)


def _choices(flow: Flow) -> Found:
    """A near tie that tips sends a token to another expert, which is no small error."""

    def bytes_read(nodes: list[Node]) -> int:
        return sum(x.constant.nbytes for n in nodes for x in n.inputs if x.constant is not None)

    def with_layouts(node: Node) -> list[Node]:
        """A layer may get its weight by way of a transpose."""
        before = flow.upstream(node.inputs, lambda n: isinstance(n.op, LAYOUT))
        return [node, *(n for n in before if isinstance(n.op, LAYOUT))]

    def steers(value: Value) -> bool:
        after = reachable([value], lambda x: (y for n in flow.readers(x) for y in n.outputs))
        return bool(floats(after))

    cheap = _SMALL_SHARE * bytes_read(flow.nodes)
    for node in flow.nodes:
        if isinstance(node.op, ops.TopK | ops.ArgReduce | ops.Argsort) and steers(node.outputs[-1]):
            scoring = flow.upstream(node.inputs[:1], lambda n: isinstance(n.op, _SCORING))
            steps = (step for step in map(with_layouts, scoring) if bytes_read(step) <= cheap)
            yield Reason.CHOICE, [node, *chain.from_iterable(steps)]


def _draws(flow: Flow) -> Found:
    """A draw from [0, 1) may round to 1, and other distributions take the logarithm of the rest."""
    draws = {node.outputs[0] for node in flow.nodes if isinstance(node.op, ops.RandomUniform)}
    for node in flow.nodes:
        variables = {x for x in floats(node.inputs) if x.constant is None}
        if isinstance(node.op, Elementwise) and variables and variables <= draws:
            draws.update(floats(node.outputs))
            yield Reason.DRAW, [node]


def _masks(flow: Flow) -> Found:
    """A mask is all zeros on feeds without padding, so it is followed from its constant."""
    extremes = {x: peak(x.constant) for x in flow.constants if x.constant is not None}
    queue = [(x, size) for x, size in extremes.items() if size > LARGEST]
    seen: set[Node] = set()
    for value, size in queue:
        for node in flow.readers(value):
            if node in seen or _is_no_limit(node, value):
                continue
            seen.add(node)
            yield Reason.MASK, [node]
            factor = next((extremes[x] for x in node.inputs if x in extremes and x is not value), 1)
            if (result := _size_after(node, value, size, factor)) > LARGEST:
                queue += [(x, result) for x in floats(node.outputs)]


def _is_no_limit(node: Node, value: Value) -> bool:
    """Whether the constant only says "no limit", as the infinity that it becomes will too."""
    if value.constant is None or value.constant.size != 1:
        return False
    is_low = value.constant.item() < 0
    if isinstance(node.op, ops.Clip):
        return [x is value for x in node.inputs] == [False, is_low, not is_low]
    return isinstance(node.op, ops.Max if is_low else ops.Min)


def _size_after(node: Node, value: Value, size: float, factor: float) -> float:
    match node.op:
        case ops.Mul():
            return size * factor
        case ops.Div():
            return size / factor if factor and node.inputs[1] is not value else 0
        case ops.Reduce(combiner=combiner):
            return size if combiner in (MAX, MIN, SUM) else 0
    return size if isinstance(node.op, (*MOVES, *_LIMITING, ops.Add, ops.Sub, ops.Neg)) else 0


def _epsilons(flow: Flow) -> Found:
    """From the squares that an epsilon guards, to the division or logarithm that needs it."""

    def has_one_variable(node: Node) -> bool:
        variables = {x for x in floats(node.inputs) if x.constant is None}
        return len(variables) <= 1 and isinstance(node.op, _ARITHMETIC)

    def follows_square(node: Node) -> bool:
        is_square = isinstance(node.op, ops.Mul) and node.inputs[0] is node.inputs[1]
        return has_one_variable(node) and not (is_square or isinstance(node.op, ops.Pow | ops.Abs))

    def stays_small(node: Node) -> bool:
        return has_one_variable(node) and not isinstance(node.op, ops.Log)

    def is_epsilon(value: Value) -> bool:
        array = value.constant
        return array is not None and array.size == 1 and 0 < peak(array) < LEAST_NORMAL

    readers = [node for x in filter(is_epsilon, flow.constants) for node in flow.readers(x)]
    guards = [node for node in readers if isinstance(node.op, (*_LIMITING, ops.Add, ops.Select))]
    before = flow.upstream((x for node in guards for x in node.inputs), follows_square)
    after = flow.downstream((node.outputs[0] for node in guards), stays_small)
    yield Reason.EPSILON, [*readers, *filter(has_one_variable, before), *after]


def _growing(flow: Flow) -> Found:
    for node in flow.nodes:
        match node.op:
            case ops.Reduce(axes=axes, combiner=combiner) if combiner is SUM:
                pass
            case ops.Cumulate(axis=axis):
                axes = (axis,)
            case _:
                continue
        shape = node.inputs[0].type.shape
        if node.inputs[0].dtype == FLOAT32 and (
            shape is None or axes is None or not all(isinstance(shape[axis], int) for axis in axes)
        ):
            readers = flow.downstream(node.outputs, lambda n: isinstance(n.op, LAYOUT))
            yield Reason.GROWTH, [node, *readers]
