"""Converts the arguments that every job takes: a model, input specs and a domain."""

import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from shapeprop import _native
from shapeprop.errors import UsageError
from shapeprop.files import StrPath
from shapeprop.interruption import on_own_thread as on_own_thread
from shapeprop.loading import load

Model = torch.jit.ScriptModule | torch.jit.ScriptFunction | torch.Graph | StrPath  # type: ignore[type-arg]
Specs = str | Iterable[str] | Mapping[str, str]
Ranges = Mapping[str, tuple[int, int]]
Assumptions = str | Iterable[str]

_LIMIT = 2**62


def program_of(model: Model, method: str = "forward") -> Any:
    """An inlined copy of the model's graph."""
    if isinstance(model, str | os.PathLike):
        model = load(model)
    if isinstance(model, torch.jit.ScriptModule):
        return _native.Program(model._c, method.encode(errors="replace"))
    if isinstance(model, torch.ScriptMethod):
        return _native.Program(model.owner, model.name)
    if isinstance(model, torch.jit.ScriptFunction | torch.Graph):
        return _native.Program(model)
    raise UsageError(
        f"expected a ScriptModule, a ScriptFunction, a torch.Graph or a path, not "
        f"{type(model).__name__}: use torch.jit.script or torch.jit.trace first"
    )


def request_of(inputs: Specs, ranges: Ranges | None = None, assume: Assumptions = ()) -> Any:
    return _native.Request(*encoded_request(inputs, ranges, assume))


def encoded_request(
    inputs: Specs, ranges: Ranges | None, assume: Assumptions
) -> tuple[list[bytes], Ranges, list[bytes]]:
    """The three arguments, checked, as the native modules take them."""
    if isinstance(inputs, Mapping):
        inputs = [f"{name}:{spec}" for name, spec in inputs.items()]
    checked = {name: _range(name, ends) for name, ends in (ranges or {}).items()}
    return _texts(inputs, "an input spec"), checked, _texts(assume, "an assumption")


def sizes_of(sizes: Mapping[str, int]) -> dict[bytes, int]:
    try:
        return {
            str(name).encode(errors="replace"): min(max(operator.index(size), -_LIMIT), _LIMIT)
            for name, size in sizes.items()
        }
    except TypeError as error:
        raise UsageError(f"a size must be an integer: {error}") from None


def _texts(texts: str | Iterable[str], what: str) -> list[bytes]:
    items = [texts] if isinstance(texts, str) else list(texts)
    for item in items:
        if not isinstance(item, str):
            raise UsageError(f"{what} is a string, not {type(item).__name__}")
    return [item.encode(errors="replace") for item in items]


def _range(name: str, ends: tuple[int, int]) -> tuple[int, int]:
    try:
        low, high = map(operator.index, ends)
    except (TypeError, ValueError):
        raise UsageError(f"the range of '{name}' must be two integers, not {ends!r}") from None
    if max(abs(low), abs(high)) > _LIMIT:
        raise UsageError(f"the range of '{name}' must lie within 2**62 of zero")
    return low, high
