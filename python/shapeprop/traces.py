"""The inputs at which a model was traced, as specs with numbers for dims."""

import os
import pickle
import zipfile
from typing import Any

import torch

from shapeprop.errors import UsageError
from shapeprop.files import StrPath
from shapeprop.jobs import Model


def traced_inputs(model: Model, method: str = "forward") -> list[str] | None:
    """None if the model does not remember them. A file does, but a module loaded from it not."""
    if isinstance(model, str | os.PathLike):
        values = _stored_in_file(model).get(method)
        return None if values is None else [spec_of(value) for value in values]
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


class _ShapeUnpickler(pickle.Unpickler):
    """Reads tensors without their data, and calls nothing that the file names.

    `torch.jit.load(_restore_shapes=True)` reads the same record, but writes the traced sizes
    into the graph's types.
    """

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name.endswith("Storage"):
            return torch.serialization.StorageType(name).dtype
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda dtype, _, shape, *__: torch.empty(shape, dtype=dtype, device="meta")
        if module == "torch.jit._pickle":
            return lambda value, *_: value
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        raise pickle.UnpicklingError(f"it holds a {module}.{name}")

    def persistent_load(self, pid: Any) -> Any:
        return pid[1]


def _stored_in_file(path: StrPath) -> dict[str, list[object]]:
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if name.partition("/")[2] == "traced_inputs.pkl":
                    stored = _ShapeUnpickler(archive.open(name)).load()
                    return {method: list(values) for method, values in stored.items()}
    except Exception as error:  # Unpickling corrupt bytes can raise anything.
        raise UsageError(f"cannot read the traced inputs in {path}: {error}") from error
    return {}
