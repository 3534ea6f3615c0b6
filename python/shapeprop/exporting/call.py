"""The arguments of `torch.onnx.export(dynamo=False)`."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from shapeprop.errors import UsageError
from shapeprop.exporting.arguments import DynamicAxes

SCRIPT = (torch.jit.ScriptModule, torch.jit.ScriptFunction)
_DEFAULT_OPSET = 20
#: They only concern the exporter that `dynamo=True` chooses, and torch ignores them too.
_IGNORED = {
    "artifacts_dir", "custom_translation_table", "dump_exported_program", "external_data",
    "fallback", "optimize", "profile", "report", "verify",
}  # fmt: skip


@dataclass(frozen=True)
class Call:
    model: Any
    #: A dict at the end holds the keyword arguments.
    args: Sequence[Any]
    f: Any
    export_params: bool = True
    verbose: bool | None = False
    training: Any = torch.onnx.TrainingMode.EVAL
    input_names: Sequence[str] | None = None
    output_names: Sequence[str] | None = None
    operator_export_type: Any = None
    opset_version: int | None = None
    do_constant_folding: bool = True
    dynamic_axes: DynamicAxes | None = None
    keep_initializers_as_inputs: bool | None = False
    custom_opsets: Mapping[str, int] | None = None
    export_modules_as_functions: bool | Collection[type[torch.nn.Module]] = False
    autograd_inlining: bool = True

    @classmethod
    def of(cls, model: Any, args: Any = (), f: Any = None, **options: Any) -> "Call":
        if options.pop("dynamo", False):
            raise UsageError("shapeprop exports TorchScript: leave out dynamo=True")
        if options.pop("dynamic_shapes", None):
            raise UsageError("dynamic_shapes is for dynamo=True: give dynamic_axes instead")
        if isinstance(model, torch.nn.DataParallel):
            raise UsageError("cannot export a DataParallel: export its `module`")
        if not isinstance(model, (torch.nn.Module, *SCRIPT)):
            raise UsageError(
                f"cannot export a {type(model).__name__}: use torch.onnx.export, then annotate"
            )
        args = tuple(args) if isinstance(args, tuple | list) else (args,)
        if (keywords := options.pop("kwargs", None)) is not None:
            args = (*args, keywords)
        return cls(model, args, f, **{key: options[key] for key in options.keys() - _IGNORED})

    @property
    def opset(self) -> int:
        return self.opset_version or _DEFAULT_OPSET

    @property
    def needs_stock(self) -> bool:
        """Whether it has an option that only makes sense inside PyTorch's exporter."""
        is_plain = self.operator_export_type in (None, torch.onnx.OperatorExportTypes.ONNX)
        return bool(self.export_modules_as_functions) or not is_plain

    def positional_arguments(self) -> tuple[Any, ...]:
        """For a Python module, whose tracer takes no keyword. Defaults fill the gaps."""
        args = list(self.args)
        if not args:
            return ()
        keywords = args.pop() if isinstance(args[-1], dict) else {}
        parameters = list(inspect.signature(self.model.forward).parameters.values())
        for parameter in parameters[len(args) :]:
            value = keywords.get(parameter.name, parameter.default)
            if value is not parameter.empty:
                args.append(value)
        return tuple(args)
