"""Damaging stored graphs at random: python -m tests.support.stored_mutation SECONDS [SEED]"""

import copy
import random
import resource
import signal
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

import networkx
import numpy as np

import frontend
import ir
from tests.support.cases import CASES, load_case
from tests.support.stored_fixtures import FIXTURES, open_fixture
from tests.support.storing import packed, unpacked

SMALL = [-100, -2, -1, 0, 0, 1, 1, 2, 3, 4, 7, 65]
HUGE = [2**31, 2**40, 2**53, -(2**53), {"integer": str(2**63)}, {"integer": "9" * 100}, 10**400]
ODD = [None, True, 0.5, 1e308, "", "\ud800", [], {}, {"float": "nan"}, {"symbol": "unbound"}]


def originals(folder):
    """The content of many small stored graphs, each with its feeds."""
    pairs = []
    for path in CASES:
        model, runs = load_case(path)
        with warnings.catch_warnings(action="ignore"):
            pairs.append((frontend.convert(model, unsupported_dtypes="keep"), runs[0][0]))
    for graph, feeds, _ in map(open_fixture, sorted(FIXTURES.iterdir())):
        for case in dict.fromkeys(name.partition("/")[0] for name in graph.outputs):
            part = _part(graph, f"{case}/")
            pairs.append((part, {name: feeds[name] for name in part.inputs}))
    for graph, feeds in pairs:
        ir.save(graph, folder / "original.safetensors")
        yield (folder / "original.safetensors").read_bytes(), feeds


def _part(graph, prefix):
    outputs = {name: value for name, value in graph.outputs.items() if name.startswith(prefix)}
    last = {value.producer for value in outputs.values()}
    needed = last.union(*(networkx.ancestors(graph.nx, node) for node in last))
    inputs = {name: value for name, value in graph.inputs.items() if value.producer in needed}
    return ir.Graph([node for node in graph.nodes if node in needed], inputs, outputs)


def _slots(json):
    keys = json if isinstance(json, dict) else range(len(json)) if isinstance(json, list) else ()
    for key in keys:
        yield json, key
        yield from _slots(json[key])


def _mutate(rng, json, donor):
    slots = list(_slots(json))
    inside = [s for parent, key in slots if key == "attributes" for s in _slots(parent[key])]
    parent, key = rng.choice(inside if inside and rng.random() < 0.4 else slots)
    old, roll = parent[key], rng.random()
    if roll < 0.1:
        del parent[key]
    elif roll < 0.2 and isinstance(parent, list):
        parent.insert(rng.randrange(len(parent)), copy.deepcopy(old))
    elif roll < 0.3:
        parent[key] = copy.deepcopy(rng.choice(ODD + HUGE))
    elif roll < 0.31:
        for _ in range(rng.choice([3, 60, 300])):
            parent[key] = {rng.choice(["min", "floordiv", "mul"]): [parent[key], {"symbol": "N"}]}
    elif type(old) is int and roll < 0.9:
        parent[key] = copy.deepcopy(rng.choice([*SMALL, old + 1, old - 1, *HUGE[:5]]))
    else:  # what stands under the same key elsewhere is likely to get past the first checks
        alike = [p[k] for p, k in (*slots, *_slots(donor)) if k == key]
        parent[key] = copy.deepcopy(rng.choice(alike))


def mutated(rng, content, donor):
    """Without its checksum, which would catch nearly every change."""
    header, document, data = unpacked(content)
    roll = rng.random()
    tensors = {name: entry for name, entry in header.items() if name != "__metadata__"}
    if roll < 0.05 and tensors:
        _mutate(rng, tensors, {})
        return packed(tensors, document, data)
    if roll < 0.15 and data:
        data = bytearray(data)
        data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 127, 128, 255])
        return packed(header, document, bytes(data))
    if roll < 0.2:
        damaged = bytearray(packed(header, document, data))
        place = rng.randrange(rng.choice([9, len(damaged)]))
        damaged[place : rng.choice([place + 1, len(damaged)])] = rng.randbytes(rng.randrange(3))
        return bytes(damaged)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        _mutate(rng, document, unpacked(donor)[1])
    return packed(header, document, data)


def outcome(path, content, feeds, on_loaded=id):
    """Load, print, save and run. An error that is not one of ours is left to propagate."""
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    try:
        graph = ir.load(path)
    except ir.FormatError:
        return "refused"
    str(graph)
    ir.save(graph, path)
    on_loaded(graph)
    try:
        outputs = ir.run(graph, feeds)
    except (ir.InputError, ir.EvaluationError):
        return "loaded"
    for name, value in graph.outputs.items():
        if isinstance(value.type, ir.TensorType):
            assert isinstance(outputs[name], np.ndarray), name
            assert outputs[name].dtype == value.dtype, name
            declared = outputs[name].shape if value.type.shape is None else value.type.shape
            for size, found in zip(declared, outputs[name].shape, strict=True):
                assert not isinstance(size, int) or size == found, name
    return "ran"


class Overtime(BaseException):
    pass


def _fuzz(folder, seconds, first_seed):
    def overtime(*_):
        raise Overtime

    signal.signal(signal.SIGPROF, overtime)
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    files, counts, end = list(originals(folder)), Counter(), time.monotonic() + seconds
    for seed in count(first_seed):
        if time.monotonic() > end:
            break
        rng, running = random.Random(seed), []
        (content, feeds), (donor, _) = rng.choices(files, k=2)
        with suppress(RecursionError):  # in making the file
            content = mutated(rng, content, donor)
        signal.setitimer(signal.ITIMER_PROF, 3)
        try:
            result = outcome(folder / "mutant", content, feeds, running.append)
        except (Exception, Overtime) as error:
            # A valid graph may ask for any amount of work.
            result = "loaded" if running and isinstance(error, Overtime) else "FAILED"
            if result == "FAILED":
                print(f"seed {seed}: {type(error).__name__}: {error}"[:300], flush=True)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        counts[result] += 1
    return counts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        totals = _fuzz(Path(scratch), float(sys.argv[1]), int((*sys.argv[2:], 0)[0]))
    print(dict(totals))
    sys.exit(bool(totals["FAILED"]))
