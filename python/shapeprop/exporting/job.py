"""One export: prepares the graph, and checks and writes what the exporter made of it."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx
import torch

from shapeprop import _native
from shapeprop.analysis import Analysis, warn_of_pinned_sizes
from shapeprop.errors import ModelError, ShapeWarning, UsageError
from shapeprop.exporting.arguments import (
    DynamicAxes,
    SpecWriter,
    layout_of,
    named_axes,
    script_specs,
)
from shapeprop.exporting.settings import Settings
from shapeprop.exporting.summary import State, Summary, metadata
from shapeprop.jobs import Specs, program_of
from shapeprop.tracing import Verdict, check_trace

#: The exporter guesses the types around these operators, and does not check its guesses.
_LOOSELY_TYPED = re.compile("If|Loop|Sequence|Optional")


@dataclass
class Job:
    settings: Settings
    input_names: list[str]
    output_names: list[str]
    dynamic_axes: DynamicAxes
    opset: int
    #: The aten operators that have a lowering from `register_custom_op_symbolic`.
    lowered_by_user: list[str]
    training: bool | None
    #: Whether training, or a caller, may give the weights and buffers other values.
    weights_may_change: bool
    for_training: bool
    #: Whether a TorchScript module of the model was in training mode before export set the mode.
    came_in_training_mode: bool
    #: Whether the file relies on the defaults of the domain, and so checks them at run time.
    guarded: bool = False
    #: Of the trace of a Python module, once it is checked.
    verdict: Verdict | None = None
    #: The native ExportGraph, once it is prepared.
    prepared: Any = None
    _output_axes: DynamicAxes = field(default_factory=dict)
    _warnings: list[str] = field(default_factory=list)

    def check_trace(self, model: torch.nn.Module, args: Sequence[Any], as_module: bool) -> None:
        def request_for(inputs: Sequence[torch.Tensor], weights: Sequence[torch.Tensor]) -> Any:
            writer = SpecWriter(self.input_names, self.dynamic_axes)
            specs = [
                layout_of(tensor)
                + writer.tensor(tensor.dtype, tensor.shape, self.input_names[index : index + 1])
                for index, tensor in enumerate(inputs)
            ]
            specs += [writer.tensor(weight.dtype, weight.shape, ()) for weight in weights]
            return writer.request(specs, self.settings.ranges, self.settings.assume)

        if self.verdict is None and not self.dynamic_axes.keys().isdisjoint(self.input_names):
            self.verdict = check_trace(model, args, request_for, as_module)
        if self.verdict and (self.verdict.needs_defaults or self.verdict.limits):
            self.guarded = True

    def prepare_script(self, model: Any, args: Sequence[Any]) -> None:
        program = program_of(model, self.settings.method)
        writer = SpecWriter(self.input_names, self.dynamic_axes)
        specs = self.settings.inputs
        if specs is None:
            is_module = isinstance(model, torch.jit.ScriptModule)
            function = model._c._get_method(self.settings.method) if is_module else model
            specs = script_specs(writer, function, args, is_module)
        self._prepare(program, specs, writer, [])

    def prepare_trace(self, graph: torch.Graph, weights: dict[str, torch.Tensor]) -> None:
        """For the graph that the exporter traced, whose last inputs are the weights."""
        if self.settings.lift_state or self.settings.freeze_state:
            raise UsageError(
                "state can only be lifted or frozen in a ScriptModule: script or trace it first"
            )
        writer = SpecWriter(self.input_names, self.dynamic_axes)
        inputs = list(graph.inputs())
        specs = []
        for index, value in enumerate(inputs[: len(inputs) - len(weights)]):
            kind: Any = value.type()
            names = (*self.input_names[index : index + 1], value.debugName())
            example = torch.empty_strided(kind.sizes(), kind.strides(), device="meta")
            specs.append(layout_of(example) + writer.tensor(kind.dtype(), kind.sizes(), names))
            if not value.debugName().isidentifier():
                value.setDebugName(f"input_{index}")
        self._prepare(program_of(graph), specs, writer, list(weights.items()))

    def _prepare(
        self, program: Any, specs: Specs, writer: SpecWriter, weights: list[tuple[str, Any]]
    ) -> None:
        request = writer.request(specs, self._ranges(writer), self.settings.assume)
        options = self.settings.native(
            self.opset,
            self.lowered_by_user,
            self.weights_may_change,
            self.guarded,
            self.for_training,
            self.came_in_training_mode,
        )
        self.prepared = _native.ExportGraph(program, request, weights, options)
        _complete(self.input_names, self.prepared.input_names, "input", self.weight_names)
        taken = [*self.input_names, *self.weight_names]
        picked = [
            _unlike(name, taken) if (new := self.settings.name_of_output(name)) == name else new
            for name in self.prepared.output_names
        ]
        _complete(self.output_names, picked, "output", [])
        everything = Counter(self.input_names + self.output_names)
        everything.update(set(self.weight_names) - set(self.input_names))
        if clashes := [name for name, count in everything.items() if count > 1]:
            raise UsageError(f"two inputs, outputs or weights would be named '{clashes[0]}'")
        self._output_axes = {
            key: axes for key, axes in self.dynamic_axes.items() if key not in writer.used_keys
        }
        self._warnings += [
            f"dynamic_axes names '{key}', which is neither an input nor an output"
            for key in self._output_axes.keys() - set(self.output_names)
        ]
        self._warnings += self.prepared.warnings
        if self.prepared.frozen and not self.settings.freeze_state:
            self._warnings.append(
                f"the model sets {', '.join(map(repr, self.prepared.frozen))} from the sizes of "
                "its first input; the export works them out on every call"
            )

    def _ranges(self, writer: SpecWriter) -> dict[str, tuple[int, int]]:
        """The user's, less the sizes for which the trace does not hold."""
        ranges, verdict = dict(self.settings.ranges or {}), self.verdict or Verdict()
        for name, limit in verdict.limits.items():
            low, _ = ranges.get(name) or writer.default_ranges.get(name) or (1, limit)
            ranges[name] = (low, limit)
            self._warnings.append(
                f"the module tests a size that passes a limit at {name}={limit + 1}, which is too "
                f"large to check the trace at, so the file refuses any {name} above {limit}"
            )
        for name, reason in verdict.fixed.items():
            ranges[name] = (writer.sizes[name],) * 2
            self._warnings.append(
                f"{name} cannot vary freely, and is fixed at {writer.sizes[name]}: {reason}. To "
                "keep it dynamic, script that code, or give `ranges` or `assume` for which the "
                "trace holds."
            )
        return ranges

    @property
    def weight_names(self) -> list[str]:
        inputs = [value.debugName() for value in self.prepared.graph.inputs()]
        return inputs[len(self.prepared.input_names) :]

    @property
    def tensors_read(self) -> list[torch.Tensor]:
        nodes = self.prepared.graph.findAllNodes("prim::Constant")
        constants = [
            node.t("value")
            for node in nodes
            if node.output().type().kind() == "TensorType" and node.hasAttribute("value")
        ]
        return [*self.prepared.parameters, *constants]

    def finish(self, converted: bytes) -> tuple[bytes, Summary]:
        """Annotate the converted model, and stop if it is provably not the same model."""
        analysis = Analysis(self.prepared.original)
        dim_names = {key: named_axes(key, axes) for key, axes in self._output_axes.items()}
        inputs = self.input_names[: len(self.prepared.input_names)]
        first = self.prepared.first_state
        state = [
            State.of(inputs[at], self.output_names[at], first[at]) for at in range(-len(first), 0)
        ]
        done = self.prepared.finish(
            converted,
            self.input_names,
            dim_names,
            metadata(analysis, state),
            self.settings.simplify,
            self.guarded,
            set(self.weight_names) if self.weights_may_change else set(),
        )
        if done["at_output"]:
            name, expected, found = done["inside"] or done["at_output"]
            raise ModelError(
                f"cannot export {self.prepared.site_of(name)}: the exporter's lowering gives "
                f"{found} where the model gives {expected}; write it with other operators"
            )
        for name, condition in done["extra_constraints"]:
            raise ModelError(
                f"cannot export {self.prepared.site_of(name)}: the exporter's lowering only works "
                f"if {condition}; assume that, or write it with other operators"
            )
        if any(_LOOSELY_TYPED.match(operator) for operator in done["operators"]):
            _check_types(done["model"])
        warn_of_pinned_sizes(analysis)
        for warning in self._warnings + done["warnings"]:
            warnings.warn(warning, ShapeWarning, stacklevel=2)
        branches = list(dict.fromkeys(filter(None, self.prepared.removed_branches)))
        return done["model"], Summary(
            analysis,
            inputs,
            self.output_names,
            done["operators"],
            branches,
            sources=self.prepared.output_names,
            state=state,
            frozen=self.prepared.frozen,
            quantized=self.prepared.is_quantized,
            training=self.training,
        )


def _check_types(model: bytes) -> None:
    try:
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        raise ModelError(
            "the exporter's lowering of a branch, a loop or a list is not valid ONNX "
            f"({' '.join(str(error).split())[:400]}); pass only tensors through them"
        ) from error


def _unlike(name: str, taken: list[str]) -> str:
    """A name that the user did not choose gives way to one that they did."""
    while name in taken:
        name += "_"
    return name


def _complete(given: list[str], defaults: list[str], what: str, more: list[str]) -> None:
    """Extend `given` in place, since the exporter holds that very list."""
    if len(given) > len(defaults) + len(more):
        raise UsageError(f"{len(given)} {what} names are given for {len(defaults)} {what}s")
    for name in given:
        if not isinstance(name, str) or not name or name.isdigit():
            raise UsageError(f"{name!r} cannot name an {what}: it must be text, and not a number")
    given += defaults[len(given) :]
