"""Recurrent layers. Small weights keep the steps from magnifying each other's rounding."""

from tests.differential.recipes import draws
from tests.differential.values import in_run

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}


@draws("GRU LSTM RNN")
def recurrent(g, operator):
    x, hidden = g.operand(operator, [3], ["float32"], fixed=[2]), g.pick(1, 2, 3)
    (steps, batch, width), direction = x.shape, g.maybe("forward", "reverse", "bidirectional")
    directions, rows = 1 + (direction == "bidirectional"), GATES[operator] * hidden

    def small(*shape):
        return g.fresh("float32", [directions, *shape], among=[-0.25, -0.125, 0, 0.125, 0.25])

    lengths = g.made([batch], lambda sizes, run: g.elements("int32", sizes, 0, in_run(steps, run)))
    count = directions * ACTIVATIONS[operator]
    return g.op(
        operator,
        x,
        small(rows, width),
        small(rows, hidden),
        B=g.maybe(small(2 * rows)),
        sequence_lens=g.maybe(lengths),
        initial_h=g.maybe(small(batch, hidden)),
        initial_c=g.maybe(small(batch, hidden)),
        P=g.maybe(small(3 * hidden)),
        hidden_size=hidden,
        direction=direction,
        activations=g.maybe([g.pick("Tanh", "Sigmoid", "Softsign") for _ in range(count)]),
        clip=g.maybe(0.5, 2.0),
        input_forget=g.maybe(0, 1),
        linear_before_reset=g.maybe(0, 1),
        outputs=g.pick(1, 2, 2 + (operator == "LSTM")),
    )
