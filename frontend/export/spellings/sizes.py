"""Sizes, checks and random draws."""

from __future__ import annotations

import numpy as np
from onnx import helper

from frontend.export.inspecting import made_by
from frontend.export.spellings.formulas import Formulas
from frontend.export.spellings.maps import checks_map_keys
from frontend.export.table import spells
from frontend.export.writer import Writer
from ir import Value
from ir.core import dims
from ir.core.dtypes import BOOL, INT64
from ir.ops import Check, Iota, RandomUniform, ShapeOf, Sizes


@spells(Sizes)
def sizes(w: Writer, op: Sizes, *operands: Value) -> Value:
    formulas = Formulas(w, w.node)
    if op.shape == ():
        return w.cast(formulas.scalar(*op.formulas), op.dtype)
    vector = formulas.vector(op.formulas)
    return w.cast(vector if len(op.shape) == 1 else w("Reshape", vector, list(op.shape)), op.dtype)


@spells(ShapeOf)
def shape(w: Writer, op: ShapeOf, x: Value) -> Value:
    return w("Shape", x, to=INT64)


@spells(Iota)
def iota(w: Writer, op: Iota, count: Value) -> Value:
    return w("Range", 0, count if count.type.shape == () else w("Squeeze", count), 1)


@spells(Check)
def check(w: Writer, op: Check, holds: Value) -> tuple[()]:
    if not checks_map_keys(holds):
        failures = w.cast(w("Not", holds), INT64)
        count = failures if holds.type.shape == () else w("ReduceSum", failures, keepdims=0)
        guard(w, count, op.message)
        if isinstance(truths := holds.producer.op, Sizes):
            for truth in truths.formulas:
                w.sizes.facts.assume(dims.condition_of(truth))
    return ()


def guard(w: Writer, failures: Value, message: str) -> None:
    """ONNX has no assertion, so a failure is an index out of range in a node named for it."""
    w.guards += w.step("Gather", [w.constant([True]), failures], [BOOL], {}, name=message)


@spells(RandomUniform)
def random_uniform(w: Writer, op: RandomUniform, shape: Value) -> Value:
    attributes = {"dtype": helper.np_dtype_to_tensor_dtype(op.dtype), "seed": float_seed(op)}
    if shape.constant is not None and shape.constant.size:
        attributes["shape"] = shape.constant.tolist()
        return w.step("RandomUniform", [], [op.dtype], attributes)[0]
    like = w("Expand", w.constant(0, op.dtype), shape)
    return w.step("RandomUniformLike", [like], [op.dtype], attributes)[0]


def float_seed(op: RandomUniform) -> float | None:
    """A seed counts modulo ``2 ** 32``: of its two forms, the one that a float holds better."""
    if op.seed is None:
        return None
    forms = op.seed, op.seed - 2**32
    return float(min(forms, key=lambda seed: abs(int(np.float32(seed)) - seed)))


def dropout_mask(w: Writer, ratio: Value, draws: Value) -> Value | None:
    """``ratio <= draws`` as a Dropout, if only its integer attribute can hold the seed."""
    op = draws.producer.op
    if not isinstance(op, RandomUniform) or op.seed is None or ratio.type.shape != ():
        return None
    if int(np.float32(float_seed(op))) % 2**32 == op.seed:
        return None
    like = w("Expand", w.constant(0, op.dtype), *made_by(draws, RandomUniform))
    operands = [like, w.wire(ratio), w.constant(True)]
    return w.step("Dropout", operands, [op.dtype, BOOL], {"seed": op.seed})[1]
