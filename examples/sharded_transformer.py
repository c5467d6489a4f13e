"""A converted transformer over four devices, which one or two local processes simulate on the CPU.

    python examples/sharded_transformer.py [--processes 2] [--model MODEL.onnx --feeds FEEDS.npz]

The batch is split in two, and so is each large weight. Without a model, it makes a small one.
"""

import argparse
import os
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np
import onnx
import onnx.parser
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import frontend

DEVICES = 4
SMALL = 1024  # a weight of up to this many elements is copied to every device

TRANSFORMER = """
    <ir_version: 11, opset_import: ["": 23]>
    transformer (int64[batch, length] tokens) => (logits) {
        x = Gather(embedding, tokens)
        normed = RMSNormalization(x, gain)
        q = MatMul(normed, query)
        k = MatMul(normed, key)
        v = MatMul(normed, value)
        attended = Attention <q_num_heads = 4, kv_num_heads = 4, is_causal = 1> (q, k, v)
        mixed = Add(x, attended)
        wide = MatMul(mixed, up)
        active = Gelu(wide)
        narrow = MatMul(active, down)
        y = Add(mixed, narrow)
        logits = MatMul(y, head)
    }
"""


def make_transformer(folder):
    """A model whose weights are in a file of their own, and feeds for it."""
    random, model = np.random.default_rng(0), onnx.parser.parse_model(TRANSFORMER)
    shapes = dict.fromkeys(["query", "key", "value"], (64, 64)) | {"gain": (64,)}
    shapes |= {"embedding": (512, 64), "up": (64, 256), "down": (256, 64), "head": (64, 512)}
    for name, shape in shapes.items():
        weight = random.standard_normal(shape, np.float32) / 8
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights")
    np.savez(folder / "feeds.npz", tokens=random.integers(512, size=(4, 16)))
    return folder / "model.onnx", folder / "feeds.npz"


def place(array, sharding):
    """A global array, and how many of its bytes this process has read to make its part."""
    parts = {}

    def read(index):
        if (key := str(index)) not in parts:
            parts[key] = np.array(array[index], jax.dtypes.canonicalize_dtype(array.dtype))
        return parts[key]

    placed = jax.make_array_from_callback(array.shape, sharding, read)
    return placed, sum(part.nbytes for part in parts.values())


def run_sharded(model, feeds):
    """Each process calls this, and each gets the whole outputs."""
    function, weights = frontend.to_jax(frontend.convert(model), mapped=True)

    # A process's devices are one row. Rows of a weight are contiguous in its file.
    mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("weights", "batch"))
    by_rows, by_batch = (NamedSharding(mesh, PartitionSpec(axis)) for axis in mesh.axis_names)
    everywhere = NamedSharding(mesh, PartitionSpec())

    placed, read = {}, 0
    for name, weight in weights.items():
        is_split = weight.size > SMALL and len(weight) % 2 == 0
        placed[name], count = place(weight, by_rows if is_split else everywhere)
        read += count
    total = sum(weight.nbytes for weight in weights.values())
    print(f"process {jax.process_index()} read {read} of {total} bytes of weights", flush=True)

    batch = {name: place(feed, by_batch)[0] for name, feed in feeds.items()}
    outputs = jax.jit(function, out_shardings=everywhere)(placed, batch)
    return {name: np.asarray(output) for name, output in outputs.items()}


def work(options):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES // options.processes)
    if options.processes > 1:
        jax.distributed.initialize(
            options.coordinator,
            options.processes,
            options.process,
            cluster_detection_method="deactivate",
            coordinator_bind_address=options.coordinator,
        )
    outputs = run_sharded(options.model, dict(np.load(options.feeds)))
    if jax.process_index() == 0:
        print({name: output.shape for name, output in outputs.items()})
        if options.output:
            np.savez(options.output, **outputs)


def launch(options):
    """A cluster's scheduler would do this."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, __file__, *sys.argv[1:], "--coordinator", coordinator]
    command += ["--model", options.model, "--feeds", options.feeds]
    environment = os.environ | {"no_grpc_proxy": "127.0.0.1"}
    workers = [
        subprocess.Popen([*command, "--process", str(index)], env=environment)
        for index in range(options.processes)
    ]
    return max(abs(worker.wait()) for worker in workers)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--processes", type=int, choices=[1, 2], default=1)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--feeds", type=Path, help="an .npz file, with an even batch")
    parser.add_argument("--output", type=Path, help="an .npz file to write")
    parser.add_argument("--coordinator", help=argparse.SUPPRESS)
    parser.add_argument("--process", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if bool(options.model) != bool(options.feeds):
        parser.error("--model and --feeds go together")
    with TemporaryDirectory() as folder:
        if not options.model:
            options.model, options.feeds = make_transformer(Path(folder))
        if options.processes > 1 and options.process is None:
            sys.exit(launch(options))
        work(options)


if __name__ == "__main__":
    main()
