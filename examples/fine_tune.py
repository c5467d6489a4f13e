"""Fine-tune an ONNX classifier in PyTorch, and write it back with the new weights.

    python examples/fine_tune.py MODEL DATA.npz TUNED.onnx

The model's first output holds logits, ``[batch, classes]``. The data has an array for each of its
inputs, and ``labels``.
"""

import argparse

import numpy as np
import onnx
import onnxruntime
import torch
from torch.nn.functional import cross_entropy

import frontend


def fine_tune(path, feeds, labels, steps, rate):
    graph = frontend.convert(path, freeze_defaults=True)
    module = frontend.to_torch(graph)
    inputs = [torch.from_numpy(feeds[name]) for name in graph.inputs]
    optimizer = torch.optim.Adam(module.parameters(), rate)
    for _ in range(steps):
        outputs = module(*inputs)
        optimizer.zero_grad()
        cross_entropy(outputs[0] if isinstance(outputs, tuple) else outputs, labels).backward()
        optimizer.step()
    return frontend.replace_weights(path, module.state_dict())


def loss_on_onnxruntime(path, feeds, labels):
    logits = onnxruntime.InferenceSession(path).run(None, feeds)[0]
    return cross_entropy(torch.from_numpy(logits), labels).item()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("model", "data", "tuned"):
        parser.add_argument(name)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--rate", type=float, default=1e-3)
    options = parser.parse_args(arguments)
    feeds = dict(np.load(options.data))
    labels = torch.from_numpy(feeds.pop("labels")).long()
    onnx.save(fine_tune(options.model, feeds, labels, options.steps, options.rate), options.tuned)
    for path in (options.model, options.tuned):
        print(f"{path}: loss {loss_on_onnxruntime(path, feeds, labels):.4f}")


if __name__ == "__main__":
    main()
