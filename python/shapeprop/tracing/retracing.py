"""Frees the dims that a trace baked in, by tracing the module at other sizes too."""

from collections.abc import Iterator

import torch

from shapeprop.errors import ModelError
from shapeprop.generalization import free_program
from shapeprop.jobs import program_of
from shapeprop.tracing.check import Check, Verdict
from shapeprop.tracing.probes import Sizes, made_up
from shapeprop.tracing.subject import Trace

_MAX_TRACES = 3
#: Each dim of each trace grows by another of these, so that few expressions agree by chance.
_STEPS = (3, 7, 13, 6, 17, 10, 23)
_MAX_UNIT = 64

Other = tuple[Trace, Sizes]


def freed_by_retracing(first: Check) -> Verdict:
    """The verdict on a freed graph, if that fixes fewer dims than the `first`. Else the first."""
    fixed, names = first.verdict.fixed, list(first.example)
    groups = [names]
    if len(fixed) > 1:  # What one dim changes may defy any reading.
        groups += [[name for name in names if name != left_out] for left_out in fixed]
    for group in groups:
        best = first.verdict
        for verdict in _verdicts(first, group):
            if verdict.fixed.keys() < best.fixed.keys():
                best = verdict
        if best is not first.verdict:
            best.fixed = {name: fixed[name] for name in best.fixed}
            return best
    return first.verdict


def _verdicts(first: Check, names: list[str]) -> Iterator[Verdict]:
    """One for each further trace. That is made where the last reading failed, if it did."""
    others: list[Other] = []
    # A size that the user's ranges fix is no name in the example's shapes.
    example = first.domain.sizes_near(**first.example) or first.example
    other = _trace_at_new_sizes(first, names, 0)
    while other and any(other[1][name] != first.example[name] for name in first.verdict.fixed):
        others.append(other)
        programs = [(program_of(trace.model), sizes) for trace, sizes in others]
        try:
            freed = free_program(program_of(first.trace.model), first.request, example, programs)
        except ModelError:
            return
        in_doubt = any(other[1][each.name] != each.size for each in freed.fixed)
        if not (freed.rewrites or in_doubt):
            return
        verdict = Check(first.subject, first.trace, first.request, freed.model).run()
        verdict.graph = _without_extra_outputs(freed.model, len(first.trace.results))
        yield verdict
        if not verdict.fixed or len(others) == _MAX_TRACES:
            return
        retraced = (_trace_alike(first, sizes) for sizes in verdict.counterexamples)
        other = next(filter(None, retraced), None)
        if other is None and in_doubt:
            other = _trace_at_new_sizes(first, names, len(others))


def _trace_at_new_sizes(first: Check, names: list[str], count: int) -> Other | None:
    """Changes each of the dims for which the module runs, and takes the same steps."""
    found: Other | None = None
    for index, name in enumerate(names, count * len(names)):
        sizes = found[1] if found else first.example
        size = first.example[name]
        unit = min(size & -size, _MAX_UNIT)
        for wanted in (
            size + _STEPS[index % len(_STEPS)],
            size + unit * (count + 1),
            size * (count + 2),
            size - unit,
        ):
            near = first.domain.sizes_near(**sizes | {name: wanted})
            if near and near != sizes and (other := _trace_alike(first, near)):
                found = other
                break
    return found


def _trace_alike(first: Check, sizes: Sizes) -> Other | None:
    trace = first.subject.try_trace(made_up(first.subject.example, first.shapes_at(sizes), None))
    return (trace, sizes) if trace and _operators(trace) == _operators(first.trace) else None


def _operators(trace: Trace) -> list[str]:
    return [node.kind() for node in trace.model.nodes() if node.kind() != "prim::Constant"]


def _without_extra_outputs(graph: torch.Graph, count: int) -> torch.Graph:
    graph = graph.copy()
    torch._C._jit_pass_lower_all_tuples(graph)
    for position in reversed(range(count, len(list(graph.outputs())))):
        graph.eraseOutput(position)
    return graph
