"""The ``nn.Module`` that holds a program's tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import nn

from frontend.backends.torch.names import identifiers_for, paths_for
from frontend.backends.torch.program import Program, run_eagerly, run_traced
from frontend.backends.torch.tensors import FLOATS, Tensor, from_numpy

_UNSAVED = ("_key", "_compiled_call_impl")


class OnnxModule(nn.Module):  # type: ignore[misc]
    """A weight ``a.b`` is the attribute ``b`` of a submodule ``a``, as in any other module."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._program, self._key, self._is_traceable = program, program.key, program.is_traceable
        self._constants, self._samples, self._renamed = nn.Module(), nn.Module(), nn.Module()
        reserved = {*dir(self), *dir(torch.fx.GraphModule), "meta", "_paths", "_names"}
        paths = paths_for(list(program.weights), reserved)
        self._paths = tuple(tuple(path.split(".")) for path in paths.values())
        self._names = {path: name for name, path in paths.items() if path != name}
        for (name, array), path in zip(program.weights.items(), self._paths, strict=True):
            holder, x = self._holder(path[:-1]), from_numpy(array)
            if x.dtype in FLOATS:
                holder.register_parameter(path[-1], nn.Parameter(x, name in program.trainable))
            else:
                holder.register_buffer(path[-1], x)
        for i, dtype in enumerate(program.floats):
            self._samples.register_buffer(str(i), torch.zeros((), dtype=dtype), persistent=False)
        self._upload_constants()
        self.register_state_dict_post_hook(_to_names)
        self.register_load_state_dict_pre_hook(_to_paths)

    def _holder(self, path: Sequence[str]) -> Any:
        module = self
        for part in path:
            if not hasattr(module, part):
                module.add_module(part, nn.Module())
            module = getattr(module, part)
        return module

    def _upload_constants(self) -> None:
        placement = self._program.placement(list(self._samples._buffers.values()))
        for i, array in enumerate(self._program.constants.values()):
            self._constants.register_buffer(str(i), placement.upload(array), persistent=False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """No ``state_dict`` restores the constants, so a move must not round or drop them."""
        super()._apply(fn, recurse)
        self._upload_constants()
        return self

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named(super().named_parameters, prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named(super().named_buffers, prefix, recurse, remove_duplicate)

    def _named(
        self, listing: Callable[..., Any], prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Tensor]]:
        """PyTorch's tracers ask for the duplicates too, and then follow each name as a path."""
        names = self._names if remove_duplicate else {}
        for path, tensor in listing("", recurse, remove_duplicate):
            yield f"{prefix}{prefix and '.'}{names.get(path, path)}", tensor

    def _forward(self, *inputs: Any) -> Any:
        weights = []
        for path in self._paths:
            found = self
            for part in path:
                found = getattr(found, part)
            weights.append(found)
        constants, samples = (list(x._buffers.values()) for x in (self._constants, self._samples))
        run = run_traced if self._is_traceable else run_eagerly
        return run(self._key, inputs, weights, constants, samples)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: x for name, x in vars(self).items() if name not in _UNSAVED}
        return _blank, (self._program,), state


def module_for(program: Program) -> OnnxModule:
    module = _blank(program)
    OnnxModule.__init__(module, program)
    return module


def _blank(program: Program) -> OnnxModule:
    """Each has a class of its own, as ``torch.export`` needs a ``forward`` with named arguments."""
    names, count = identifiers_for([*program.required, *program.optional]), len(program.required)
    declared = ", ".join([*names[:count], *(f"{name}=None" for name in names[count:])])
    source = f"def forward(self, {declared}): return self._forward({', '.join(names)})"
    scope: dict[str, Any] = {"__name__": __name__}
    exec(source, scope)
    members = {"forward": scope["forward"], "__module__": __name__}
    module: OnnxModule = object.__new__(type(OnnxModule.__name__, (OnnxModule,), members))
    object.__setattr__(module, "_key", program.key)
    return module


def _to_names(module: OnnxModule, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for path, name in module._names.items():
        if prefix + path in state:
            state[prefix + name] = state.pop(prefix + path)


def _to_paths(module: OnnxModule, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for path, name in module._names.items():
        if prefix + name in state:
            state[prefix + path] = state.pop(prefix + name)
