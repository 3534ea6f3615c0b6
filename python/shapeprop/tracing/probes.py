"""Chooses the sizes, and makes up the inputs, at which a trace is checked."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence

import torch

from shapeprop.analysis import Analysis, Dim

Sizes = dict[str, int]
Shapes = list[list[int]]

_LARGEST = 2**24
#: A run may make this many elements in all, or else `_MAX_GROWTH` times what the example does.
_CHEAP_WORK = 2**22
_MAX_WORK = 2**27
_MAX_GROWTH = 8


class Probes:
    def __init__(self, analysis: Analysis, example: Sizes, own_results: int) -> None:
        """The outputs of the analysed trace after its `own_results` are the tested differences."""
        self._analysis, self._example = analysis, example
        report = json.loads(analysis.to_json())
        self._shapes = Counter(
            tuple(value.get("shape") or ())
            for value in report["values"]
            if value["op"] not in ("prim::Param", "prim::GetAttr", "prim::Constant")
        )
        contents = (output.get("contents") or [0] for output in report["outputs"][own_results:])
        self._differences = sorted({value for value, *_ in contents if isinstance(value, str)})

    def near(self) -> Iterator[Sizes]:
        """Sizes that any user of a dynamic dim expects to work: odd, even, smaller and larger."""
        example = self._example
        yield {name: size + 1 for name, size in example.items()}
        yield {name: size + 2 + index % 3 for index, (name, size) in enumerate(example.items())}
        yield {name: max(size // 2, min(size, 2)) for name, size in example.items()}
        yield from ({name: 2 * size + 1} for name, size in example.items() if size > 1)

    def far(self) -> Iterator[Sizes]:
        """Size 1, and the largest size that is cheap to run, for a limit hidden in Python."""
        for name, size in self._example.items():
            yield {name: 1}
            larger = [{name: size * 2**power + 1} for power in range(2, 13)]
            yield from [sizes for sizes in larger if self._is_within(sizes, _CHEAP_WORK)][-1:]

    def thresholds(self) -> Iterator[tuple[str, int]]:
        """The nearest sizes at which a comparison that the module made comes out otherwise."""
        found = {
            (name, size)
            for difference in self._differences
            for name in self._example
            for end in (1, _LARGEST)
            for size in self._sign_changes(difference, name, end)
        }
        yield from sorted(found)

    def is_affordable(self, changed: Sizes) -> bool:
        limit = max(_MAX_WORK, _MAX_GROWTH * self._work(self._example))
        return self._is_within(changed, limit)

    def _is_within(self, changed: Sizes, limit: int) -> bool:
        return self._work(self._example | changed) <= limit

    def _work(self, sizes: Sizes) -> int:
        dims = {dim for shape in self._shapes for dim in shape}
        values = {dim: self._evaluate(dim, sizes) or 1 for dim in dims}
        return sum(
            count * math.prod(map(values.__getitem__, shape))
            for shape, count in self._shapes.items()
        )

    def _evaluate(self, dim: Dim, sizes: Sizes) -> int | None:
        return dim if isinstance(dim, int) else self._analysis.evaluate(dim, **sizes)

    def _sign_changes(self, difference: str, name: str, end: int) -> Iterator[int]:
        def sign(size: int) -> int:
            value = self._evaluate(difference, self._example | {name: size}) or 0
            return (value > 0) - (value < 0)

        same = self._example[name]
        for _ in range(2):  # To 0, and past it.
            if sign(same) == sign(end):
                return
            other = end
            while abs(other - same) > 1:
                middle = (same + other) // 2
                same, other = (middle, other) if sign(middle) == sign(same) else (same, middle)
            yield (same := other)


def made_up(
    example: Sequence[torch.Tensor], shapes: Shapes, seed: int | None
) -> list[torch.Tensor]:
    """The example, repeated or cut. With a seed its floats are new, as zeros or ones hide much."""
    generator = torch.Generator().manual_seed(seed or 0)
    made = []
    for given, shape in zip(example, shapes, strict=True):
        is_new = seed is not None and given.is_floating_point() and given.dim()
        values = torch.randn(shape, generator=generator) if is_new else _repeated(given, shape)
        order = given.dim_order()  # A module may need its layout.
        tensor = torch.empty_permuted(shape, order, dtype=given.dtype, device=given.device)
        made.append(tensor.copy_(values))
    return made


def _repeated(tensor: torch.Tensor, shape: list[int]) -> torch.Tensor:
    tensor = tensor.detach() if tensor.numel() else tensor.new_zeros([1] * tensor.dim())
    for axis, size in enumerate(shape):
        positions = torch.arange(size, device=tensor.device) % tensor.size(axis)
        tensor = tensor.index_select(axis, positions)
    return tensor
