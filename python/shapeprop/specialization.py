"""The specialize pass on its own: TorchScript in, equivalent TorchScript out."""

import torch

from shapeprop import _native
from shapeprop.jobs import Assumptions, Model, Ranges, Specs, program_of, request_of


def specialize(
    model: Model,
    inputs: Specs = (),
    *,
    method: str = "forward",
    ranges: Ranges | None = None,
    assume: Assumptions = (),
) -> torch.jit.ScriptModule:
    """A new module whose `forward` computes the same on these inputs, with proved facts folded."""
    rewritten = _native.specialize(program_of(model, method), request_of(inputs, ranges, assume))
    module: torch.jit.ScriptModule = torch.jit._recursive.wrap_cpp_module(rewritten)
    return module
