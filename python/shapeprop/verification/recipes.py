"""Finds, by trying, which values a model accepts for each input."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from shapeprop.verification.inputs import Arrays, Entry, Inputs, Sizes
from shapeprop.verification.values import (
    Constant,
    Example,
    FloatMask,
    Floats,
    Integers,
    Kind,
    Lengths,
    Mask,
    Request,
    Source,
    is_named_mask,
)

#: Calls the model. It gives the shapes of the results, or None if the model fails.
Probe = Callable[[Arrays], list[tuple[int, ...]] | None]

_MOST_TRIES = 24
#: How far integers go if the model takes any, and if the sizes of its results follow them.
_UNBOUNDED, _COUNTS = 1024, 8


@dataclass(frozen=True)
class Recipe:
    inputs: Inputs
    sources: dict[str, Source]

    def make(self, sizes: Sizes, kind: Kind, seed: tuple[int, ...]) -> Arrays:
        """A value for each input but the state."""
        arrays: Arrays = {}
        for index, name in enumerate(self.inputs.leaves):
            request = Request(self.inputs, name, sizes, kind, np.random.default_rng([*seed, index]))
            source = self.sources.get(name)
            made = source.make(request) if source else self.inputs.number(name, sizes)
            with np.errstate(all="ignore"):
                arrays[name] = np.asarray(made).astype(request.dtype, order="C")
        return arrays

    def using(self, sources: dict[str, Source]) -> "Recipe":
        return Recipe(self.inputs, self.sources | sources)


class Recipes:
    def __init__(
        self, inputs: Inputs, example: Arrays, probe: Probe, sizes: Sizes, values: list[Entry]
    ) -> None:
        """The model is probed at `sizes`, which should be small and differ from each other."""
        self._inputs, self._example, self._probe, self._sizes = inputs, example, probe, sizes
        self._dims = list(
            dict.fromkeys(dim for value in values for dim in value.get("shape") or ())
        )
        names = [
            name for name, leaf in inputs.leaves.items() if leaf["kind"] in ("tensor", "float")
        ]
        self._integers = [name for name in names if inputs.dtype(name).kind in "iu"]
        candidates = list(self._candidates({name: self._sources(name) for name in names}))
        self._plain, self._ranges = candidates[0], dict[str, Source]()
        kinds: tuple[Kind, ...] = ("normal", "positive")
        for kind, recipe in product(kinds, candidates if self._integers else ()):
            arrays = recipe.make(sizes, kind, (0,))
            if (shapes := probe(arrays)) is not None:
                self._plain = recipe
                self._ranges = {
                    name: self._range(name, arrays, shapes)
                    for name in self._integers
                    if arrays[name].size and not is_named_mask(name)
                }
                break

    def exactly(self, example: Arrays) -> Recipe:
        return self._plain.using({name: Example(array) for name, array in example.items()})

    def to_try(self, kind: Kind) -> Iterator[tuple[Recipe, Kind]]:
        """The most searching first. Each of the others is for a model that fails on that."""
        ranged = self._plain.using(
            {name: source for name, source in self._ranges.items() if self._is_ranged(name, kind)}
        )
        positive: dict[str, Source] = {
            name: Floats(always_positive=True)
            for name, source in self._plain.sources.items()
            if isinstance(source, Floats)
        }
        steps: list[tuple[Recipe, Kind]] = [
            (ranged, kind),
            (self._plain, kind),
            (self._plain.using(positive), kind),
            (self._plain.using(positive), "normal"),
        ]
        yield from (step for index, step in enumerate(steps) if step not in steps[:index])

    def _is_ranged(self, name: str, kind: Kind) -> bool:
        source = self._plain.sources[name]
        if isinstance(source, Example):
            return kind == "large" and source.array.ndim > 1
        if isinstance(source, Lengths):  # Or labels, or anything else with one number a row.
            return kind in ("large", "offset", "small")
        return kind not in ("flat", "small")  # It may be a mask under another name.

    def _sources(self, name: str) -> list[Source]:
        """The ways to fill an input, the likeliest first."""
        inputs, kind = self._inputs, self._inputs.dtype(name).kind
        given = self._example.get(name)
        sources: list[Source] = [] if given is None or not given.size else [Example(given)]
        if kind == "f":
            return sources or [FloatMask() if is_named_mask(name) else Floats()]
        if kind != "b" and len(inputs.leaves[name]["shape"]) < 2 and not is_named_mask(name):
            sources += map(Lengths, self._padded_dims(name))
        return [*sources, Mask(), Constant(1), Constant(0)]

    def _padded_dims(self, name: str) -> list[int | str]:
        """The dims of which this input may give the lengths: first those of the input before."""
        leaves, own = self._inputs.leaves, self._inputs.leaves[name]["shape"]
        at = list(leaves).index(name)
        shapes = [leaf.get("shape", []) for leaf in leaves.values()]
        dims = [
            dim
            for shape in shapes[:at][::-1] + shapes[at + 1 :]
            if len(shape) > len(own) and set(own) <= set(shape)
            for dim in shape
            if dim not in own
        ]
        return sorted(dict.fromkeys(dims), key=lambda dim: isinstance(dim, int))

    def _candidates(self, options: dict[str, list[Source]]) -> Iterator[Recipe]:
        """Those that stray least from the likeliest come first."""
        ranks = [range(len(options[name])) for name in self._integers]
        choices = sorted(islice(product(*ranks), 4096), key=sum)
        choices[_MOST_TRIES:] = [(-2,) * len(ranks), (-1,) * len(ranks)]
        for choice in choices:
            picked = dict.fromkeys(options, 0) | dict(zip(self._integers, choice, strict=True))
            yield Recipe(self._inputs, {name: options[name][at] for name, at in picked.items()})

    def _range(self, name: str, arrays: Arrays, shapes: list[tuple[int, ...]]) -> Integers:
        """Only one element is probed, and in rising steps, since it may be a size to allocate."""
        answers: dict[int, list[tuple[int, ...]] | None] = {}

        def accepts(value: int) -> bool:
            if value not in answers:
                array = arrays[name].copy()
                array.flat[-1] = value
                answers[value] = self._probe(arrays | {name: array})
            return answers[value] is not None

        limits = np.iinfo(arrays[name].dtype)
        ends: dict[int, int | str] = {dim: dim for dim in self._dims if isinstance(dim, int)}
        for dim in self._dims:
            if isinstance(dim, str) and (size := self._inputs.size(dim, self._sizes)):
                ends.setdefault(size, dim)
        greatest = min(max(_UNBOUNDED, *ends, 0), int(limits.max))
        good, bad = 0, greatest + 1
        for value in sorted({min(step, greatest) for step in (_COUNTS, 127, greatest)}):
            if not accepts(value):
                bad = value
                break
            if answers[value] != shapes:
                return Integers(0, _COUNTS + 1)
            good = value
        while bad - good > 1:
            # The bound is most often the size of a table.
            likely = sorted(v for end in ends for v in (end - 1, end) if good < v < bad)
            middle = likely[len(likely) // 2] if likely else (good + bad) // 2
            good, bad = (middle, bad) if accepts(middle) else (good, middle)
        end = ends.get(bad, bad)
        low: int | str = 0
        if limits.min < 0 and accepts(-1):
            low = -1 if isinstance(end, str) or not accepts(-good) else -good
        return Integers(low, end)
