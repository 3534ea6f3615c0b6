"""The most general input specs that a model takes, from one example."""

import itertools
import json
from collections.abc import Callable, Mapping
from typing import Any

import torch

from shapeprop import _native
from shapeprop.errors import UsageError
from shapeprop.jobs import Model, Specs, program_of, request_of
from shapeprop.specs import short_dtype
from shapeprop.traces import spec_of, traced_inputs

Entry = dict[str, Any]


def signature(model: Model, example: object = None, *, method: str = "forward") -> list[str]:
    """Specs in which a dim is a number only if the model fixes it, and shares a name only with
    those that it must equal: `["f32[S0,3,S1,S2]"]` for a ResNet.

    `example` is the arguments, in a sequence or by name. A shape or a spec may stand for a tensor.
    Without one, the inputs at which the model was traced are the example.
    """
    program = program_of(model, method)
    specs = traced_inputs(model, method) if example is None else _example_specs(example)
    if specs is None:
        raise UsageError("the model does not remember traced inputs: give an example")
    return signature_at(program, specs)


def specs_or_signature(program: Any, model: Model, inputs: Specs, method: str = "forward") -> Specs:
    """`inputs`; or if there are none and the model was traced, its signature."""
    if not isinstance(inputs, str | Mapping):
        inputs = list(inputs)
    traced = None if inputs else traced_inputs(model, method)
    return signature_at(program, traced) if traced else inputs


def signature_at(program: Any, example: Specs) -> list[str]:
    inputs = bound_inputs(program, example)
    example_sizes: dict[str, int] = {}
    # One for each dim of the inputs, in order.
    dims = []
    for size in (
        size for entry in inputs if entry["given"] for shape in dims_of(entry) for size in shape
    ):
        if not isinstance(size, int):
            raise UsageError(f"a dim of an example is a number, not '{size}'")
        dims.append(f"S{len(example_sizes)}" if size else "0")
        if size:
            example_sizes[dims[-1]] = size

    def filled(names: list[str]) -> list[str]:
        remaining = iter(names)
        return _specs(inputs, lambda _: next(remaining))

    # Each tie makes the analysis more exact, which may show further ties.
    while ties := _native.analyze(program, request_of(filled(dims))).tied_sizes(example_sizes):
        dims = [ties.get(dim, dim) for dim in dims]
    symbols = dict.fromkeys(dim for dim in dims if not dim.isdigit())
    names = {symbol: f"S{index}" for index, symbol in enumerate(symbols)}
    return filled([names.get(dim, dim) for dim in dims])


def bound_inputs(program: Any, specs: Specs) -> list[Entry]:
    """The facts that the specs give the model's arguments, as the JSON report has them."""
    inputs: list[Entry] = json.loads(_native.analyze(program, request_of(specs)).json(False))[
        "inputs"
    ]
    return inputs


def dims_of(entry: Entry) -> list[list[int | str]]:
    """The shape of each tensor in a fact of the report, in order."""
    own = [entry["shape"]] if entry.get("shape") is not None else []
    return [*own, *itertools.chain(*map(dims_of, entry.get("items", [])))]


def _example_specs(example: object) -> Specs:
    def argument(value: object) -> str:
        return value if isinstance(value, str) else spec_of(value)

    if isinstance(example, Mapping):
        return {name: argument(value) for name, value in example.items()}
    if isinstance(example, list | tuple) and not _is_shape(example):
        return [argument(value) for value in example]
    return [argument(example)]


def _is_shape(items: list[object] | tuple[object, ...]) -> bool:
    return isinstance(items, torch.Size) or (bool(items) and all(type(n) is int for n in items))


def _specs(inputs: list[Entry], dim: Callable[[int | str], str]) -> list[str]:
    def spec(entry: Entry) -> str:
        if entry["kind"] == "tensor":
            return f"{short_dtype(entry['dtype'])}[{','.join(map(dim, entry['shape']))}]"
        items = [spec(item) for item in entry.get("items", [])]
        if entry["kind"] == "dict":
            pairs = zip(map(spec_of, entry["keys"]), items, strict=True)
            return "{" + ",".join(map(":".join, pairs)) + "}"
        if "items" in entry:
            return ("({})" if entry["kind"] == "tuple" else "[{}]").format(",".join(items))
        at_run_time = entry["kind"] != "str" and not isinstance(entry.get("value", 0), int | float)
        return str(entry["kind"]) if at_run_time else spec_of(entry.get("value"))

    return [
        ("" if all(earlier["given"] for earlier in inputs[:index]) else entry["name"] + ":")
        + spec(entry)
        for index, entry in enumerate(inputs)
        if entry["given"]
    ]
