"""Decides for which dims a trace holds."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch

from shapeprop import _native
from shapeprop.analysis import Analysis, Dim
from shapeprop.jobs import program_of
from shapeprop.tracing.probes import Probes, Shapes, Sizes, made_up
from shapeprop.tracing.subject import Subject, Tensors, Trace

#: How many traces of the example's sizes it takes to tell what values or chance decide.
_CONTROLS = 6
_TOLERANCE = 1e-4


@dataclass
class Verdict:
    #: Why each of these symbols must keep the example's size.
    fixed: dict[str, str] = field(default_factory=dict)
    #: The trace may not hold beyond these sizes, which are too large to try.
    limits: dict[str, int] = field(default_factory=dict)
    #: Whether the trace differs from the module at a size of 0, or at unequal sizes of one label.
    needs_defaults: bool = False
    #: Sizes at which it differs.
    counterexamples: list[Sizes] = field(default_factory=list)
    #: The trace with its baked sizes freed. If there is one, the rest of the verdict is on that.
    graph: torch.Graph | None = None


def _agree(wanted: Tensors, got: Tensors | None) -> bool:
    if got is None or [(t.shape, t.dtype) for t in wanted] != [(t.shape, t.dtype) for t in got]:
        return False
    for want, result in zip(wanted, got, strict=True):
        if not (want.is_floating_point() or want.is_complex()):
            if not torch.equal(want, result):
                return False
        elif want.numel():
            scale = float(want.abs().nan_to_num(0, 0, 0).float().median())
            if not torch.allclose(result, want, _TOLERANCE, _TOLERANCE * scale, equal_nan=True):
                return False
    return True


class _ModuleFailsError(Exception):
    pass


class Check:
    def __init__(
        self, subject: Subject, trace: Trace, request: Any, freed: torch.Graph | None = None
    ):
        """With `freed`, it checks that graph, which was made from the trace."""
        self.subject, self.trace, self.request = subject, trace, request
        self.checked = trace if freed is None else replace(trace, model=freed, reads_sizes=True)
        self.analysis = Analysis(_native.analyze(program_of(self.checked.model), request))
        anything = torch._C.Graph()
        for _ in self.analysis.inputs:
            anything.addInput("")
        self.domain = domain = Analysis(_native.analyze(program_of(anything), request))
        inputs = domain.inputs[: len(subject.example)]
        self.dims: list[tuple[Dim, ...]] = [value.shape or () for value in inputs]
        self.example = {
            dim: size
            for dims, tensor in zip(self.dims, subject.example, strict=True)
            for dim, size in zip(dims, tensor.shape, strict=True)
            if isinstance(dim, str)
        }
        self.verdict = Verdict()
        self.tried = [self.example]

    def run(self) -> Verdict:
        if not self.analysis.symbols:
            return self.verdict
        for constraint in self.analysis.constraints:
            place = f" at {constraint.source}" if constraint.source else ""
            for name in constraint.pins:
                self.verdict.fixed[name] = f"{constraint.op}{place} demands {constraint}"
        probes = Probes(self.analysis, self.example, len(self.trace.results))
        for changed in probes.near():
            self.probe(changed, [self.domain, self.analysis])
            if not self.checked.reads_sizes:
                return self.verdict
        # Far from the example, sizes that the trace itself rejects are a constraint of the file.
        for changed in probes.far():
            self.probe(changed, [self.analysis])
        for name, size in probes.thresholds():
            if probes.is_affordable({name: size}):
                self.probe({name: size}, [self.analysis])
                self.probe({name: size + 3 * (size > self.example[name])}, [self.analysis])
            elif self.analysis.accepts(**self.example | {name: size}) is not False:
                self.verdict.limits.setdefault(name, size - 1)
        self.verdict.needs_defaults = any(map(self.differs_at, self.shapes_outside_defaults()))
        return self.verdict

    def probe(self, changed: Sizes, judges: list[Analysis]) -> None:
        """Try the nearest sizes that a judge accepts; those of the next if the module fails."""
        changed = {name: size for name, size in changed.items() if name not in self.verdict.fixed}
        varied, place = [], None
        for judge in judges:
            sizes = judge.sizes_near(**self.example | changed)
            if sizes is None or sizes in self.tried:
                continue
            self.tried.append(sizes)
            try:
                place = self.place_of_difference(self.shapes_at(sizes))
            except _ModuleFailsError:
                continue
            if place is None:
                return
            self.verdict.counterexamples.append(sizes)
            varied = [name for name, size in sizes.items() if size != self.example[name]]
            reason = ", ".join(f"{name}={sizes[name]}" for name in varied)
            changed = {name: sizes[name] for name in varied}
            break
        if len(changed) > 1:
            for name, size in changed.items():
                self.probe({name: size}, judges)
        if varied and self.verdict.fixed.keys().isdisjoint(varied):
            reason = f"the trace differs from the module at {reason}, first in {place}"
            self.verdict.fixed |= dict.fromkeys(varied, reason)

    def shapes_at(self, sizes: Sizes) -> Shapes:
        return [[sizes[dim] if isinstance(dim, str) else dim for dim in dims] for dims in self.dims]

    def shapes_outside_defaults(self) -> list[Shapes]:
        found = []
        for name in sorted(self.example.keys() - self.verdict.fixed.keys()):
            found.append(self.shapes_at(self.example | {name: 0}))
            axes = [
                (position, axis)
                for position, dims in enumerate(self.dims)
                for axis, dim in enumerate(dims)
                if dim == name
            ]
            for position, axis in dict.fromkeys(axes[:1] + axes[-1:]) if len(axes) > 1 else ():
                found.append(self.shapes_at(self.example))
                found[-1][position][axis] += 1
        return found

    def differs_at(self, shapes: Shapes) -> bool:
        try:
            return self.place_of_difference(shapes) is not None
        except _ModuleFailsError:
            return False

    def place_of_difference(self, shapes: Shapes) -> str | None:
        """Where the sizes make the module compute something else than the trace does."""
        for seed in (0, None):
            inputs = made_up(self.subject.example, shapes, seed)
            if (wanted := self.subject.results(inputs)) is not None:
                break
        else:
            raise _ModuleFailsError
        got = self.subject.results(inputs, self.checked)
        if _agree(wanted, got):
            return None
        # The module may take another path when it is traced, and may be random.
        again = self.subject.try_trace(inputs)
        if again is None:
            raise _ModuleFailsError
        if _agree(again.results, got):
            return None
        places = self.trace.places_unlike(again)
        if not places and self.checked is not self.trace:
            return "a size that was freed"
        return next((place for place in places if place not in self.unsteady_places), None)

    @cached_property
    def unsteady_places(self) -> set[str]:
        shapes = self.shapes_at(self.example)
        inputs = (made_up(self.subject.example, shapes, s) for s in [None, *range(_CONTROLS)])
        traces = map(self.subject.try_trace, inputs)
        return {place for trace in traces if trace for place in self.trace.places_unlike(trace)}
