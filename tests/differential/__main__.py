"""Hold seeded random graphs to onnxruntime. The status is 1 if a difference is not explained."""

import argparse
import os
import sys
from functools import partial

from tests.differential.drawing import draw
from tests.differential.judging import judge_on
from tests.differential.paths import ON_REQUEST, PATHS
from tests.differential.running import Tally, verdicts


def main():
    parser = argparse.ArgumentParser("python -m tests.differential", description=__doc__)
    parser.add_argument("--graphs", type=int, default=1000)
    parser.add_argument(
        "--seed", type=int, default=0, help="that of the first graph; they count up"
    )
    parser.add_argument("--paths", nargs="+", choices=PATHS | ON_REQUEST, default=list(PATHS))
    arguments = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for the process that does the work
    tally = Tally()
    seeds = range(arguments.seed, arguments.seed + arguments.graphs)
    for seed, verdict in verdicts(seeds, partial(judge_on, arguments.paths), draw):
        tally.add(seed, verdict)
        if seed in tally.differences:
            print(f"seed {seed}, {verdict.difference}\n", flush=True)
    for name, count in tally.readings.most_common():
        print(f"{count:7} runs follow docs/spec-readings.md: {name}")
    if tally.crashes:
        print(f"onnxruntime crashed on the nodes of these seeds: {tally.crashes}")
    print(
        f"{tally.graphs} graphs, {tally.runs} runs, {len(tally.operators)} operators: "
        f"{len(tally.differences)} unexplained, in {sum(os.times()[:4]):.0f} s of CPU"
    )
    return int(bool(tally.differences))


if __name__ == "__main__":
    sys.exit(main())
