"""The inputs at which a model was traced, as specs with numbers for dims."""

import os
from typing import Any

import torch

from shapeprop import _native
from shapeprop.errors import UsageError
from shapeprop.jobs import Model


def traced_inputs(model: Model, method: str = "forward") -> list[str] | None:
    """None if the model does not remember them. A file does, but a module loaded from it not."""
    if isinstance(model, str | os.PathLike):
        return _native.traced_inputs(os.fsencode(model), method.encode(errors="replace")) or None
    if isinstance(model, torch.jit.ScriptModule):
        if not model._c._has_method(method):
            return None
        model = model._c._get_method(method)
    graph = model if isinstance(model, torch.Graph) else getattr(model, "graph", None)
    if graph is None:
        return None
    types = [value.type() for value in graph.inputs()]
    specs = [_spec_of_type(each) for each in types if each.kind() != "ClassType"]
    return None if None in specs else [spec for spec in specs if spec]


def spec_of(value: object) -> str:
    """The spec that describes just this value. A string is quoted."""
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(spec_of, value)) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{spec_of(k)}:{spec_of(v)}" for k, v in value.items()) + "}"
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    if value is None or isinstance(value, int | float):
        return repr(value)
    raise UsageError(f"no spec describes a {type(value).__name__}")


def _spec_of_type(jit_type: Any) -> str | None:
    if jit_type.kind() == "TupleType":
        parts = [_spec_of_type(part) for part in jit_type.elements()]
        return None if None in parts else "[" + ",".join(map(str, parts)) + "]"
    if jit_type.kind() != "TensorType" or jit_type.sizes() is None or jit_type.dtype() is None:
        return None
    return f"{jit_type.dtype()}{jit_type.sizes()}"
