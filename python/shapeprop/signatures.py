"""The most general input specs that a model takes, from one example."""

import itertools
import json
from collections.abc import Mapping
from typing import Any

import torch

from shapeprop import _native
from shapeprop.errors import UsageError
from shapeprop.jobs import Model, Specs, program_of, request_of
from shapeprop.specs import encoded_request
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
    specs: list[str] = _native.signature_of(program, encoded_request(example, None, ())[0])
    return specs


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
