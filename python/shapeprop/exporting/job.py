"""One export: turns the model and the options of a Python call into what the C++ side takes."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from shapeprop import _native
from shapeprop.analysis import warn_of_pinned_sizes
from shapeprop.errors import ShapeWarning, UsageError
from shapeprop.exporting.arguments import SpecWriter, layout_of, named_axes, script_specs
from shapeprop.exporting.settings import Settings
from shapeprop.exporting.summary import Summary
from shapeprop.jobs import Specs, program_of
from shapeprop.tracing import Verdict, check_trace

_MODES = {torch.onnx.TrainingMode.EVAL: False, torch.onnx.TrainingMode.TRAINING: True}


@dataclass
class Job:
    settings: Settings
    #: The arguments of `torch.onnx.export`, by name.
    call: dict[str, Any]
    opset: int
    #: The operators that have a lowering from `register_custom_op_symbolic`.
    lowered_by_user: list[str]
    #: Whether a TorchScript module of the model was in training mode before export set the mode.
    came_in_training_mode: bool
    #: Whether the file relies on the defaults of the domain, and so checks them at run time.
    guarded: bool = False
    #: Of the trace of a Python module, once it is checked.
    verdict: Verdict | None = None
    #: What the stock exporter converts, if it comes to that.
    prepared: Any = None
    nesting: Any = None
    _source: tuple[Any, Any, list[tuple[str, torch.Tensor]]] | None = None
    _output_axes: dict[str, dict[int, str]] = field(default_factory=dict)
    _warnings: list[str] = field(default_factory=list)

    @property
    def training(self) -> bool | None:
        """The mode to put the model in. None if it keeps its own."""
        return _MODES.get(self.call.get("training", torch.onnx.TrainingMode.EVAL))

    def _names(self, side: str) -> list[str]:
        names = list(self.call.get(f"{side}_names") or ())
        for name in names:
            if not isinstance(name, str):
                raise UsageError(f"{name!r} cannot name an {side}: it must be text")
        return names

    def _writer(self) -> SpecWriter:
        return SpecWriter(self._names("input"), self.call.get("dynamic_axes") or {})

    def check_trace(self, model: torch.nn.Module, args: Sequence[Any], as_module: bool) -> None:
        def request_for(inputs: dict[str, torch.Tensor], weights: Sequence[torch.Tensor]) -> Any:
            writer = self._writer()
            specs = [writer.spec(tensor, name) for name, tensor in inputs.items()]
            specs += [writer.tensor(weight.dtype, weight.shape, ()) for weight in weights]
            return writer.request(specs, self.settings.ranges, self.settings.assume)

        if self.verdict is None and self.call.get("dynamic_axes"):
            self.verdict = check_trace(model, args, request_for, as_module)
        if self.verdict and (self.verdict.needs_defaults or self.verdict.limits):
            self.guarded = True

    def take_script(self, model: Any, args: Sequence[Any]) -> None:
        program, writer = program_of(model, self.settings.method), self._writer()
        specs = self.settings.inputs
        if specs is None:
            is_module = isinstance(model, torch.jit.ScriptModule)
            function = model._c._get_method(self.settings.method) if is_module else model
            specs = script_specs(writer, function, args, is_module)
        self._take(program, specs, writer, [])

    def take_trace(self, graph: torch.Graph, weights: dict[str, torch.Tensor]) -> None:
        """For the graph that the exporter traced, whose last inputs are the weights."""
        if self.settings.lift_state or self.settings.freeze_state:
            raise UsageError(
                "state can only be lifted or frozen in a ScriptModule: script or trace it first"
            )
        writer = self._writer()
        inputs = list(graph.inputs())
        specs = []
        for index, value in enumerate(inputs[: len(inputs) - len(weights)]):
            kind: Any = value.type()
            names = (*writer.input_names[index : index + 1], value.debugName())
            example = torch.empty_strided(kind.sizes(), kind.strides(), device="meta")
            specs.append(layout_of(example) + writer.tensor(kind.dtype(), kind.sizes(), names))
            if not value.debugName().isidentifier():
                value.setDebugName(f"input_{index}")
        self._take(program_of(graph), specs, writer, list(weights.items()))

    def _take(
        self, program: Any, specs: Specs, writer: SpecWriter, weights: list[tuple[str, Any]]
    ) -> None:
        request = writer.request(specs, self._ranges(writer), self.settings.assume)
        self._source = program, request, weights
        self._output_axes = {
            key: named_axes(key, axes)
            for key, axes in writer.dynamic_axes.items()
            if key not in writer.used_keys
        }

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

    def options(self) -> Any:
        assert self._source is not None
        options = self.settings.native(self._source[1])
        options.opset = self.opset
        options.input_names = [name.encode(errors="replace") for name in self._names("input")]
        options.output_names = [name.encode(errors="replace") for name in self._names("output")]
        options.output_dim_names = self._output_axes
        options.came_in_training_mode = self.came_in_training_mode
        own_mode = getattr(self.call["model"], "training", False) or self.came_in_training_mode
        options.training = bool(own_mode if self.training is None else self.training)
        if self.call.get("keep_initializers_as_inputs"):
            options.weights = _native.Weights.OVERRIDABLE_INPUTS
        if not self.call.get("export_params", True):
            options.weights = _native.Weights.INPUTS
        options.fold_weights = bool(self.call.get("do_constant_folding", True))
        options.guard_defaults = self.guarded
        options.bridged = self.lowered_by_user
        return options

    def compile(self, back_end: Callable[..., Any], options: Any) -> Any:
        assert self._source is not None
        program, request, weights = self._source
        return back_end(program, request, options, weights)

    def summarize(self, native: Any) -> Summary:
        """Also gives the export's warnings."""
        summary = Summary.of(native, self.training, self.nesting)
        warn_of_pinned_sizes(summary.analysis)
        said = self._warnings + [
            f"dynamic_axes names '{key}', which is neither an input nor an output"
            for key in self._output_axes
            if key not in summary.output_names
        ]
        if summary.frozen and not self.settings.freeze_state:
            said.append(
                f"the model sets {', '.join(map(repr, summary.frozen))} from the sizes of "
                "its first input; the export works them out on every call"
            )
        for warning in said + native.warnings:
            warnings.warn(warning, ShapeWarning, stacklevel=2)
        return summary
