"""Tells a file's faults from ties, chance and rounding noise, by running the model again."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shapeprop.verification.inputs import Arrays
from shapeprop.verification.noise import Variation
from shapeprop.verification.reference import Reference, Results, arrays_of
from shapeprop.verification.results import Comparison, Tolerance
from shapeprop.verification.values import EXTREME, Kind

#: By the number of the call and the name of the output.
Comparisons = dict[tuple[int, str], Comparison]

_REDRAWS = 8
#: The gain of each pair of runs with noise. Among many elements, the first will have spared a few
#: by chance; the last are only for such a few.
_GAINS, _FEW = (1, 1, 1, 4, 4), 0.05
#: In a sum of equal terms, rounding errors pile up instead of cancelling. Small inputs leave little
#: but the biases.
_GAIN_OF_KIND: dict[Kind, int] = {"flat": 64, "small": 8}


def _like(want: list[np.ndarray], result: Any) -> list[np.ndarray]:
    """A list of numbers may be exported as one vector."""
    is_vector = isinstance(result, np.ndarray) and result.ndim == 1
    return arrays_of(list(result) if is_vector and all(a.ndim == 0 for a in want) else result)


def _open(comparisons: Comparisons) -> Comparisons:
    return {key: comparison for key, comparison in comparisons.items() if comparison.is_open}


@dataclass
class Comparator:
    reference: Reference
    tolerance: Tolerance
    #: Those of the export.
    operators: dict[str, int]
    #: The outputs that are known to be random. It adds to them.
    random: set[str]

    def compare(
        self, calls: list[Arrays], wanted: list[Results], got: list[dict[str, Any]], kind: Kind
    ) -> Comparisons:
        """Those that stay open are faults."""

        def compared(results: list[Results]) -> Comparisons:
            return {
                (index, name): Comparison(
                    want, _like(want, got[index][name]), self.tolerance, kind in EXTREME
                )
                for index, outputs in enumerate(results)
                for name, want in outputs.items()
            }

        comparisons = compared(wanted)
        may_tie = _open(comparisons) and "TopK" in self.operators
        if may_tie and (stable := self.reference.replay(calls, Variation())):
            again = compared(stable)
            if len(_open(again)) <= len(_open(comparisons)):
                comparisons = again
        if self.reference.is_random:
            self._allow_for_chance(calls, comparisons)
        self._allow_for_noise(calls, comparisons, _GAIN_OF_KIND.get(kind, 1))
        return comparisons

    def _allow_for_chance(self, calls: list[Arrays], comparisons: Comparisons) -> None:
        for (_, name), comparison in _open(comparisons).items():
            if name in self.random:
                comparison.give_up_values()
        for seed in range(1, _REDRAWS + 1):
            if _open(comparisons) and (redrawn := self.reference.replay(calls, Variation(), seed)):
                for (index, name), comparison in _open(comparisons).items():
                    if comparison.allow_for_chance(redrawn[index][name]):
                        self.random.add(name)

    def _allow_for_noise(self, calls: list[Arrays], comparisons: Comparisons, base: int) -> None:
        for seed, gain in enumerate(_GAINS):
            if gain > 1 and any(each.open_share > _FEW for each in _open(comparisons).values()):
                return
            for sign in (1, -1):
                if not _open(comparisons):
                    return
                variation = Variation(self.tolerance.noise_limit, seed, sign * gain * base)
                if varied := self.reference.replay(calls, variation):
                    self._allow_for(varied, comparisons)

    def _allow_for(self, varied: list[Results], comparisons: Comparisons) -> None:
        for (index, name), comparison in _open(comparisons).items():
            comparison.allow_for_noise(varied[index][name])
        if not {"TopK", "NonMaxSuppression"} & self.operators.keys():
            return
        for (index, name), table in comparisons.items():
            for rows in table.moved_rows(varied[index][name]):
                for (call, _), comparison in _open(comparisons).items():
                    if call == index:
                        comparison.allow_for_order(rows)
