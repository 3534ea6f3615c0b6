"""The results of the JIT pass, as Python objects."""

import json
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from shapeprop import _native
from shapeprop.errors import ShapeWarning
from shapeprop.jobs import (
    Assumptions,
    Model,
    Ranges,
    Specs,
    on_own_thread,
    program_of,
    request_of,
    sizes_of,
)
from shapeprop.signatures import specs_or_signature

Dim = int | str


@dataclass(frozen=True)
class Value:
    """What is proved of one value. `dtype` and `shape` are None where unknown, or not a tensor."""

    kind: str
    dtype: torch.dtype | None
    shape: tuple[Dim, ...] | None
    value: Dim | float | bool | None = None
    name: str | None = None

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Value":
        dtype, shape = entry.get("dtype"), entry.get("shape")
        return cls(
            entry["kind"],
            None if dtype is None else getattr(torch, dtype),
            None if shape is None else tuple(shape),
            entry.get("value"),
            entry.get("name"),
        )


@dataclass(frozen=True)
class Located:
    op: str
    file: str | None
    line: int | None
    module: str

    @property
    def source(self) -> str | None:
        """ "model.py:12", or None if the model does not say."""
        return self.file and f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Constraint(Located):
    """A condition on the sizes, and the operator that demands it."""

    condition: str
    pins: tuple[str, ...] = ()
    """The input sizes that it leaves one value, or hardly more."""

    def __str__(self) -> str:
        return self.condition


@dataclass(frozen=True)
class MissingRule(Located):
    """An operator whose results are unknown, and where it is first used."""

    count: int


def definitions_in(report: dict[str, Any]) -> dict[str, str]:
    symbols = report["symbols"].items()
    return {name: entry["definition"] for name, entry in symbols if "definition" in entry}


class Analysis:
    """The facts of a model. Each holds for every input in the domain on which the model runs."""

    def __init__(self, native: Any) -> None:
        self._native = native

    @cached_property
    def _summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = json.loads(self._native.json(False))
        return summary

    @property
    def inputs(self) -> list[Value]:
        return [Value.from_json(entry) for entry in self._summary["inputs"]]

    @property
    def outputs(self) -> list[Value]:
        """Nested outputs are flattened in order."""
        return [Value.from_json(entry) for entry in self._summary["outputs"]]

    @property
    def constraints(self) -> list[Constraint]:
        entries = self._summary["constraints"]
        return [Constraint(**entry | {"pins": tuple(entry["pins"])}) for entry in entries]

    @property
    def missing_rules(self) -> list[MissingRule]:
        return [MissingRule(**entry) for entry in self._summary["missing_rules"]]

    @property
    def symbols(self) -> list[str]:
        """The names of the input sizes."""
        return [name for name, entry in self._summary["symbols"].items() if entry["input"]]

    @property
    def definitions(self) -> dict[str, str]:
        """What each name stands for that an output has in place of a long dim."""
        return definitions_in(self._summary)

    @property
    def graph(self) -> torch.Graph:
        """The inlined copy that was analysed. `to_json` names its values."""
        graph: torch.Graph = self._native.graph
        return graph

    def accepts(self, /, **sizes: int) -> bool | None:
        """Whether the model runs at these sizes. None where a missing rule leaves it open."""
        answer: bool | None = self._native.accepts(sizes_of(sizes))
        return answer

    def sizes_near(self, /, **wanted: int) -> dict[str, int] | None:
        """Sizes that meet the constraints, near the wanted ones. None if the search finds none."""
        sizes: dict[str, int] | None = self._native.sizes_near(sizes_of(wanted))
        return sizes

    def evaluate(self, dim: Dim, /, **sizes: int) -> int | None:
        """The value of a dim at valid sizes. None if they do not determine it."""
        value: int | None = self._native.evaluate(str(dim), sizes_of(sizes))
        return value

    def to_json(self) -> str:
        """The report, with the fact of every value."""
        report: str = self._native.json(True)
        return report


def analyze(
    model: Model,
    inputs: Specs = (),
    *,
    method: str = "forward",
    ranges: Ranges | None = None,
    assume: Assumptions = (),
) -> Analysis:
    """Prove the dtype and the shape of every value, for inputs such as "f32[B,3,H,W]".

    Without any, a traced model gets its `signature`.
    """
    program = on_own_thread(program_of, model, method)
    return analyze_program(program, model, inputs, method, ranges, assume)


def analyze_program(
    program: Any,
    model: Model,
    inputs: Specs,
    method: str,
    ranges: Ranges | None,
    assume: Assumptions,
) -> Analysis:
    """`analyze`, for a caller that has loaded the model and made its program already."""
    specs = specs_or_signature(program, model, inputs, method)
    analysis = Analysis(on_own_thread(_native.analyze, program, request_of(specs, ranges, assume)))
    for warning in analysis._summary["warnings"] if inputs else ():
        warnings.warn(warning, ShapeWarning, stacklevel=3)
    return analysis


def propagate_shapes(
    graph: torch.Graph,
    inputs: Specs,
    *,
    module: torch.jit.ScriptModule | None = None,
    ranges: Ranges | None = None,
    assume: Assumptions = (),
) -> Analysis:
    """Inline `graph` in place, and write what is proved onto its tensors' types."""
    request = request_of(inputs, ranges, assume)
    return Analysis(_native.propagate_shapes(graph, request, None if module is None else module._c))
