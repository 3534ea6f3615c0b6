"""Freeing the sizes that a trace baked into a graph as literals."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.jit._recursive import wrap_cpp_module

from shapeprop import _native
from shapeprop.analysis import Analysis, Located
from shapeprop.errors import ShapeWarning, UsageError
from shapeprop.jobs import Assumptions, Model, Ranges, Specs, program_of, request_of, sizes_of
from shapeprop.loading import load
from shapeprop.signatures import bound_inputs, dims_of
from shapeprop.traces import traced_inputs


@dataclass(frozen=True)
class Rewrite(Located):
    """Literals of one operator, and the expressions that took their place."""

    before: str
    after: str


@dataclass(frozen=True)
class Generalized:
    model: Any
    """A ScriptModule; for a function or a graph, a ScriptFunction."""
    rewrites: list[Rewrite]
    analysis: Analysis
    """Of the new model."""


def generalize(
    model: Model,
    inputs: Specs,
    traced_at: Mapping[str, int] | None = None,
    *,
    method: str = "forward",
    ranges: Ranges | None = None,
    assume: Assumptions = (),
) -> Any:
    """A copy of a traced model in which baked sizes are computed from the inputs.

    This recovers intent and is no proof of it: `free_sizes` also lists the rewrites, to check.
    `traced_at` gives each symbol's size in the trace, unless the model remembers it.
    Raises `ModelError` where two equally simple readings fit, or none does.
    """
    return free_sizes(model, inputs, traced_at, method=method, ranges=ranges, assume=assume).model


def free_sizes(
    model: Model,
    inputs: Specs,
    traced_at: Mapping[str, int] | None = None,
    *,
    method: str = "forward",
    ranges: Ranges | None = None,
    assume: Assumptions = (),
) -> Generalized:
    """`generalize`, with each rewrite and the analysis of the result."""
    loaded = load(model) if isinstance(model, str | os.PathLike) else model
    program = program_of(loaded, method)
    if not isinstance(inputs, str | Mapping):
        inputs = list(inputs)
    if not traced_at:
        traced_at = _traced_sizes(program, inputs, traced_inputs(model, method))
    native, rows, doubts = _native.generalize(
        program, request_of(inputs, ranges, assume), sizes_of(traced_at)
    )
    for doubt in dict.fromkeys(doubts):
        warnings.warn(doubt, ShapeWarning, stacklevel=2)
    rewrites = [Rewrite(op, file or None, line or None, *rest) for op, file, line, *rest in rows]
    if isinstance(loaded, torch.jit.ScriptModule | torch.ScriptMethod):
        name = loaded.name if isinstance(loaded, torch.ScriptMethod) else method
        freed = wrap_cpp_module(_native.module_of(program, name))
    else:
        name = getattr(loaded, "name", method)
        freed = torch._C._create_function_from_graph(name, native.graph.copy())
    return Generalized(freed, rewrites, Analysis(native))


def _traced_sizes(program: Any, inputs: Specs, traced: list[str] | None) -> dict[str, int]:
    if traced is None:
        raise UsageError(
            "the model does not remember the sizes at which it was traced: give them, "
            "with --traced-at B=5,T=11 or traced_at={'B': 5, 'T': 11}"
        )
    stated, example = (
        [shape for entry in bound_inputs(program, specs) for shape in dims_of(entry)]
        for specs in (inputs, traced)
    )
    if list(map(len, stated)) != list(map(len, example)):
        raise UsageError(f"the specs have other ranks than the traced inputs, {example}")
    sizes: dict[str, int] = {}
    for dims, numbers in zip(stated, example, strict=True):
        for dim, number in zip(dims, map(int, numbers), strict=True):
            is_name = isinstance(dim, str) and not set(dim) & set("+*/%(") and " - " not in dim
            if is_name and sizes.setdefault(str(dim), number) != number:
                raise UsageError(f"'{dim}' was traced both as {sizes[str(dim)]} and as {number}")
    return sizes
