"""A product of weights and values becomes attention, if the weights are a softmax of a product."""

from __future__ import annotations

from itertools import product

from ir import ops
from ir.building.builder import Builder
from ir.core import dims
from ir.core.dtypes import FLOATS, DType
from ir.core.graph import Node, Value
from ir.core.types import Shape
from ir.passes.patterns.matching import is_exclusive
from ir.passes.recognize.attention.heads import in_heads, transposed, unscaled
from ir.passes.recognize.attention.scores import Scores
from ir.passes.recognize.attention.steps import Kind, Way, as_products, fill, other, ways_to
from ir.passes.recognize.casts import holds, unwidened
from ir.passes.recognize.constants import number_in
from ir.passes.recognize.nearby import follows
from ir.passes.recognize.shapes import broadcasts_to
from ir.passes.rewriter import rule


@rule(ops.Matmul)
def attention(b: Builder, node: Node) -> Value | None:
    """``weights @ values``, or ``values.T @ weights.T``."""
    left, right = node.inputs
    if (y := _attended(b, node, left, right)) is not None:
        return y
    if isinstance(right.producer.op, ops.Transpose) and follows(right.producer, ops.Softmax):
        y = _attended(b, node, b.move_axis(right, -1, -2), transposed(b, left), right.producer)
    return None if y is None else b.move_axis(y, -1, -2)


@rule(ops.Einsum)
def attention_by_einsum(b: Builder, node: Node) -> Value | None:
    for result in as_products(b, node) if follows(node, ops.Softmax, ops.Select, ops.Exp) else ():
        moves: list[Node] = []
        while isinstance(result.producer.op, ops.Transpose | ops.Reshape):
            moves.append(result.producer)
            result = result.producer.inputs[0]
        if not isinstance(result.producer.op, ops.Matmul):
            continue
        weights, values = result.producer.inputs
        if (y := _attended(b, node, weights, values)) is not None:
            for move in reversed(moves):
                y = b.emit(move.op, y, *move.inputs[1:])
            return y
    return None


def _attended(
    b: Builder, root: Node, weights: Value, values: Value, between: Node | None = None
) -> Value | None:
    """Scores or weights that something else reads would have to be computed twice."""
    for way in ways_to(b, weights, root.outputs[0].dtype):
        nodes = way.nodes | {root, between or root}
        if is_exclusive(nodes, root) and (y := _raised(b, way, weights, values)) is not None:
            return y
    return None


def _raised(b: Builder, way: Way, weights: Value, values: Value) -> Value | None:
    if way.product.inputs[1].constant is not None:  # a linear layer, whose weight would be copied
        return None
    (query, query_scale), (keys, key_scale) = (unscaled(b, x) for x in way.product.inputs)
    first, dtype = _first_shape(b, way), _common_dtype(way, query, keys, values)
    if (
        first is None
        or 0 in first
        or dtype is None
        or not broadcasts_to(b, values.shape[:-2], weights.shape[:-2])
    ):
        return None
    shape = _four_axes(way, query)
    forms = product(
        in_heads(b, transposed(b, unwidened(keys)), first[:-2], *shape[:2]),
        in_heads(b, unwidened(values), weights.shape[:-2], *shape[:2]),
    )
    pair = next((pair for pair in forms if pair[0].shape[1] == pair[1].shape[1]), None)
    size = query.shape[-1]
    query = b.reshape(b.broadcast(unwidened(query), [*first[:-1], size]), [*shape[:3], size])
    scores = Scores(b, shape, b.cast(query, dtype), query_scale * key_scale)
    if pair is None or not all(map(scores.take, way.steps)) or not scores.finish():
        return None
    bias = b.scalar(0, dtype) if scores.bias is None else scores.bias
    op = ops.Attention(scores.scale, scores.softcap)
    y = b.emit(op, scores.query, *(b.cast(x, dtype) for x in pair), bias)
    for rows in scores.zeroed:
        y = b.select(rows, 0, y)
    return b.reshape(y, [*weights.shape[:-1], values.shape[-1]])


def _first_shape(b: Builder, way: Way) -> Shape | None:
    """That of the scores, which a mask may enlarge until they are first reshaped."""
    first = shape = way.product.outputs[0].shape
    keys, is_reshaped = first[-1], False
    for step in way.steps:
        is_reshaped |= step.kind is Kind.RESHAPE
        if (
            step.kind is not Kind.RESHAPE
            and is_reshaped
            and not b.same_shape(step.result.shape, shape)
        ):
            return None
        shape = step.result.shape
        first = first if is_reshaped else shape
        if len(shape) < 2 or not b.decide(dims.equal(shape[-1], keys)):
            return None
    return first


def _common_dtype(way: Way, *operands: Value) -> DType | None:
    """The narrowest that holds the operands, and what the steps bring in. Scales need none."""
    read = [step.found[part] for step in way.steps for part in (other, fill) if part in step.found]
    scales = [s.found[other] for s in way.steps if s.kind in (Kind.MULTIPLY, Kind.DIVIDE)]
    tensors = [x for x in read if x.dtype in FLOATS and (x not in scales or number_in(x) is None)]
    dtypes = {x.dtype for x in (*map(unwidened, operands), *tensors)}
    return next((wide for wide in dtypes if all(holds(wide, dtype) for dtype in dtypes)), None)


def _four_axes(way: Way, query: Value) -> Shape:
    """The ``[batch, heads, queries, keys]`` that the model itself uses, if it uses one."""
    shapes = [step.result.shape for step in way.steps]
    softmax = next(step.result.shape for step in way.steps if step.kind is Kind.SOFTMAX)
    if isinstance(query.producer.op, ops.Reshape):  # the heads may have been merged into the batch
        split = query.producer.inputs[0].shape
        if split[-2:] == query.shape[-2:] and query.shape[:-1] == softmax[:-1]:
            shapes.append((*split[:-1], softmax[-1]))
    stack = softmax[:-2]
    merged = (dims.product(stack[:1]), dims.product(stack[1:]), *softmax[-2:])
    return next((shape for shape in (softmax, *shapes) if len(shape) == 4), merged)


RULES = (attention, attention_by_einsum)
