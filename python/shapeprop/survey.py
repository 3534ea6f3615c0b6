"""The signature of each model in a folder, and the operators in it that lack a rule."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from shapeprop import _native, _onnx_native
from shapeprop.errors import Error, UsageError
from shapeprop.jobs import Specs, program_of, request_of
from shapeprop.loading import load
from shapeprop.signatures import dims_of, specs_or_signature

Shapes = list[list[int | str]]

_SUFFIXES = {".pt", ".pth", ".ptl", ".jit", ".torchscript", ".onnx"}
_NAME = re.compile(r"\b(?!Min\(|Max\()[^\W\d]\w*")


@dataclass(frozen=True)
class Row:
    signature: str | None = None
    """ "[(S0,3,S1,S2)]". None if the inputs are unknown or the file could not be read."""
    missing_rules: dict[str, int] = field(default_factory=dict)
    error: str | None = None
    """Why there is no signature."""


def models_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    paths = (path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES)
    return sorted(path for path in paths if path.is_file() or not path.exists())


def survey(path: Path, method: str = "forward") -> Row:
    try:
        if path.suffix.lower() == ".onnx":
            return _survey_onnx(path)
        return _survey_torchscript(path, method)
    except (Error, OSError, DecodeError) as error:
        return Row(error=str(error))


def _survey_torchscript(path: Path, method: str) -> Row:
    model = load(path)
    program = program_of(model, method)
    parameters = [each.name for each in model._c._get_method(method).schema.arguments]
    sidecar = path.with_suffix(".json")
    declared = _declared_specs(sidecar, parameters)
    specs = specs_or_signature(program, path, declared, method)
    try:
        report = json.loads(_native.analyze(program, request_of(specs)).json(False))
    except Error as error:
        if not declared:
            raise
        raise UsageError(f"with the inputs in {sidecar}: {error}") from error
    shapes = [shape for entry in report["inputs"] for shape in dims_of(entry)]
    missing = {entry["op"]: entry["count"] for entry in report["missing_rules"]}
    return Row(_signature_text(shapes, report["symbols"]), missing)


def _declared_specs(path: Path, parameters: list[str]) -> Specs:
    if not path.is_file():
        return []
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not JSON: {error}") from error
    if not isinstance(document, dict):
        raise UsageError(f'{path} must hold an object, such as {{"inputs": {{"x": "f32[B,T]"}}}}')
    inputs = document.get("inputs", [])
    if isinstance(inputs, dict):
        # A trace often renames its arguments.
        return inputs if inputs.keys() <= set(parameters) else list(inputs.values())
    if not isinstance(inputs, list | str):
        raise UsageError(f'the "inputs" of {path} must map names to specs')
    return inputs


def _survey_onnx(path: Path) -> Row:
    serialized = path.read_bytes()
    annotated = _onnx_native.annotate(serialized, [], {}, [], False, False)
    missing = {op.decode(errors="replace"): n for op, n in annotated.missing_rules().items()}
    graph = onnx.load_model_from_string(serialized).graph
    weights = {tensor.name for tensor in graph.initializer}
    shapes: Shapes = []
    for value in graph.input:
        if value.name in weights:
            continue
        if not value.type.tensor_type.HasField("shape"):
            return Row(None, missing, f"the input '{value.name}' has no shape")
        shapes.append([])
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            fixed = dim.HasField("dim_value") and dim.dim_value >= 0
            name = dim.dim_param if dim.dim_param not in ("", "?") else f"?{len(shapes)}.{axis}"
            shapes[-1].append(dim.dim_value if fixed else name)
    dims = {dim for shape in shapes for dim in shape if isinstance(dim, str)}
    # As everywhere, a name from elsewhere is arithmetic only over names that are dims themselves.
    symbols = {dim for dim in dims if not set() < set(_NAME.findall(dim)) <= dims - {dim}}
    return Row(_signature_text(shapes, symbols), missing)


def _signature_text(shapes: Shapes, symbols: Collection[str]) -> str:
    names: dict[str, str] = {}
    # An expression spells "seq len" as seq_len, unless that is a dim of its own.
    spelled = {re.sub(r"\W", "_", name): name for name in symbols}

    def renamed(name: str) -> str:
        meant = name if name in symbols else spelled.get(name, name)
        return names.setdefault(meant, f"S{len(names)}")

    def text(dim: int | str) -> str:
        if isinstance(dim, int):
            return str(dim)
        if dim in symbols:
            return renamed(dim)
        return _NAME.sub(lambda name: renamed(name[0]), dim).replace(" ", "")

    inputs = [
        "(" + ",".join(map(text, shape)) + (",)" if len(shape) == 1 else ")")
        for shape in shapes
        if any(isinstance(dim, str) for dim in shape)
    ]
    return "[" + ",".join(sorted(inputs)) + "]"
