"""Control flow and sequences. The bodies select and negate, or add whole numbers."""

from tests.differential.families.layout import RANKED
from tests.differential.families.sizes import scalar, size
from tests.differential.models import Subgraph
from tests.differential.recipes import draws

_SPELLED = {"float32": "float", "int32": "int32", "int64": "int64"}
_STEPS = (
    "Identity({0})",
    "Neg({0})",
    "Transpose({0})",
    "Concat <axis = 0> ({0}, {0})",
    "Flatten <axis = 0> ({0})",
)


def _state(g, ranks=RANKED):
    return g.operand("Identity", ranks, list(_SPELLED))


@draws("If", weight=3)
def branch(g, operator):
    x = _state(g, [2] if g.chance(0.7) else RANKED)
    on_sizes = g.chance(0.6) and g.opset >= 9
    condition = g.op("Less", size(g, 1), size(g, 0)) if on_sizes else g.fresh("bool", [])
    bodies = {
        f"{name}_branch": Subgraph(f"{name}_ () => ({name}_y) {{ {name}_y = {step.format('c0')} }}")
        for name, step in zip(("then", "else"), g.rng.sample(_STEPS, 2), strict=True)
    }
    return g.op(operator, condition, captured=(x,), exact=True, **bodies)


@draws("Loop", weight=3)
def loop(g, operator):
    """The state keeps its shape or grows. Only one that keeps it is stacked too."""
    x, grows = _state(g, [1, 2, 3]), g.chance(0.4)
    trips = scalar(g, size(g, 1)) if g.chance(0.6) else g.fresh("int64", [], low=0, high=3)
    stops = g.opset >= 9 and g.chance(0.4)
    state = f"{_SPELLED[x.dtype.name]}[{','.join('?' * x.rank)}]"
    results = f"bool on, {state} next" + ("" if grows else ", int64 item")
    body = f"""body (int64 i, bool go, {state} s) => ({results}) {{
        on = {"Less(i, c1)" if stops else "Identity(go)"}
        next = {"Concat <axis = 0> (s, c0)" if grows else g.pick("Neg(s)", "Max(s, c0)")}
        {"" if grows else "item = Add(i, c1)"}
    }}"""
    condition = g.fresh("bool", [], among=[True, True, True, False])
    return g.op(
        operator,
        trips,
        condition if stops else g.maybe(condition),
        x,
        body=Subgraph(body),
        captured=(x, g.fresh("int64", [])) if stops or not grows else (x,),
        outputs=1 if grows else 2,
        exact=True,
    )


@draws("Scan", weight=2)
def scan(g, operator):
    x = _state(g, [1, 2, 3])
    axis = g.axis(x.rank)
    rest = [n for i, n in enumerate(x.shape) if i != axis % x.rank]
    item = _SPELLED[x.dtype.name] + (f"[{','.join('?' * len(rest))}]" if rest else "")
    body = f"""body ({item} s, {item} row) => ({item} next, {item} item) {{
        next = Max(s, row)
        item = Neg(s)
    }}"""
    return g.op(
        operator,
        g.fresh(x.dtype, rest),
        x,
        body=Subgraph(body),
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_input_directions=g.maybe([0], [1]),
        scan_output_axes=g.maybe([g.axis(x.rank)]),
        scan_output_directions=g.maybe([0], [1]),
        outputs=2,
        exact=True,
    )


def _sequence(g, operator=None):
    x = g.operand("SplitToSequence", RANKED)
    if (operator or g.pick("SequenceConstruct", "SplitToSequence")) == "SequenceConstruct":
        return g.op(
            "SequenceConstruct", x, *(g.fresh(x.dtype, x.shape) for _ in range(g.pick(0, 1, 2)))
        )
    split = g.maybe(g.parameter(g.pick(1, 2, 3)))
    keeps = None if split else g.maybe(0, 1)
    return g.op("SplitToSequence", x, split, axis=g.axis(x.rank), keepdims=keeps)


def _position(g):
    return g.parameter(g.pick(0, 0, 1, -1, -2), g.pick("int64", "int32"))


def _read(g, sequence, operator=None):
    operator = operator or g.pick("SequenceAt", "SequenceLength", "ConcatFromSequence")
    if operator == "SequenceAt":
        return g.op(operator, sequence, _position(g))
    return g.op(operator, sequence, axis=g.pick(0, -1), new_axis=g.maybe(0, 1))


@draws("SequenceConstruct SplitToSequence")
def make_sequence(g, operator):
    return _read(g, _sequence(g, operator))


@draws("ConcatFromSequence SequenceAt SequenceLength")
def read_sequence(g, operator):
    return _read(g, _sequence(g), operator)


@draws("SequenceErase")
def erase(g, operator):
    return _read(g, g.op(operator, _sequence(g), g.maybe(_position(g))))


@draws("SequenceInsert")
def insert(g, operator):
    sequence = _sequence(g)
    item = g.op("SequenceAt", sequence, _position(g))
    return _read(g, g.op(operator, sequence, item, g.maybe(_position(g))))
