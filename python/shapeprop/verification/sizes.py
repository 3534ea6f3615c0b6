"""Chooses the sizes at which a model and its export are compared."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from shapeprop.analysis import definitions_in
from shapeprop.verification import conditions
from shapeprop.verification.conditions import Comparison
from shapeprop.verification.inputs import Entry, Inputs, Sizes, spelled

_DEFAULT_RANGE = (1, 2**24)
#: The usual sizes of one input's dynamic dims, its first apart, multiply to about this at most.
_AREA = 10_000
#: How many elements a run may always make, in all its tensors together: one that is merely long,
#: and one that reaches the other side of a condition.
_CHEAP, _AFFORDABLE = 2_000_000, 200_000_000
_LONG = 1031
_MOST_BOUNDARIES = 12
_NEARBY = 33


def _without_zeros(sizes: Sizes, inputs: Inputs) -> Sizes:
    """Leaves out each 0 that only the default range excludes, and nothing that the user said."""
    assumed = re.findall(r"\w+", " ".join(inputs.analysis._summary["assumptions"]))
    return {
        symbol: size
        for symbol, size in sizes.items()
        if size or inputs.range_of(symbol) != _DEFAULT_RANGE or spelled(symbol) in assumed
    }


def is_worth_trying(sizes: Sizes, inputs: Inputs) -> bool:
    """Whether a file that runs at these sizes must give what the model does."""
    return inputs.analysis.accepts(**_without_zeros(sizes, inputs)) is not False


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)


class SizePlanner:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self._of_state = inputs.sizes_of(inputs.first_state)
        shapes = [leaf.get("shape", []) for leaf in inputs.leaves.values()]
        self._leading = {shape[0] for shape in shapes if len(shape) > 1}
        self._leading -= {dim for shape in shapes for dim in shape[1:]}
        self._flags = {
            symbol
            for leaf in inputs.leaves.values()
            if leaf["kind"] == "bool"
            for symbol in inputs.symbols_in(leaf["value"])
        }
        dynamic = (sum(isinstance(dim, str) for dim in shape[1:]) for shape in shapes)
        side = _AREA ** (1 / max([1, *dynamic]))
        self._scale, self._long = min(1, side / 100), min(_LONG, max(131, round(side)))
        self.least = self._near(dict.fromkeys(inputs.symbols, 0))

    @cached_property
    def values(self) -> list[Entry]:
        """The fact of each value of the model, with its long dims written out."""
        report = json.loads(self.inputs.analysis.to_json())
        definitions = definitions_in(report)
        values: list[Entry] = report["values"]
        for value in values:
            if value.get("shape"):
                value["shape"] = [definitions.get(dim, dim) for dim in value["shape"]]
        return values

    @cached_property
    def _shapes(self) -> Counter[tuple[int | str, ...]]:
        shapes = (tuple(value.get("shape") or ()) for value in self.values)
        return Counter(shape for shape in shapes if any(isinstance(dim, str) for dim in shape))

    @cached_property
    def _dims(self) -> list[str]:
        dims = (dim for shape in self._shapes for dim in shape if isinstance(dim, str))
        return list(dict.fromkeys(dims))

    def work(self, sizes: Sizes) -> int:
        """How many elements a run makes, in the tensors whose sizes are dynamic."""
        found: dict[int | str, int] = {
            dim: abs(self.inputs.size(dim, sizes) or 1) for dim in self._dims
        }
        return sum(
            count * math.prod(found[dim] if isinstance(dim, str) else dim for dim in shape)
            for shape, count in self._shapes.items()
        )

    def _near(self, wanted: Sizes) -> Sizes | None:
        return self.inputs.analysis.sizes_near(**wanted | self._of_state)

    def around(self, leading: int, other: int) -> Sizes | None:
        """Valid sizes that differ from each other, near these for first dims and for the rest.

        Where the model demands a least size, they lie that much further out.
        """
        if self.least is None:
            return None
        wanted: Sizes = {}
        for index, symbol in enumerate(self.inputs.symbols):
            size, least = round(other * self._scale) + 3 * (index % 4), self.least[symbol]
            if symbol in self._flags:
                size = (other + index + 1) % 2
            elif symbol in self._leading:
                size = leading + max(least - 1, 0) * leading
            elif size < 2 * least:
                size += least + least * other // 64
            low, high = self.inputs.range_of(symbol)
            # In a narrow range, the nearest size would always be the greatest.
            size = size if size <= high else high - (size - high) % (high - low + 1)
            while symbol not in self._flags and size in wanted.values() and 1 < size < high:
                size += 1
            wanted[symbol] = size
        return self._near(wanted)

    def further(self, planned: list[Sizes], file_dims: Iterable[str]) -> list[Sizes]:
        """Sizes that reach what those planned do not: each side of each condition, and so on."""
        if not planned or not self.inputs.symbols:
            return []
        base, seen = planned[0], list(planned)
        usual = 2 * max(map(self.work, planned))

        def add(candidates: Iterable[Sizes | None], budget: int = max(usual, _AFFORDABLE)) -> None:
            for sizes in candidates:
                if sizes in seen:
                    return
                if sizes is not None and self.work(sizes) <= budget:
                    seen.append(sizes)
                    return

        for symbol in self.inputs.symbols:
            if len({sizes[symbol] for sizes in seen}) == 1:
                tried = (2 * base[symbol], 3 * base[symbol], self.inputs.range_of(symbol)[1])
                found = (self._near(base | {symbol: size}) for size in tried)
                add(sizes for sizes in found if sizes and sizes[symbol] != base[symbol])
        add((self.around(1, self._long >> halved) for halved in range(4)), max(usual, _CHEAP))
        add((self.around(leading, 10) for leading in (35, 17, 9, 5)), max(usual, _CHEAP))

        first = len(seen)
        tested = conditions.tested_by(self.inputs.analysis.graph, self.values)
        flags = (value["value"] for value in self.values if value["kind"] == "bool")
        stated = [text for text in flags if isinstance(text, str)] + self._dims + list(file_dims)
        goals: list[tuple[Comparison, tuple[int, ...]]] = [
            (comparison, (0, -1, 1)) for comparison in tested
        ]
        clamps = [(comparison, (-1, 1)) for comparison in conditions.within(stated)]
        # A dim that is 1 in every run hides a wrong axis or a missing broadcast.
        for comparison, signs in [*goals, *clamps, *((Comparison(d, 1), (1,)) for d in self._dims)]:
            for sign in signs:
                gaps = (self._gap(comparison, sizes) for sizes in seen)
                # `>` and `>=` differ at one size only.
                exact = sign > 0 and comparison in tested
                reached = any(gap is None or (gap if exact else _sign(gap)) == sign for gap in gaps)
                if not reached and len(seen) < first + _MOST_BOUNDARIES:
                    add(self._on_side(comparison, sign, base, comparison in tested))
        # One branch may lie inside another.
        if len(seen) > first + 1:
            add([self._near({name: max(sizes[name] for sizes in seen[first:]) for name in base})])
        return seen[len(planned) :]

    def _gap(self, comparison: Comparison, sizes: Sizes) -> int | None:
        left, right = (self.inputs.size(side, sizes) for side in comparison)
        return None if left is None or right is None else left - right

    def _on_side(
        self, comparison: Comparison, sign: int, base: Sizes, try_zero: bool
    ) -> Iterator[Sizes]:
        """Sizes like `base` at which `left - right` has this sign, nearest the boundary first."""
        named = [symbol for side in comparison for symbol in self.inputs.symbols_in(side)]
        for symbol in dict.fromkeys(named):
            if symbol in self._of_state:
                continue
            low, high = self.inputs.range_of(symbol)
            ends = (max(low, -_NEARBY), min(high, _DEFAULT_RANGE[1]))
            centres = [self._crossing(comparison, base, symbol, end) for end in ends]
            nearby = {centre + step for centre in centres for step in range(-_NEARBY, _NEARBY + 1)}
            gaps = {
                size: gap
                for size in sorted(nearby)
                if low <= size <= high
                and (gap := self._gap(comparison, base | {symbol: size})) is not None
                and _sign(gap) == sign
            }
            ranked = sorted(gaps, key=lambda size: (abs(gaps[size]), abs(size - base[symbol])))
            for size in ranked[:2]:
                sizes = self._near(base | {symbol: size})
                if (
                    sizes
                    and (gap := self._gap(comparison, sizes)) is not None
                    and _sign(gap) == sign
                ):
                    yield sizes
            empty = base | {symbol: 0}
            gap = self._gap(comparison, empty)
            # Only a model that tests for an empty tensor is meant to get one.
            if (
                try_zero
                and comparison.right == sign == gap == 0
                and is_worth_trying(empty, self.inputs)
            ):
                yield empty

    def _crossing(self, comparison: Comparison, base: Sizes, symbol: str, end: int) -> int:
        """Where the comparison changes on the way from `base` to `end`; else the size in `base`."""

        def side(size: int) -> int:
            return _sign(self._gap(comparison, base | {symbol: size}) or 0)

        near, far, here = base[symbol], end, side(base[symbol])
        if side(far) == here:
            return near
        while abs(far - near) > 1:
            middle = (near + far) // 2
            near, far = (middle, far) if side(middle) == here else (near, middle)
        return far
