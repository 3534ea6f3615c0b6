"""Turns the example arguments and `dynamic_axes` of an export into input specs."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from shapeprop.errors import ShapeWarning, UsageError
from shapeprop.jobs import Assumptions, Ranges, Specs, request_of

DynamicAxes = Mapping[str, Mapping[int, str] | Sequence[int]]

_ANY_SIZE = ("", "?")
_DEFAULT_RANGE = (1, 2**24)
_ANY_INTEGER = (-(2**62), 2**62)


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def layout_of(example: torch.Tensor) -> str:
    """Which operators copy, and which views exist, depends on the strides of the example."""
    return "strided " if example.layout == torch.strided and not example.is_contiguous() else ""


def named_axes(name: str, axes: Mapping[int, str] | Sequence[int]) -> dict[int, str]:
    """Axes given as a list get the names that the stock exporter gives them."""
    if isinstance(axes, Mapping):
        return {axis: str(dim) for axis, dim in axes.items()}
    return {axis: f"{name}_dynamic_axes_{count}" for count, axis in enumerate(axes, 1)}


@dataclass
class SpecWriter:
    """Writes a spec for each argument. `input_names` go to the tensors and numbers, in order."""

    input_names: Sequence[str]
    dynamic_axes: DynamicAxes
    labels: set[str] = field(default_factory=set)
    #: For an integer, and for a size of the example that the default range leaves out.
    default_ranges: dict[str, tuple[int, int]] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    used_keys: set[str] = field(default_factory=set)
    _leaves: int = 0

    def request(self, specs: Specs, ranges: Ranges | None, assume: Assumptions) -> Any:
        labels = {label.encode(errors="replace") for label in self.labels}
        return request_of(specs, ranges, assume).with_defaults(labels, self.default_ranges)

    def spec(self, value: Any, *names: str) -> str:
        """`names` are those that `dynamic_axes` may know the value by, if it has no input name."""
        if value is None:
            return "None"
        if isinstance(value, str):
            return quoted(value)
        if isinstance(value, Mapping):
            keys = (quoted(key) if isinstance(key, str) else key for key in value)
            specs = (self.spec(item, f"{names[0]}.{key}") for key, item in value.items())
            entries = map("{}: {}".format, keys, specs)
            return "{" + ", ".join(entries) + "}"
        if isinstance(value, list | tuple):
            items = (self.spec(item, f"{names[0]}.{index}") for index, item in enumerate(value))
            return "[" + ", ".join(items) + "]"
        names = (*self.input_names[self._leaves : self._leaves + 1], *names)
        self._leaves += 1
        if isinstance(value, torch.Tensor):
            return layout_of(value) + self.tensor(value.dtype, value.shape, names)
        if isinstance(value, bool | float):
            return type(value).__name__
        if not isinstance(value, int):
            raise UsageError(f"cannot export with an argument of type {type(value).__name__}")
        symbol = f"value_{self._leaves}" if not names[0].isidentifier() else f"{names[0]}_value"
        self.default_ranges[symbol] = _ANY_INTEGER
        self.sizes[symbol] = value
        return symbol

    def tensor(self, dtype: torch.dtype, shape: Sequence[int], names: Sequence[str]) -> str:
        dims = [str(size) for size in shape]
        key = next((name for name in names if name in self.dynamic_axes), None)
        if key is not None:
            self.used_keys.add(key)
            for axis, name in named_axes(key, self.dynamic_axes[key]).items():
                if not isinstance(axis, int) or not -len(shape) <= axis < len(shape):
                    raise UsageError(
                        f"dynamic_axes names axis {axis!r} of '{key}', which has {len(shape)} dims"
                    )
                dims[axis] = quoted(self._symbol(name, shape[axis]))
        return f"{dtype}[{','.join(dims)}]"

    @property
    def _taken(self) -> set[str]:
        given = (named_axes(*entry).values() for entry in self.dynamic_axes.items())
        return self.labels.union(*given)

    def _symbol(self, name: str, size: int) -> str:
        if name in _ANY_SIZE:
            name = next(f"S{n}" for n in itertools.count() if f"S{n}" not in self._taken)
        unique, count = name, 1
        while self.sizes.setdefault(unique, size) != size:
            count += 1
            unique = f"{name}_{count}"
        if unique != name:
            warnings.warn(
                f"dynamic_axes gives the name '{name}' to dims of sizes {self.sizes[name]} and "
                f"{size}; the second is exported as '{unique}'",
                ShapeWarning,
                stacklevel=2,
            )
        self.labels.add(unique)
        low, high = _DEFAULT_RANGE
        if not low <= size <= high:
            self.default_ranges[unique] = (
                min(low, size),
                high if size <= high else _ANY_INTEGER[1],
            )
        return unique


def script_specs(
    writer: SpecWriter, function: Any, args: Sequence[Any], is_method: bool
) -> list[str]:
    """Specs for a call of a compiled function. A trailing dict holds keyword arguments."""
    parameters = function.schema.arguments[is_method:]
    graph_names = [value.debugName() for value in function.graph.inputs()][is_method:]
    args, keywords = list(args), {}
    if args and isinstance(args[-1], dict):
        receiver = str(parameters[len(args) - 1].type) if len(args) <= len(parameters) else ""
        by_keyword = args[-1].keys() <= {parameter.name for parameter in parameters}
        if "Dict[" not in receiver or (args[-1] and by_keyword):
            keywords = dict(args.pop())
    if len(args) > len(parameters):
        raise UsageError(f"the model takes {len(parameters)} arguments, but {len(args)} are given")
    names: list[str] = []
    for (
        parameter
    ) in parameters:  # A trace may give two parameters one name. The pass does the same.
        names.append(parameter.name + f"_{len(names)}" * (parameter.name in names))
    values = dict(zip(names, args, strict=False))
    for name in keywords:
        if name in values or name not in names:
            raise UsageError(f"the model takes no further argument '{name}'")
    values |= keywords
    return [
        f"{name}:{writer.spec(values[name], name, graph_name)}"
        for name, graph_name in zip(names, graph_names, strict=True)
        if name in values
    ]
