"""What an export says of itself: to its caller, and in the file's metadata."""

import base64
import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

import torch

from shapeprop.analysis import Analysis, Constraint


@dataclass(frozen=True)
class State:
    """A tensor or a number that one call leaves for the next."""

    input: str
    output: str
    #: What to pass on the first call.
    first: torch.Tensor

    @classmethod
    def of(cls, input: str, output: str, first: torch.Tensor | float) -> "State":
        dtype = torch.float64 if isinstance(first, float) else None
        return cls(input, output, torch.as_tensor(first, dtype=dtype).detach().cpu().clone())

    @property
    def fill(self) -> float | None:
        """The finite number that every element of `first` is, if there is one."""
        flat = self.first.flatten()
        value = flat[0].item() if len(flat) else 0
        return value if math.isfinite(value) and bool((flat == value).all()) else None


@dataclass(frozen=True)
class Summary:
    """What an export made."""

    analysis: Analysis
    #: One name for each tensor and number in the arguments, and in the results. State comes last.
    input_names: list[str]
    output_names: list[str]
    #: The number of nodes of each ONNX operator.
    operators: dict[str, int]
    #: The source lines of conditionals of which one side was proved never to run.
    removed_branches: list[str]
    #: For each output, its place in the model's result: "output.1.boxes".
    sources: list[str] = field(default_factory=list)
    state: list[State] = field(default_factory=list)
    #: The attributes that every call starts afresh.
    frozen: list[str] = field(default_factory=list)
    quantized: bool = False
    #: The mode that the model was put in; None if it kept its own.
    training: bool | None = None


def constraints_on_inputs(analysis: Analysis) -> list[Constraint]:
    """Without those on sizes that depend on data, which a caller has no way to check."""
    symbols = analysis._summary["symbols"]
    of_data = {name for name, symbol in symbols.items() if not symbol["input"]}
    return [c for c in analysis.constraints if of_data.isdisjoint(re.findall(r"\w+", c.condition))]


def _state_entry(piece: State) -> dict[str, Any]:
    entry = {"input": piece.input, "output": piece.output, "shape": list(piece.first.shape)}
    if piece.fill is not None:
        return entry | {"fill": piece.fill}
    data = piece.first.contiguous().flatten().view(torch.uint8).numpy()
    return entry | {"base64": base64.b64encode(data.tobytes()).decode()}


def metadata(analysis: Analysis, state: list[State]) -> dict[str, str]:
    """The domain and the constraints, which the file cannot check once the asserts are gone."""
    report = analysis._summary
    ranges = {
        name: [symbol["min"], symbol["max"]]
        for name, symbol in report["symbols"].items()
        if symbol["input"]
    }
    entries = {
        "format": report["format"],
        "ranges": ranges,
        "assumptions": report["assumptions"],
        "constraints": list(map(str, constraints_on_inputs(analysis))),
    }
    if state:
        entries["state"] = list(map(_state_entry, state))
    return {
        f"shapeprop.{key}": json.dumps(value, ensure_ascii=False) for key, value in entries.items()
    }
