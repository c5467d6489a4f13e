"""A graph's feeds, from the files and flags of a command line."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from attrs import frozen

import ir
from frontend.cli import data_files
from frontend.cli.destinations import FilesRead
from frontend.cli.options import Dims, ModelOptions, Policy, parse_dims, split_name
from frontend.cli.random_feeds import choose_sizes, random_value
from frontend.cli.terminal import UsageError, flag_hint, say
from frontend.onnx_backend import required_inputs
from frontend.target import UNSUPPORTED
from ir.core import dims, dtypes
from ir.formats.text import quoted

_NOT_IN_NUMPY = dtypes.MINIFLOATS | dtypes.SUB_BYTE_INTEGERS | {dtypes.BFLOAT16}


@frozen
class FeedOptions:
    """Where the inputs come from."""

    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            "-i",
            metavar="[NAME=]FILE",
            help="A .npy or .pb file for one input, or a .npz of several. Repeatable. "
            "With none, the inputs are random.",
        ),
    ] = None
    fill_random: Annotated[
        bool, typer.Option("--fill-random", help="Make random the inputs that no file gives.")
    ] = False
    dim: Dims = None
    seed: Annotated[int, typer.Option(min=0, help="The seed of random inputs.")] = 0

    def files_read(self) -> FilesRead:
        for _, text in map(split_name, self.inputs or ()):
            for path in data_files.files_behind(Path(text)):
                yield path, "holds an input"

    def feeds_for(self, graph: ir.Graph, source: ModelOptions) -> dict[str, Any]:
        narrow = source.unsupported_dtypes is Policy.FLOAT32
        feeds = {
            name: _in_dtype(value, graph.inputs[name].dtype, narrow)
            for name, value in _read_files(self.inputs or [], graph).items()
        }
        sizes = with_sizes_fed(parse_dims(self.dim, graph), graph, feeds)
        missing = [name for name in required_inputs(graph) if name not in feeds]
        if self.inputs and not self.fill_random:
            if absent := [
                n for n in missing if not isinstance(graph.inputs[n].type, ir.OptionalType)
            ]:
                raise ir.InputError(
                    f"no file gives the inputs {absent}.",
                    flag_hint("Add {} for each, or pass {}.", "input", "fill_random"),
                )
        elif missing:
            feeds |= self._random(graph, missing, sizes)
        return feeds

    def _random(self, graph: ir.Graph, names: list[str], known: dict[str, int]) -> dict[str, Any]:
        sizes = choose_sizes(graph, known)
        random = np.random.default_rng(self.seed)
        feeds = {n: random_value(n, graph.inputs[n].type, sizes, random) for n in names}
        note = f"random inputs (seed {self.seed}): {', '.join(map(quoted, names))}"
        if chosen := [f"{name}={size}" for name, size in sizes.items() if name not in known]:
            note += f"; {', '.join(chosen)}, which --dim can change"
        say(note, "dim", stderr=True)
        return feeds


def _read_files(arguments: list[str], graph: ir.Graph) -> dict[str, Any]:
    """Files that name no input go, in order, to the inputs that are left."""
    feeds: dict[str, Any] = {}

    def give(name: str, path: Path, array: Any = None) -> None:
        if name not in graph.inputs:
            raise ir.InputError(
                f"{path}: there is no input {name!r}; the inputs are {list(graph.inputs)}"
            )
        if name in feeds:
            raise UsageError(f"input {name!r} is given twice")
        feeds[name] = (
            data_files.read_value(path, graph.inputs[name].type) if array is None else array
        )

    unnamed = []
    for name, text in map(split_name, arguments):
        path = Path(text)
        if data_files.suffix_of(path) == ".npz":
            for key, array in _members(path, name).items():
                give(key, path, array)
        elif name is not None:
            give(name, path)
        elif (stored := data_files.stored_name(path)) in graph.inputs:
            give(stored, path)
        else:
            unnamed.append(path)
    left = [name for name in required_inputs(graph) if name not in feeds]
    if len(unnamed) > len(left):
        raise UsageError(f"no input is left for {unnamed[len(left)]}; name one with NAME=FILE")
    for name, path in zip(left, unnamed, strict=False):
        give(name, path)
    return feeds


def _members(path: Path, name: str | None) -> Mapping[str, Any]:
    arrays = data_files.read_archive(path)
    if name is None:
        return arrays
    if name not in arrays and len(arrays) != 1:
        raise UsageError(f"{path} has no array {name!r}; it has {list(arrays)}")
    return {name: arrays.get(name, next(iter(arrays.values())))}


def _in_dtype(value: Any, dtype: dtypes.DType, narrow: bool) -> Any:
    """Undo what a file format or ``--unsupported-dtypes float32`` did to a dtype, and no more."""
    if isinstance(value, list):
        return [_in_dtype(item, dtype, narrow) for item in value]
    if not isinstance(value, np.ndarray):
        return value
    if narrow and dtype == dtypes.FLOAT32 and value.dtype in UNSUPPORTED:
        return value.astype(dtype)
    if dtype in _NOT_IN_NUMPY and value.dtype.kind in "fiu":
        cast = value.astype(dtype)
        if np.array_equal(cast.astype(value.dtype), value, equal_nan=True):
            return cast
    if dtype in _NOT_IN_NUMPY and value.dtype == np.dtype((np.void, dtype.itemsize)):
        return value.view(dtype)  # np.save writes these dtypes as raw bytes
    return value


def with_sizes_fed(
    asked: Mapping[str, int], graph: ir.Graph, feeds: Mapping[str, Any]
) -> dict[str, int]:
    sizes = dict(asked)
    for name, feed in feeds.items():
        declared = graph.inputs[name].type.shape or ()
        for size, found in zip(declared, getattr(feed, "shape", ()), strict=False):
            if atom := dims.as_atom(size):
                if asked.get(atom.name, found) != found:
                    given = f"--dim {atom.name}={asked[atom.name]}"
                    raise UsageError(f"{given} disagrees with input {name!r}, where it is {found}")
                sizes.setdefault(atom.name, found)
    return sizes
