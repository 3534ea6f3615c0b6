"""One run: the same calls of a model and of its export, and what their results show."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from shapeprop.exporting import Summary
from shapeprop.verification.caches import Caches
from shapeprop.verification.comparator import Comparator, Comparisons
from shapeprop.verification.inputs import Arrays, Entry, Inputs, Sizes
from shapeprop.verification.origin import first_difference
from shapeprop.verification.recipes import Recipe
from shapeprop.verification.reference import ModelFailsError, Reference, Results
from shapeprop.verification.results import Tolerance
from shapeprop.verification.runtime import FileFailsError, Runtime
from shapeprop.verification.values import Kind
from shapeprop.verification.verdict import Origin, Run

#: How many calls in a row are made where there is state or a cache to feed back.
_CALLS = 5


@dataclass
class Call:
    sizes: Sizes
    arrays: Arrays
    wanted: Results
    #: What the file was given beside `arrays`.
    state: Arrays = field(default_factory=dict)


@dataclass
class Coverage:
    """What the runs so far have compared."""

    sizes: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    outputs: set[str] = field(default_factory=set)
    #: The outputs that a run could not compare.
    noisy: set[str] = field(default_factory=set)
    random: set[str] = field(default_factory=set)


@dataclass
class Pair:
    reference: Reference
    runtime: Runtime
    summary: Summary
    inputs: Inputs
    tolerance: Tolerance
    #: The fact of each value of the model.
    values: list[Entry]
    coverage: Coverage = field(default_factory=Coverage)

    def __post_init__(self) -> None:
        of_state = {piece.output for piece in self.summary.state}
        declared = {
            name: kind
            for name, kind in self.runtime.declared.items()
            if name in self.summary.output_names and name not in of_state
        }
        self._caches = Caches(self.inputs, declared)
        self._comparator = Comparator(
            self.reference, self.tolerance, self.summary.operators, self.coverage.random
        )

    def call_model(self, recipe: Recipe, sizes: Sizes, kind: Kind, seed: int) -> list[Call]:
        calls: list[Call] = []
        caches: Arrays = {}
        with self.reference.fresh() as model:
            while len(calls) < _CALLS and (not calls or caches or self.summary.state):
                arrays = recipe.make(sizes, kind, (seed, len(calls))) | caches
                try:
                    calls.append(Call(sizes, arrays, self.reference.call(model, arrays)))
                except ModelFailsError:
                    if calls:  # Such as a cache that has outgrown the model's table of positions.
                        break
                    raise
                caches, sizes = self._caches.following(calls[-1].wanted, sizes)
        return calls

    def judge(self, calls: list[Call], kind: Kind, values: str) -> Run:
        """Makes the same calls of the file. `values` is what the report calls the inputs."""
        sizes, state = calls[0].sizes, self.inputs.first_state
        in_domain = self.inputs.analysis.accepts(**sizes) is not False

        def failed(index: int, detail: str, origin: Origin | None = None) -> Run:
            detail = f"on call {index + 1}, {detail}" if index else detail
            return Run(sizes, "failed", detail, values, calls[index].arrays, origin)

        results = []
        for index, call in enumerate(calls):
            call.state, call.sizes = state, call.sizes | self.inputs.sizes_of(state)
            try:
                results.append(self._call_file(call, in_domain))
            except FileFailsError as error:
                if in_domain:
                    return failed(index, str(error))
                return Run(sizes, "inconclusive", "the file refuses sizes out of range", values)
            state = {piece.input: results[-1][piece.output] for piece in self.summary.state}
        given, wanted = [call.arrays for call in calls], [call.wanted for call in calls]
        comparisons = self._comparator.compare(given, wanted, results, kind)
        for (index, name), comparison in comparisons.items():
            if comparison.is_open:
                wrong = calls[index].wanted[name]
                origin = self._origin(calls[: index + 1], wrong) if in_domain else None
                return failed(index, f"'{name}' {comparison.difference()}", origin)
        for index, (call, got) in enumerate(zip(calls, results, strict=True)):
            if in_domain and (problem := self._false_shape(got, call.sizes)):
                return failed(index, problem)
        return self._account(calls, comparisons, values)

    def _call_file(self, call: Call, in_domain: bool) -> dict[str, Any]:
        run = self.runtime.call if in_domain else self.runtime.call_apart
        results, names = run(call.arrays | call.state), self.summary.output_names
        if len(results) != len(names):
            raise FileFailsError(f"{len(results)} outputs, but the model gives {len(names)}")
        return dict(zip(names, results, strict=True))

    def _false_shape(self, got: dict[str, Any], sizes: Sizes) -> str | None:
        for name, result in zip(self.runtime.outputs, got.values(), strict=True):
            if name in self.runtime.declared:
                dims = self.runtime.declared[name][1]
                claims = [self.inputs.size(dim, sizes) if dim != "" else None for dim in dims]
                if len(claims) != result.ndim or any(
                    claim not in (None, size)
                    for claim, size in zip(claims, result.shape, strict=True)
                ):
                    return f"'{name}' is declared as {dims}, but is {list(result.shape)}"
        return None

    def _account(self, calls: list[Call], comparisons: Comparisons, values: str) -> Run:
        coverage, sizes = self.coverage, calls[0].sizes
        informative = {key: each for key, each in comparisons.items() if each.is_informative}
        agreeing = [key for key, each in informative.items() if each.agrees]
        unsettled = {name for (_, name), each in informative.items() if not each.agrees}
        coverage.noisy |= unsettled
        for index, name in agreeing:
            coverage.outputs.add(name)
            for symbol, size in calls[index].sizes.items():
                coverage.sizes[symbol].add(size)
        if agreeing:
            streak = f" over {len(calls)} calls in a row" if len(calls) > 1 else ""
            return Run(sizes, "passed", f"values and shapes match{streak}", values)
        if unsettled & coverage.random:
            detail = "the model is random, so only dtypes and shapes were compared"
        elif unsettled:
            detail = "the differences are within the model's own rounding noise"
        else:
            detail = "the outputs are empty or not finite; give an example"
        return Run(sizes, "inconclusive", detail, values)

    def _origin(self, calls: list[Call], wrong: list[np.ndarray]) -> Origin | None:
        """Where the last of these calls first goes wrong, if both sides can be looked into."""
        graph, last = self.summary.analysis.graph, calls[-1]
        with (
            suppress(FileFailsError, ModelFailsError, RuntimeError, torch.jit.Error),
            self.reference.fresh() as model,
        ):
            for call in calls[:-1]:
                self.reference.call(model, call.arrays)
            computed = self.runtime.inner_values(last.arrays | last.state)
            arguments = self.reference.arguments_of_graph(model, last.arrays | last.state)
            return first_difference(
                graph,
                self.values,
                arguments,
                wrong,
                computed + list(last.arrays.values()),
                self.summary.operators,
                self.tolerance,
            )
        return None
