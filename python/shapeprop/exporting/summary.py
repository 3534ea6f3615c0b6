"""What an export says of itself to its caller."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch

from shapeprop.analysis import Analysis


@dataclass(frozen=True)
class State:
    """A tensor or a number that one call leaves for the next."""

    input: str
    output: str
    #: What to pass on the first call.
    first: torch.Tensor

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
    #: For a module that export traced: where the inputs stand in its arguments, as torch notes it.
    nesting: Any = field(default=None, repr=False, compare=False)
    #: As `sources`, with positions for the fields of tuples, which reach Python with no names.
    places: list[str] = field(default_factory=list, repr=False)

    @classmethod
    def of(cls, native: Any, training: bool | None, nesting: Any) -> "Summary":
        return cls(
            Analysis(native.analysis),
            native.input_names,
            native.output_names,
            native.operators,
            native.removed_branches,
            native.sources,
            [State(*piece) for piece in native.state],
            native.frozen,
            native.is_quantized,
            training,
            nesting,
            native.places,
        )
