"""Damaging a valid model at random."""

from google.protobuf.descriptor import FieldDescriptor as Field
from onnx import ModelProto

import frontend
import ir

INTEGERS = [-(2**31), -100, -2, -1, 0, 1, 2, 3, 4, 7, 9, 11, 100, 2**31 - 1]
HUGE = [-(2**63), 2**40, 2**63 - 1]
FLOATS = [0.0, -1.0, 0.5, 1e30, float("inf"), float("nan")]


def _slots(message):
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for item in value if field.is_repeated else [value]:
                yield from _slots(item)


def _replacement(rng, field, old, words):
    match field.type:
        case Field.TYPE_STRING:
            return rng.choice(words)
        case Field.TYPE_BYTES:
            return rng.choice([old[:-1], old + old, rng.randbytes(len(old)), bytes(len(old))])
        case Field.TYPE_FLOAT | Field.TYPE_DOUBLE:
            return rng.choice(FLOATS)
        case Field.TYPE_ENUM:
            return rng.choice(field.enum_type.values).number
        case Field.TYPE_UINT64:
            return abs(rng.choice(INTEGERS))
    return rng.choice(INTEGERS + HUGE * (field.type == Field.TYPE_INT64))


def mutated(rng, original, operators):
    """The bytes of a model with a few fields, or a byte, changed."""
    model = ModelProto()
    model.CopyFrom(original)
    words = ["", "N", rng.choice(operators), *(n for x in model.graph.node for n in x.input)]
    for _ in range(rng.randint(1, 2)):
        message, field = rng.choice(list(_slots(model)))
        value, roll = getattr(message, field.name), rng.random()
        if not field.is_repeated:
            if field.message_type or roll < 0.1:
                message.ClearField(field.name)
            else:
                setattr(message, field.name, _replacement(rng, field, value, words))
            continue
        index = rng.randrange(len(value))
        if roll < 0.25:
            del value[index]
        elif field.message_type or roll < 0.5:
            value.append(value[index])
        else:
            value[index] = _replacement(rng, field, value[index], words)
    data = bytearray(model.SerializeToString())
    if data and rng.random() < 0.1:
        data[rng.randrange(len(data))] = rng.randrange(256)
    return bytes(data)


def outcome(data, feeds):
    """Convert, print and run. An error that is not one of ours is left to propagate."""
    try:
        graph = frontend.convert(data, unsupported_dtypes="keep")
    except frontend.ConversionError as error:
        return error
    ir.verify(graph)
    str(graph)
    try:
        return ir.run(graph, feeds)
    except (ir.InputError, ir.EvaluationError) as error:
        return error
