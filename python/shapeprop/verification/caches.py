"""Tells which results of a call are meant to be passed to the next."""

from typing import Any

import numpy as np

from shapeprop.verification.inputs import Arrays, Inputs, Sizes
from shapeprop.verification.values import is_named_mask


class Caches:
    def __init__(self, inputs: Inputs, declared: dict[str, tuple[str, list[Any]]]) -> None:
        """`declared` has the dtype and the dims of each output that is a tensor, but the state."""
        self._inputs = inputs
        names = list(inputs.leaves)
        self._chunk = inputs.leaves[names[0]].get("shape", []) if names else []
        self._of_chunk = {symbol for dim in self._chunk for symbol in inputs.symbols_in(dim)}
        unpaired = dict(declared)
        # The first result, if it is shaped like the first input, is the answer to that.
        if unpaired and next(iter(unpaired.values()))[1] == self._chunk:
            del unpaired[next(iter(unpaired))]
        #: The output that feeds each input.
        self.feeds: dict[str, str] = {}
        for name in reversed(names[1:]):
            for output in reversed(unpaired):
                if self._continues(name, *unpaired[output]):
                    self.feeds[name] = output
                    del unpaired[output]
                    break

    def _continues(self, name: str, dtype: str, dims: list[Any]) -> bool:
        inputs, leaf = self._inputs, self._inputs.leaves[name]
        if leaf.get("dtype") != dtype or len(leaf["shape"]) != len(dims) or is_named_mask(name):
            return False
        # What has a row for each step of the chunk belongs to that chunk.
        shared = {symbol for dim in leaf["shape"] for symbol in inputs.symbols_in(dim)}
        if len(shared & self._of_chunk) > 1:
            return False
        grows = False
        for before, after in zip(leaf["shape"], dims, strict=True):
            if before == after:
                continue
            if before not in inputs.symbols or before in self._of_chunk:
                return False
            if before not in inputs.symbols_in(after) and inputs.range_of(before)[0] > 0:
                return False
            grows = True
        # Lengths, labels and masks come out in the shape in which they went in, too.
        return grows or inputs.dtype(name).kind == "f"

    def following(self, results: dict[str, list[np.ndarray]], sizes: Sizes) -> tuple[Arrays, Sizes]:
        """The caches and the sizes of the next call. There are none if they are not valid."""
        inputs = self._inputs
        caches = {name: results[output][0] for name, output in self.feeds.items()}
        if not caches:
            return {}, sizes
        steady = {symbol: sizes[symbol] for symbol in self._of_chunk} | inputs.sizes_of(caches)
        found = inputs.analysis.sizes_near(**sizes | steady)
        if found is None or any(
            list(cache.shape) != inputs.shape(name, found) for name, cache in caches.items()
        ):
            return {}, sizes
        return caches, found
