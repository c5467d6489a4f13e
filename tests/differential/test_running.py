"""A long run outlives its crashes, and tells onnxruntime's from ours."""

import os

from tests.differential.running import Tally, Verdict, verdicts


def draw(seed):
    if seed == 1:
        os._exit(1)


def judge(seed):
    draw(seed)
    if seed == 2:
        os._exit(1)
    return Verdict(runs=3)


def test_a_crash_costs_one_graph():
    tally = Tally()
    for seed, verdict in verdicts(range(4), judge, draw):
        tally.add(seed, verdict)
    assert (tally.graphs, tally.runs, tally.crashes) == (3, 6, [1])
    assert tally.differences == {2: "a path crashed or hung"}
