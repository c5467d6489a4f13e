"""The arguments that several commands share."""

from __future__ import annotations

import functools
import inspect
import json
import os
import re
from collections.abc import Callable, Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import attrs
import typer

import frontend
import ir
from frontend.cli.data_files import files_behind, read_array
from frontend.cli.destinations import FilesRead
from frontend.cli.terminal import UsageError
from frontend.loading import OpenModel, open_model
from frontend.requirements import input_symbols
from ir.formats.signature import is_stored
from opsets.engine.external import external_files

ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="An ONNX model file, or a stored graph.")
]
ShapeFlags = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=DIMS", help="Replace an input's shape, as in x=N,3,224,224. Repeatable."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
Keep = Annotated[
    list[str] | None,
    typer.Option(metavar="OP", help="A composite to leave whole when decomposing. Repeatable."),
]
Recognize = Annotated[
    bool,
    typer.Option("--recognize", help="First raise spelled-out norms, activations and attention."),
]
TargetFile = Annotated[
    Path | None,
    typer.Option("--target", metavar="FILE", help="A TOML file that says what a backend has."),
]
Dims = Annotated[
    list[str] | None,
    typer.Option("--dim", metavar="NAME=SIZE", help="The size of a symbol, as in N=2. Repeatable."),
]


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take an attrs class as a parameter: each of its fields becomes an argument."""
    own = inspect.signature(command, eval_str=True).parameters
    groups = {name: p.annotation for name, p in own.items() if attrs.has(p.annotation)}
    flat: list[inspect.Parameter] = []
    for name, parameter in own.items():
        flat += _fields(groups[name]) if name in groups else [parameter]

    @functools.wraps(command)
    def gathering(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{key: given.pop(key) for key in attrs.fields_dict(group)})
        command(**given)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    gathering.__signature__ = signature  # type: ignore[attr-defined]
    gathering.__annotations__ = {p.name: p.annotation for p in flat}
    return gathering


def _fields(group: type) -> list[inspect.Parameter]:
    hints = inspect.get_annotations(group, eval_str=True)
    return [
        p.replace(annotation=hints[p.name]) for p in inspect.signature(group).parameters.values()
    ]


class Policy(StrEnum):
    REJECT = "reject"
    FLOAT32 = "float32"
    KEEP = "keep"


@attrs.frozen
class ModelOptions:
    """A model, and ``convert``'s options as flags."""

    model: ModelPath
    shape: ShapeFlags = None
    constant: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="Bind an input to JSON or a .npy or .pb file. Repeatable."
        ),
    ] = None
    freeze_defaults: Annotated[
        bool, typer.Option("--freeze-defaults", help="Make inputs with initializers constants.")
    ] = False
    unsupported_dtypes: Annotated[
        Policy, typer.Option(help="What to do about double and bfloat16.")
    ] = Policy.REJECT

    def files_read(self, map_weights: bool = False) -> FilesRead:
        yield self.model, "is the input model"
        if isinstance(model := self.opened(map_weights), OpenModel):
            for path in external_files(model.proto, self.model.parent):
                yield path, "holds the input model's weights"
        for _, text in map(split_name, self.constant or ()):
            for path in files_behind(Path(text)) if _names_a_file(text) else ():
                yield path, "holds a --constant"

    @functools.cached_property
    def opened(self) -> Callable[[bool], Path | OpenModel]:
        """The model is parsed once, for all that a command asks of it."""
        path = self.model
        return functools.cache(lambda mapped: path if is_stored(path) else open_model(path, mapped))

    def convert(self, map_weights: bool = False) -> ir.Graph:
        return frontend.convert(
            self.opened(map_weights),
            shapes=parse_shapes(self.shape),
            constants=_by_name("--constant", map(_parse_constant, self.constant or ())),
            freeze_defaults=self.freeze_defaults,
            unsupported_dtypes=self.unsupported_dtypes.value,
        )


def parse_shapes(arguments: Iterable[str] | None) -> dict[str, list[int | str]]:
    return _by_name("--shape", map(_parse_shape, arguments or ()))


def parse_dims(arguments: Iterable[str] | None, graph: ir.Graph) -> dict[str, int]:
    """The sizes that ``--dim`` gives to the symbols of the graph's inputs."""
    sizes = _by_name("--dim", map(_parse_dim, arguments or ()))
    symbols = list(input_symbols(graph))
    for name in sorted(sizes.keys() - symbols):
        known = f"the symbols are {symbols}" if symbols else "the inputs have no symbolic sizes"
        raise UsageError(f"--dim: there is no symbol {name!r}; {known}")
    return sizes


def split_name(argument: str) -> tuple[str | None, str]:
    """``NAME=VALUE`` or a lone path. Names and paths may hold ``=``, so a file that exists wins."""
    if "=" not in argument or os.path.isfile(argument):
        return None, argument
    splits = [(argument[: m.start()], argument[m.end() :]) for m in re.finditer("=", argument)]
    return next((split for split in splits if os.path.isfile(split[1])), splits[0])


def _by_name(flag: str, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise UsageError(f"{flag} is given twice for {name!r}")
        found[name] = value
    return found


def _parse_dim(argument: str) -> tuple[str, int]:
    name, _, size = argument.rpartition("=")
    if not name or not size.strip().isdecimal():
        raise UsageError(f"--dim takes a symbol and a size, as in N=2, not {argument!r}")
    return name, int(size)


def _parse_shape(argument: str) -> tuple[str, list[int | str]]:
    name, _, text = argument.rpartition("=")
    listed = text.strip().strip("[]()").strip().removesuffix(",")
    sizes = [size.strip() for size in listed.split(",")] if listed else []
    # 1x3x8 and 2.5 would make good symbol names, but are never meant as such.
    if not name or any(not re.fullmatch(r"-?\d+|[^\d-].*", size) for size in sizes):
        raise UsageError(f"--shape takes an input and its sizes, as in x=N,3,8, not {argument!r}")
    return name, [int(size) if re.fullmatch(r"-?\d+", size) else size for size in sizes]


def _parse_constant(argument: str) -> tuple[str, Any]:
    name, text = split_name(argument)
    if name is None:
        raise UsageError(f"--constant takes an input and a value, as in k=3, not {argument!r}")
    if _names_a_file(text):
        return name, read_array(Path(text))
    try:
        return name, json.loads(text)
    except json.JSONDecodeError:
        raise UsageError(
            f"--constant {name}: {text!r} is neither JSON, such as [0,2], nor a .npy or .pb file"
        ) from None


def _names_a_file(constant: str) -> bool:
    return Path(constant).suffix.lower() in (".npy", ".pb")
