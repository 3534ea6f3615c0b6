"""One export: turns the model and the options of a Python call into what the C++ side takes."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from shapeprop import _native
from shapeprop.analysis import Analysis
from shapeprop.errors import ShapeWarning, UsageError
from shapeprop.exporting.arguments import SpecWriter, layout_of, named_axes, script_specs
from shapeprop.exporting.bridge import Bridge, exporter_lock
from shapeprop.exporting.call import SCRIPT, Call
from shapeprop.exporting.output import check_destination, write_model
from shapeprop.exporting.rebinding import refuse_rebound, tensor_attributes
from shapeprop.exporting.settings import Settings
from shapeprop.exporting.stock_options import export_and_annotate
from shapeprop.exporting.summary import Summary
from shapeprop.files import StrPath
from shapeprop.generalization import free_program, traced_sizes
from shapeprop.jobs import Specs, program_of
from shapeprop.modes import has_script_in_training_mode, in_mode
from shapeprop.traces import traced_inputs
from shapeprop.tracing import Verdict, check_trace
from shapeprop.tracing.tracer import has_packed_weights, trace_graph, tracing_for_onnx

_MODES = {torch.onnx.TrainingMode.EVAL: False, torch.onnx.TrainingMode.TRAINING: True}


@dataclass
class Job:
    settings: Settings
    call: Call
    #: Of a model that was loaded. Only the file remembers the inputs of a trace.
    path: StrPath | None = None
    #: Of the trace of a Python module.
    _verdict: Verdict = field(default_factory=Verdict)
    _nesting: Any = None
    _source: tuple[Any, Any, list[tuple[str, torch.Tensor]]] = (None, None, [])
    _specs: Any = ()
    _output_axes: dict[str, dict[int, str]] = field(default_factory=dict)
    #: The ranges of the sizes that `generalize` could not free.
    _fixed: dict[str, tuple[int, int]] = field(default_factory=dict)
    _warnings: list[str] = field(default_factory=list)

    @property
    def training(self) -> bool | None:
        """The mode to put the model in. None if it keeps its own."""
        return _MODES.get(self.call.training)

    def run(self) -> Summary:
        model = self.call.model
        check_destination(self.call.f)
        came_in_training_mode = has_script_in_training_mode(model)
        with exporter_lock, in_mode(model, self.training):
            is_script = isinstance(model, SCRIPT)
            held = {} if is_script else tensor_attributes(model)
            if is_script:
                self._take_script(model, self.call.args, self.settings.generalize)
            else:
                self._trace(model)
            program, request, weights = self._source
            if self.call.needs_stock:
                return self._run_stock()
            compiled = _native.OnnxModel(
                program, request, self._options(came_in_training_mode), weights
            )
            if held:
                refuse_rebound(held, model, compiled.tensors_read())
            summary = self._summarize(compiled.summary())
            write_model(compiled, self.call.f)
        if self.call.verbose:
            print("Exported graph:", compiled.text(), sep="\n")
        return summary

    def _run_stock(self) -> Summary:
        settings = self.settings
        if replace(settings, ranges=None, assume=(), simplify=True) != Settings():
            raise UsageError(
                "export_modules_as_functions and operator_export_type run PyTorch's exporter, "
                "which needs example arguments, and of shapeprop's options takes only ranges and "
                "assume"
            )
        program, _, weights = self._source
        writer = self._writer()
        specs = [*self._specs, *(writer.tensor(t.dtype, t.shape, ()) for _, t in weights)]
        analysis = Analysis(_native.analyze(program, writer.request(specs, None, ())))
        return export_and_annotate(self.call, settings, analysis)

    def _trace(self, model: torch.nn.Module) -> None:
        keeps_all = Bridge(self.call).is_registered("prim::PythonOp")
        with tracing_for_onnx(model, lambda function: keeps_all or hasattr(function, "symbolic")):
            if has_packed_weights(model):
                self._check_trace(model, self.call.args, as_module=True)
                self._take_script(
                    torch.jit.trace(model, tuple(self.call.args), check_trace=False), self.call.args
                )
                return
            args = self.call.positional_arguments()
            self._check_trace(model, args, as_module=False)
            weights = torch.jit._unique_state_dict(model, keep_vars=True)
            self._nesting = torch.jit._flatten(args)[1]
            self._take_trace(trace_graph(model, args), weights)

    def _names(self, side: str) -> list[str]:
        names = list(getattr(self.call, f"{side}_names") or ())
        for name in names:
            if not isinstance(name, str):
                raise UsageError(f"{name!r} cannot name an {side}: it must be text")
        return names

    def _writer(self) -> SpecWriter:
        return SpecWriter(self._names("input"), self.call.dynamic_axes or {})

    def _check_trace(self, model: torch.nn.Module, args: Sequence[Any], as_module: bool) -> None:
        def request_for(inputs: dict[str, torch.Tensor], weights: Sequence[torch.Tensor]) -> Any:
            writer = self._writer()
            specs = [writer.spec(tensor, name) for name, tensor in inputs.items()]
            specs += [writer.tensor(weight.dtype, weight.shape, ()) for weight in weights]
            return writer.request(specs, self.settings.ranges, self.settings.assume)

        # Only a bare graph that goes through our own back end can take the place of the trace.
        frees = not (as_module or self.call.needs_stock)
        if self.call.dynamic_axes:
            self._verdict = check_trace(model, args, request_for, as_module, frees)

    def _take_script(self, model: Any, args: Sequence[Any], frees: bool = False) -> None:
        program, writer = program_of(model, self.settings.method), self._writer()
        specs = self.settings.inputs
        if specs is None:
            is_module = isinstance(model, torch.jit.ScriptModule)
            function = model._c._get_method(self.settings.method) if is_module else model
            specs = script_specs(writer, function, args, is_module)
        if frees:
            specs = specs if isinstance(specs, str | Mapping) else list(specs)
            self._free(
                program, specs, writer, traced_inputs(self.path or model, self.settings.method)
            )
        self._take(program, specs, writer, [])

    def _free(
        self, program: Any, specs: Specs, writer: SpecWriter, traced: list[str] | None
    ) -> None:
        """A model that does not remember its traced inputs must have been traced at the example."""
        sizes = dict(writer.sizes)
        if traced is not None or self.settings.inputs is not None:
            sizes |= traced_sizes(program, specs, traced)
        request = writer.request(specs, self.settings.ranges, self.settings.assume)
        freed = free_program(program, request, sizes)
        self._warnings += freed.warnings(with_guesses=True)
        self._fixed = {each.name: (each.size, each.size) for each in freed.fixed}

    def _take_trace(self, graph: torch.Graph, weights: dict[str, torch.Tensor]) -> None:
        """For a traced graph, whose last inputs are the weights."""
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
        if (freed := self._verdict.graph) is not None:
            names_given = [value.debugName() for value in inputs]
            for value, name in zip(freed.inputs(), names_given, strict=True):
                if not name.isdigit():
                    value.setDebugName(name)
            graph = freed
        self._take(program_of(graph), specs, writer, list(weights.items()))

    def _take(
        self, program: Any, specs: Specs, writer: SpecWriter, weights: list[tuple[str, Any]]
    ) -> None:
        request = writer.request(specs, self._ranges(writer), self.settings.assume)
        self._source, self._specs = (program, request, weights), specs
        self._output_axes = {
            key: named_axes(key, axes)
            for key, axes in writer.dynamic_axes.items()
            if key not in writer.used_keys
        }

    def _ranges(self, writer: SpecWriter) -> dict[str, tuple[int, int]]:
        """The user's, less the sizes for which the trace does not hold."""
        ranges, verdict = dict(self.settings.ranges or {}) | self._fixed, self._verdict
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

    def _options(self, came_in_training_mode: bool) -> Any:
        call, options = self.call, self.settings.native(self._source[1])
        options.opset = call.opset
        options.input_names = [name.encode(errors="replace") for name in self._names("input")]
        options.output_names = [name.encode(errors="replace") for name in self._names("output")]
        options.output_dim_names = self._output_axes
        options.came_in_training_mode = came_in_training_mode
        own_mode = getattr(call.model, "training", False) or came_in_training_mode
        options.training = bool(own_mode if self.training is None else self.training)
        if call.keep_initializers_as_inputs:
            options.weights = _native.Weights.OVERRIDABLE_INPUTS
        if not call.export_params:
            options.weights = _native.Weights.INPUTS
        options.fold_weights = bool(call.do_constant_folding)
        options.guard_defaults = bool(self._verdict.needs_defaults or self._verdict.limits)
        bridge = Bridge(call)
        options.set_bridge(bridge.lowers, bridge.convert)
        return options

    def _summarize(self, native: Any) -> Summary:
        """Also gives the export's warnings."""
        summary = Summary.of(native, self.training, self._nesting)
        said = self._warnings + [
            f"dynamic_axes names '{key}', which is neither an input nor an output"
            for key in self._output_axes
            if key not in summary.output_names
        ]
        for warning in said + native.warnings:
            warnings.warn(warning, ShapeWarning, stacklevel=2)
        return summary
