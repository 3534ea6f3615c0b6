"""Makes up the elements of inputs."""

import re
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from shapeprop.verification.inputs import Inputs, Sizes

Kind = Literal["normal", "positive", "offset", "flat", "large", "small"]

#: Values that no model was made for. Where they lead it to NaN, it has no result to compare.
EXTREME: tuple[Kind, ...] = ("offset", "flat", "large", "small")
_FLAT = 0.7


@dataclass(frozen=True)
class Request:
    inputs: Inputs
    name: str
    sizes: Sizes
    kind: Kind
    random: np.random.Generator

    @property
    def shape(self) -> list[int]:
        return self.inputs.shape(self.name, self.sizes)

    @property
    def dtype(self) -> np.dtype:
        return self.inputs.dtype(self.name)


class Source(Protocol):
    """A way to fill one input."""

    def make(self, request: Request) -> np.ndarray: ...


def is_named_mask(name: str) -> bool:
    return bool(re.search("mask|padding", name, re.IGNORECASE))


def _stretched(values: np.ndarray, request: Request) -> np.ndarray:
    """Floats of the requested kind, in the order that `values` have."""
    far = 10 if request.dtype == np.float16 else 300
    if request.kind == "flat":
        return np.full_like(values, _FLAT)
    if request.kind == "offset":
        return values + far
    return values * {"large": far, "small": 0.1 / far}.get(request.kind, 1)


@dataclass(frozen=True)
class Floats:
    #: Between 0 and 1, as logarithms, probabilities and pixels need.
    always_positive: bool = False

    def make(self, request: Request) -> np.ndarray:
        is_number = request.inputs.leaves[request.name]["kind"] == "float"
        if is_number or self.always_positive or request.kind == "positive":
            values = request.random.uniform(0.01, 0.99, request.shape)
        else:
            values = request.random.standard_normal(request.shape)
        return values if is_number else _stretched(values, request)


@dataclass(frozen=True)
class Mask:
    """0 and 1, with padding of either on either side. A row that is all padding would give NaN."""

    def make(self, request: Request) -> np.ndarray:
        if not request.shape:
            return np.asarray(request.kind not in ("positive", "flat", "small"))
        *rows, length = request.shape
        if length < 2 or request.kind == "flat":
            return np.ones(request.shape)
        if request.kind in ("offset", "small"):
            values = request.random.integers(0, 2, request.shape)
            values[..., 0] = 1
            return values
        kept = np.arange(length) < request.random.integers(1, length, [*rows, 1])
        return ~kept if request.kind == "positive" else kept


@dataclass(frozen=True)
class FloatMask:
    """One that is multiplied with the scores, or one that is added to them."""

    def make(self, request: Request) -> np.ndarray:
        kept = Mask().make(request).astype(float)
        return (kept - 1) * 10_000 if request.kind in ("large", "small") else kept


@dataclass(frozen=True)
class Constant:
    value: int

    def make(self, request: Request) -> np.ndarray:
        return np.full(request.shape, self.value)


@dataclass(frozen=True)
class Lengths:
    """Those of a padded batch: the first fills the dim, and the others fall, as packing needs."""

    dim: int | str

    def make(self, request: Request) -> np.ndarray:
        full = request.inputs.size(self.dim, request.sizes) or 0
        lengths = request.random.integers((full + 1) // 2, full + 1, request.shape).ravel()
        lengths[:1] = full
        return np.sort(lengths)[::-1].reshape(request.shape)


@dataclass(frozen=True)
class Integers:
    """From `low` to below `end`, both of which may be sizes. Half of them lie near 0."""

    low: int | str
    end: int | str

    def make(self, request: Request) -> np.ndarray:
        low, end = (request.inputs.size(dim, request.sizes) or 0 for dim in (self.low, self.end))
        # The usual runs leave out negative numbers, which a model may take without meaning to.
        low = low if request.kind in ("large", "offset") else 0
        end = max(end, low + 1)
        random, shape = request.random, request.shape
        anywhere = random.integers(low, end, shape)
        near_zero = np.sign(anywhere) * (np.abs(anywhere) ** random.random(shape)).astype(int)
        values = np.where(random.random(shape) < 0.5, anywhere, near_zero).ravel()
        if values.size > 3:
            values[random.choice(values.size, 2, replace=False)] = low, end - 1
        return values.reshape(shape)


@dataclass(frozen=True, eq=False)
class Example:
    """The user's elements, repeated or cut. That keeps them valid, as token numbers must be."""

    array: np.ndarray

    def make(self, request: Request) -> np.ndarray:
        array = self.array
        for axis, size in enumerate(request.shape):
            array = array.take(np.arange(size), axis, mode="wrap")
        is_data = request.inputs.leaves[request.name]["kind"] == "tensor"
        if is_data and array.dtype.kind == "f" and not is_named_mask(request.name):
            return _stretched(array, request)
        return array
