"""Makes up valid inputs for a model and its export."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from itertools import takewhile
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from shapeprop.errors import UsageError
from shapeprop.exporting import Summary
from shapeprop.files import StrPath

Sizes = dict[str, int]
#: By the name of the ONNX input.
Arrays = dict[str, np.ndarray]
#: A fact of the JSON report.
Entry = dict[str, Any]

# Sizes to aim for: (a leading dim, any other). They are odd, even, least and unequal in turn.
_WANTED = ((2, 37), (1, 64), (3, 90), (0, 0))


def read_example(path: StrPath) -> Arrays:
    try:
        with np.load(path) as archive:
            return dict(archive)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(f"cannot read {path} as an .npz file of inputs: {error}") from error


def _leaves(entry: Entry) -> Iterator[Entry]:
    """The parts of an input that are inputs of the ONNX file."""
    for item in entry.get("items", []):
        yield from _leaves(item)
    at_run_time = entry["kind"] in ("int", "bool") and isinstance(entry["value"], str)
    if (
        entry["kind"] == "tensor"
        or at_run_time
        or (entry["kind"], entry.get("value")) == ("float", None)
    ):
        yield entry


class Inputs:
    def __init__(self, summary: Summary, example: Mapping[str, np.ndarray]) -> None:
        self.analysis = summary.analysis
        self.first_state = {piece.input: piece.first.numpy() for piece in summary.state}
        entries = [entry for entry in self.analysis._summary["inputs"] if entry["given"]]
        leaves = [leaf for entry in entries for leaf in _leaves(entry)]
        self.leaves = dict(zip(summary.input_names, leaves, strict=True))
        self.entries = [entry for entry in entries if not entry["name"].startswith("state.")]
        by_position = {f"arr_{index}": name for index, name in enumerate(self.leaves)}
        self.example = {by_position.get(key, key): array for key, array in example.items()}
        for name, array in self.example.items():
            if name not in self.leaves:
                raise UsageError(
                    f"the example has '{name}', but the inputs are {list(self.leaves)}"
                )
            if array.ndim != len(self.leaves[name].get("shape", [])):
                raise UsageError(f"the example's '{name}' has {array.ndim} dims, unlike its spec")

    def size_settings(self) -> list[Sizes]:
        """The sizes of the first call of each run."""
        shapes = [leaf.get("shape", []) for leaf in self.leaves.values()]
        leading = {shape[0] for shape in shapes if len(shape) > 1}
        wanted = [
            {
                name: first if name in leading else other + 3 * index * bool(other)
                for index, name in enumerate(self.analysis.symbols)
            }
            for first, other in _WANTED
        ]
        if self.example:
            sizes = self.sizes_of(self.example)
            if self.analysis.accepts(**sizes) is False:
                raise UsageError(f"the example's sizes {sizes} do not meet the model's constraints")
            wanted.insert(0, sizes)
        of_state = self.sizes_of(self.first_state)
        found = (self.analysis.sizes_near(**sizes | of_state) for sizes in wanted)
        return list({str(sizes): sizes for sizes in found if sizes is not None}.values())

    def sizes_of(self, arrays: Arrays) -> Sizes:
        """The symbols that stand alone in these inputs."""
        sizes: Sizes = {}
        for name, array in arrays.items():
            leaf = self.leaves[name]
            pairs = (
                zip(leaf["shape"], array.shape, strict=True)
                if "shape" in leaf
                else [(self._symbol_of_number(leaf), array)]
            )
            sizes |= {dim: int(size) for dim, size in pairs if dim in self.analysis.symbols}
        return sizes

    def _symbol_of_number(self, leaf: Entry) -> Any:
        if leaf["kind"] != "bool":
            return leaf["value"]
        # A bool is a condition on its symbol, whose name is spelled there as an identifier.
        spelled = {re.sub(r"\W", "_", name): name for name in self.analysis.symbols}
        return spelled.get(leaf["value"].split()[0])

    def make(self, sizes: Sizes, seed: int) -> Arrays:
        """A value for each input but the state."""
        generator = torch.Generator().manual_seed(seed)
        return {
            name: np.asarray(self._leaf(name, leaf, sizes, generator))
            for name, leaf in self.leaves.items()
            if name not in self.first_state
        }

    def arguments(self, arrays: Arrays) -> tuple[list[Any], dict[str, Any]]:
        """The same values as the model takes them: in order, and after a default by name."""
        names = {id(leaf): name for name, leaf in self.leaves.items()}

        def argument(entry: Entry) -> Any:
            if id(entry) in names:
                array = arrays[names[id(entry)]]
                # NumPy gives an empty array other strides than a new tensor has.
                tensor = torch.tensor(array).clone(memory_format=torch.contiguous_format)
                return tensor if entry["kind"] == "tensor" else array.item()
            items = [argument(item) for item in entry.get("items", [])]
            containers = {
                "list": items,
                "tuple": tuple(items),
                "dict": dict(zip(entry.get("keys", []), items, strict=False)),
            }
            return containers.get(entry["kind"], entry.get("value"))

        leading = list(takewhile(itemgetter("given"), self.analysis._summary["inputs"]))
        in_order, named = self.entries[: len(leading)], self.entries[len(leading) :]
        return list(map(argument, in_order)), {entry["name"]: argument(entry) for entry in named}

    def caches_in(self, results: list[np.ndarray], sizes: Sizes) -> tuple[Arrays, Sizes]:
        """The results that can be passed back as inputs, and the sizes of that next call.

        They are paired from the last, by dtype and shape. The first input is never a cache, and
        keeps its sizes. A wrong pair does no harm, since it still makes a valid input.
        """
        names = [name for name in self.leaves if name not in self.first_state]
        steady = {
            dim: sizes[dim]
            for name in names[:1]
            for dim in self.leaves[name].get("shape", [])
            if dim in sizes
        }
        caches: Arrays = {}
        unpaired = list(results)
        for name in reversed(names[1:]):
            for position in reversed(range(len(unpaired))):
                if self._fits(name, unpaired[position], sizes, steady):
                    caches[name] = unpaired.pop(position)
                    steady |= self.sizes_of({name: caches[name]})
                    break
        following = self.analysis.sizes_near(**sizes | steady)
        if following is None or not steady.items() <= following.items():
            return {}, sizes
        return caches, following

    def _fits(self, name: str, array: np.ndarray, sizes: Sizes, steady: Sizes) -> bool:
        leaf = self.leaves[name]
        if leaf.get("dtype") != array.dtype.name or len(leaf["shape"]) != array.ndim:
            return False
        following = sizes | self.sizes_of({name: array}) | steady
        return array.shape == tuple(
            self.analysis.evaluate(dim, **following) for dim in leaf["shape"]
        )

    def _leaf(self, name: str, leaf: Entry, sizes: Sizes, generator: torch.Generator) -> Any:
        if leaf["kind"] == "int":
            return self.analysis.evaluate(leaf["value"], **sizes)
        if leaf["kind"] == "bool":
            return bool(sizes[self._symbol_of_number(leaf)])
        if leaf["kind"] == "float":
            return float(self.example.get(name, 0.5))
        shape = [self.analysis.evaluate(dim, **sizes) or 0 for dim in leaf["shape"]]
        dtype = getattr(torch, leaf["dtype"])
        if name in self.example and self.example[name].size:
            # Repeating the example's elements keeps them valid, as token numbers must be.
            array = self.example[name]
            for axis, size in enumerate(shape):
                array = array.take(range(size), axis, mode="wrap")
            return torch.tensor(array).to(dtype).numpy()
        if dtype.is_floating_point:
            return torch.randn(shape, generator=generator).to(dtype).numpy()
        # 0 and 1 suit tokens and masks alike; a mask that hides a whole row would give NaN.
        values = torch.randint(2, shape, generator=generator)
        if shape and shape[-1]:
            values[..., 0] = 1
        return values.to(dtype).numpy()
