"""Freeing the sizes that a trace baked into a graph as literals."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.jit._recursive import wrap_cpp_module

from shapeprop import _native
from shapeprop.analysis import Analysis, Located
from shapeprop.errors import ModelError, ShapeWarning, UsageError
from shapeprop.jobs import Assumptions, Model, Ranges, Specs, program_of, request_of, sizes_of
from shapeprop.loading import load
from shapeprop.signatures import bound_inputs, dims_of
from shapeprop.traces import traced_inputs

Sizes = Mapping[str, int]
#: The same model traced at other sizes, each with those sizes unless it remembers them.
OtherTraces = Iterable[Model | tuple[Model, Sizes]]


@dataclass(frozen=True)
class Rewrite(Located):
    """Literals of one operator, and the expressions that took their place."""

    before: str
    after: str
    is_guess: bool = False
    """The constraints allow another reading too."""


@dataclass(frozen=True)
class FixedSize:
    """An input size that keeps its traced value. The new model raises an error at any other."""

    name: str
    size: int
    is_inherent: bool
    """A weight allows no other size. Else the trace does not tell what other sizes would change."""
    message: str


@dataclass(frozen=True)
class Generalized:
    model: Any
    """A ScriptModule; for a function or a graph, a ScriptFunction."""
    rewrites: list[Rewrite]
    analysis: Analysis
    """Of the new model."""
    fixed: Sequence[FixedSize] = ()
    doubts: Sequence[str] = ()
    """Numbers that stay though they could be sizes, and gaps in the proof."""

    def warnings(self, *, with_guesses: bool) -> list[str]:
        said = [*(each.message for each in self.fixed), *self.doubts]
        guesses = dict.fromkeys(
            f"\n  {each.op}{f' at {each.source}' if each.source else ''}: "
            f"{each.before} -> {each.after}"
            for each in self.rewrites
            if each.is_guess and with_guesses
        )
        return said + ["no constraint forces these readings:" + "".join(guesses)] * bool(guesses)


def generalize(
    model: Model,
    inputs: Specs,
    traced_at: Sizes | None = None,
    *,
    other_traces: OtherTraces = (),
    method: str = "forward",
    ranges: Ranges | None = None,
    assume: Assumptions = (),
) -> Any:
    """A copy of a traced model in which baked sizes are computed from the inputs.

    This recovers intent and is no proof of it, so a warning lists the guesses.
    `traced_at` gives each symbol's size in the trace, unless the model remembers it.
    Raises `ModelError` where two equally simple readings fit, or none does.
    """
    result = _freed(model, inputs, traced_at, other_traces, method, ranges, assume)
    for each in result.fixed:
        if not each.is_inherent:
            raise ModelError(f"{each.message}\n  free_sizes frees the other dims all the same.")
    for warning in result.warnings(with_guesses=True):
        warnings.warn(warning, ShapeWarning, stacklevel=2)
    return result.model


def free_sizes(
    model: Model,
    inputs: Specs,
    traced_at: Sizes | None = None,
    *,
    other_traces: OtherTraces = (),
    method: str = "forward",
    ranges: Ranges | None = None,
    assume: Assumptions = (),
) -> Generalized:
    """`generalize`, with each rewrite and the analysis of the result.

    A dim that cannot be freed is no error here: it is `fixed`, with a warning.
    """
    result = _freed(model, inputs, traced_at, other_traces, method, ranges, assume)
    for warning in result.warnings(with_guesses=False):
        warnings.warn(warning, ShapeWarning, stacklevel=2)
    return result


def free_program(
    program: Any, request: Any, traced_at: Sizes, others: Sequence[tuple[Any, Sizes]] = ()
) -> Generalized:
    """Rewrites the program's own graph, which is the result's `model`."""
    native, rows, fixed, doubts = _native.generalize(
        program, request, sizes_of(traced_at), [(other, sizes_of(at)) for other, at in others]
    )
    return Generalized(
        native.graph,
        [Rewrite(op, file or None, line or None, *rest) for op, file, line, *rest in rows],
        Analysis(native),
        [FixedSize(*row) for row in fixed],
        list(dict.fromkeys(doubts)),
    )


def _freed(
    model: Model,
    inputs: Specs,
    traced_at: Sizes | None,
    other_traces: OtherTraces,
    method: str,
    ranges: Ranges | None,
    assume: Assumptions,
) -> Generalized:
    loaded = load(model) if isinstance(model, str | os.PathLike) else model
    specs = inputs if isinstance(inputs, str | Mapping) else list(inputs)

    def located(program: Any, source: Model, sizes: Sizes | None = None) -> tuple[Any, Sizes]:
        return program, sizes or traced_sizes(program, specs, traced_inputs(source, method))

    if isinstance(other_traces, str | os.PathLike | torch.jit.ScriptModule):
        raise UsageError("other_traces is a list of models, or of pairs of a model and its sizes")
    program, sizes = located(program_of(loaded, method), model, traced_at)
    pairs = (each if isinstance(each, tuple) else (each, None) for each in other_traces)
    others = [located(program_of(other, method), other, at) for other, at in pairs]
    result = free_program(program, request_of(specs, ranges, assume), sizes, others)
    if isinstance(loaded, torch.jit.ScriptModule | torch.ScriptMethod):
        name = loaded.name if isinstance(loaded, torch.ScriptMethod) else method
        return replace(result, model=wrap_cpp_module(_native.module_of(program, name)))
    name = getattr(loaded, "name", method)
    return replace(result, model=torch._C._create_function_from_graph(name, result.model.copy()))


def traced_sizes(program: Any, inputs: Specs, traced: list[str] | None) -> dict[str, int]:
    """The size of each name in `inputs`, given the specs of the traced example."""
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
