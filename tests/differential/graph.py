"""A graph that is being drawn. Each node runs on onnxruntime as it is added."""

import random
from functools import cache

import numpy as np
from onnx import helper

from tests.differential import oracle, readings, rounding
from tests.differential.values import RUNS, Node, RejectedError, Value, in_run

FLOATS = ("float32", "float16", "float64")
INTEGERS = ("int64", "int32", "int16", "int8", "uint8", "uint16", "uint32", "uint64")
DTYPES = (*FLOATS, *INTEGERS, "bool")
MOST_ELEMENTS = 2000
TAME = 64
"""Only a tensor of finite elements up to this is read by another step."""


class Graph:
    def __init__(self, seed, opset):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = opset
        self.runs = list(RUNS)
        """Those that onnxruntime has not refused. The first is never dropped."""
        self.tensors = []
        """What later steps may read."""
        self.is_begun = False
        self._count = 0
        self._open = [self._open_size() for _ in range(3)]

    def pick(self, *choices):
        return self.rng.choice(choices)

    def chance(self, probability):
        return self.rng.random() < probability

    def maybe(self, *choices):
        """For an attribute that is as often omitted."""
        return self.pick(*choices) if self.chance(0.5) else None

    def axis(self, rank):
        return self.either_end(self.rng.randrange(rank), rank)

    def axes(self, rank, count=None):
        chosen = self.rng.sample(range(rank), count or self.rng.randint(1, rank))
        return [self.either_end(axis, rank) for axis in chosen]

    def either_end(self, axis, rank):
        return axis - rank if self.opset >= 11 and self.chance(0.4) else axis

    def _open_size(self):
        return (
            self.rng.randint(2, 5),
            self.pick(1, 1, 1, 2, 3, 4, 6, 7),
            self.pick(0, 0, 1, 1, 2, 3),
        )

    def size(self):
        return self.pick(*self._open) if self.chance(0.65) else self.pick(1, 1, 2, 3, 4)

    def dtype(self, among=DTYPES):
        return among[0] if self.chance(0.45) else self.pick(*among)

    def operand(self, operator, ranks=range(5), among=DTYPES, fixed=()):
        """A tensor that the operator takes first: a new input, or later the latest that fits.

        The axes in ``fixed`` have one size in all runs.
        """
        among = [name for name in among if name in _first_dtypes(operator, self.opset)]
        if not among:
            raise RejectedError
        for x in reversed(self.tensors):
            fits = x.dtype.name in among and x.rank in ranks
            if fits and all(isinstance(x.shape[i], int) for i in fixed) and self.chance(0.9):
                return x
        if self.is_begun:
            raise RejectedError
        shape = [self.size() for _ in range(self.pick(*ranks, *(r for r in ranks if 0 < r < 4)))]
        for axis in fixed:
            shape[axis] = self.pick(1, 2, 3, 4)
        x = self.input(self.dtype(among), shape)
        self.tensors.append(x)
        return x

    def partner(self, x, dtype=None, *, may_grow=True, **limits):
        """A tensor that broadcasts with ``x``."""
        dtype = dtype or x.dtype
        others = [y for y in self.tensors if y.dtype == dtype and y.shape == x.shape]
        if others and not limits and self.chance(0.3):
            return self.pick(*others)
        shape = [self.pick(size, size, 1) for size in x.shape[self.rng.randint(0, x.rank) :]]
        if may_grow and self.chance(0.3):
            shape = [self.size() if size == 1 else size for size in (1, *x.shape)[-4:]]
        return self.fresh(dtype, shape, **limits)

    def fresh(self, dtype, shape, **limits):
        """A constant, as a weight would be, or an input."""
        if all(isinstance(size, int) for size in shape) and self.chance(0.7):
            return self.constant(self.elements(dtype, shape, **limits))
        return self.input(dtype, shape, **limits)

    def input(self, dtype, shape, **limits):
        return self.made(shape, lambda sizes, run: self.elements(dtype, sizes, **limits))

    def made(self, shape, make):
        """An input that is ``make(sizes, run)`` in each run."""
        arrays = [np.asarray(make([in_run(size, run) for size in shape], run)) for run in RUNS]
        if max(x.size for x in arrays) > MOST_ELEMENTS:
            raise RejectedError
        return Value(self._name("x"), arrays[0].dtype, arrays)

    def elements(self, dtype, shape, low=-4, high=4, among=None):
        """Multiples of a half, or whole numbers."""
        dtype = np.dtype(dtype)
        if among is not None:
            return np.asarray(self.numbers.choice(np.array(among, dtype), shape))
        if dtype.kind == "f":
            return np.asarray(self.numbers.integers(2 * low, 2 * high + 1, shape) / 2, dtype)
        low, high = {"b": (0, 1), "u": (max(low, 0), high)}.get(dtype.kind, (low, high))
        return np.asarray(self.numbers.integers(low, high + 1, shape), dtype)

    def constant(self, array, dtype=None):
        array = np.asarray(array, dtype)
        return Value(self._name("k"), array.dtype, [array] * len(RUNS), is_constant=True)

    def parameter(self, numbers, dtype="int64"):
        """Axes, pads and the like. Now and then they are fed."""
        array = np.asarray(numbers, dtype)
        return self.made((), lambda *_: array) if self.chance(0.08) else self.constant(array)

    def op(self, operator, *operands, outputs=None, captured=(), exact=False, **named):
        """Add a node. Returns its result, or a list of them if ``outputs`` says how many.

        What is ``named`` becomes an attribute or an input, as the opset has it, and is left out if
        the opset has neither. ``exact`` promises that exact operands leave nothing to round.
        """
        node = self._node(operator, list(operands), named, captured)
        kernel, results = oracle.kernel(node, outputs or 1), {}
        for run in self.runs:
            found = kernel(lambda x, run=run: x.arrays[run])
            if found is not None:
                results[run] = readings.apply(node, run, found)
            elif run == 0:
                raise RejectedError
        self.runs = list(results)
        for position in range(outputs or 1):
            arrays = [results.get(run, results[0])[position] for run in RUNS]
            node.results.append(self._result(node, arrays, exact))
        return node.results if outputs else node.results[0]

    def _node(self, operator, operands, named, captured):
        if not oracle.schema_of(operator, self.opset):
            raise RejectedError
        attribute_names, input_names = _signature(operator, self.opset)
        attributes = {}
        for key, value in named.items():
            if value is not None and key in attribute_names:
                if isinstance(value, Value):
                    value = value.arrays[0].tolist()
                attributes[key] = value
            elif value is not None and key in input_names:
                position = input_names.index(key)
                operands += [None] * (position + 1 - len(operands))
                operands[position] = value if isinstance(value, Value) else self.parameter(value)
        while operands and operands[-1] is None:
            operands.pop()
        if [] in attributes.values():  # an empty list has no type
            raise RejectedError
        return Node(operator, self.opset, operands, attributes, captured)

    def _result(self, node, arrays, exact):
        is_sequence = isinstance(arrays[0], list)
        dtype = (node.operands[0] if is_sequence else arrays[0]).dtype
        if not is_sequence and max(x.size for x in arrays) > MOST_ELEMENTS:
            raise RejectedError
        y = Value(self._name("y"), dtype, arrays, node)
        if not exact:
            y.tolerance = rounding.tolerance_of(node, y, self.runs)
        elif any(x.error for x in node.reads):
            raise RejectedError
        return y

    def drop_runs(self, is_undefined):
        """Leave out the runs for which the spec gives no result."""
        self.runs = [run for run in self.runs if not is_undefined(run)]
        if 0 not in self.runs:
            raise RejectedError

    def offer(self, y):
        """Let later steps read ``y``, if it is tame."""
        if y.rank <= 5 and (abs(y.elements) <= TAME).all() and y.arrays[0].size:
            self.tensors.append(y)

    def _name(self, prefix):
        self._count += 1
        return f"{prefix}{self._count}"


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@cache
def _signature(operator, opset):
    schema = oracle.schema_of(operator, opset)
    return set(schema.attributes), [formal.name for formal in schema.inputs]


@cache
def _first_dtypes(operator, opset):
    schema = oracle.schema_of(operator, opset)
    spelled = {"float32": "float", "float64": "double"}
    allowed = schema.inputs[0].types if schema else ()
    return {name for name in DTYPES if f"tensor({spelled.get(name, name)})" in allowed}
