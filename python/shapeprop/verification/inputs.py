"""The inputs of an export: their shapes at given sizes, and the arguments that they stand for."""

import re
from collections.abc import Iterator
from itertools import takewhile
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from shapeprop.exporting import Summary

Sizes = dict[str, int]
#: By the name of the ONNX input.
Arrays = dict[str, np.ndarray]
#: A fact of the JSON report.
Entry = dict[str, Any]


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


def spelled(symbol: str) -> str:
    """A symbol's name as it is written inside arithmetic."""
    return re.sub(r"\W", "_", symbol)


class Inputs:
    def __init__(self, summary: Summary) -> None:
        self.analysis = summary.analysis
        self.symbols = summary.analysis.symbols
        self.first_state = {piece.input: piece.first.numpy() for piece in summary.state}
        entries = [entry for entry in self.analysis._summary["inputs"] if entry["given"]]
        leaves = [leaf for entry in entries for leaf in _leaves(entry)]
        self._with_state = dict(zip(summary.input_names, leaves, strict=True))
        #: Those that a caller chooses, which the state is not.
        self.leaves = {
            name: leaf for name, leaf in self._with_state.items() if name not in self.first_state
        }
        self._entries = [entry for entry in entries if not entry["name"].startswith("state.")]

    def range_of(self, symbol: str) -> tuple[int, int]:
        entry = self.analysis._summary["symbols"][symbol]
        return entry["min"], entry["max"]

    def symbols_in(self, dim: Any) -> list[str]:
        if dim in self.symbols:
            return [dim]
        words = re.findall(r"\w+", dim) if isinstance(dim, str) else []
        return [symbol for symbol in self.symbols if spelled(symbol) in words]

    def size(self, dim: int | str, sizes: Sizes) -> int | None:
        if isinstance(dim, int):
            return dim
        return sizes[dim] if dim in sizes else self.analysis.evaluate(dim, **sizes)

    def shape(self, name: str, sizes: Sizes) -> list[int]:
        return [max(self.size(dim, sizes) or 0, 0) for dim in self.leaves[name].get("shape", [])]

    def dtype(self, name: str) -> np.dtype:
        leaf = self.leaves[name]
        of_number = {"int": "int64", "float": "float64", "bool": "bool"}
        return np.dtype(leaf.get("dtype") or of_number[leaf["kind"]])

    def number(self, name: str, sizes: Sizes) -> int | None:
        """The value of an `int` or a `bool`, which is a size like any other."""
        leaf = self.leaves[name]
        if leaf["kind"] == "bool":
            return sizes[self._symbol_of_number(leaf)]
        return self.size(leaf["value"], sizes)

    def sizes_of(self, arrays: Arrays) -> Sizes:
        """The symbols that stand alone in these inputs."""
        sizes: Sizes = {}
        for name, array in arrays.items():
            leaf = self._with_state[name]
            pairs = (
                zip(leaf["shape"], array.shape, strict=True)
                if "shape" in leaf
                else [(self._symbol_of_number(leaf), array)]
            )
            sizes |= {dim: int(size) for dim, size in pairs if dim in self.symbols}
        return sizes

    def _symbol_of_number(self, leaf: Entry) -> Any:
        # A bool is a condition on its symbol.
        return self.symbols_in(leaf["value"])[0] if leaf["kind"] == "bool" else leaf["value"]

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
        in_order, named = self._entries[: len(leading)], self._entries[len(leading) :]
        return list(map(argument, in_order)), {entry["name"]: argument(entry) for entry in named}
