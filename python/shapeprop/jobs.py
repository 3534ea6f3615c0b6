"""Converts the arguments that every job takes: a model, input specs and a domain."""

import os
from typing import Any

import torch

from shapeprop import _native
from shapeprop.errors import UsageError
from shapeprop.files import StrPath
from shapeprop.interruption import on_own_thread as on_own_thread
from shapeprop.loading import load
from shapeprop.specs import Assumptions as Assumptions
from shapeprop.specs import Ranges as Ranges
from shapeprop.specs import Specs as Specs
from shapeprop.specs import encoded_request
from shapeprop.specs import sizes_of as sizes_of

Model = torch.jit.ScriptModule | torch.jit.ScriptFunction | torch.Graph | StrPath  # type: ignore[type-arg]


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
