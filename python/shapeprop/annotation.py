"""Exact shapes for an ONNX model from any producer."""

import filecmp
import mmap
import os
import shutil
import warnings
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import EncodeError

from shapeprop import _onnx_native
from shapeprop.errors import ShapeWarning, UsageError
from shapeprop.file_kinds import Kind, kind_of, opened
from shapeprop.files import StrPath, replacing, resolved
from shapeprop.jobs import Assumptions, Ranges, Specs, encoded_request, on_own_thread


def annotate(
    model: onnx.ModelProto,
    inputs: Specs = (),
    *,
    ranges: Ranges | None = None,
    assume: Assumptions = (),
    simplify: bool = False,
) -> onnx.ModelProto:
    """A copy of `model` in which every value states its proved dtype and shape.

    `inputs` replace the declared shapes, in order or by name. `simplify` also makes the graph
    leaner, as `export` does.
    """
    if not isinstance(model, onnx.ModelProto):
        raise UsageError(f"expected an onnx.ModelProto, not {type(model).__name__}")
    try:
        serialized = model.SerializeToString()
    except EncodeError:
        raise UsageError(
            "the model exceeds 2 GB: save it with external data, and annotate the file"
        ) from None
    request = encoded_request(inputs, ranges, assume)
    result = on_own_thread(_onnx_native.annotate, serialized, *request, simplify, True)
    _warn(result)
    annotated = onnx.ModelProto()
    if result.is_patch:
        annotated.MergeFromString(serialized)
        annotated.ClearField("metadata_props")
        for field in ("input", "output", "value_info"):
            annotated.graph.ClearField(field)
    del serialized  # With large weights, each copy that is freed early counts.
    annotated.MergeFromString(memoryview(result))
    return annotated


def annotate_file(
    source: StrPath,
    target: StrPath,
    inputs: Specs = (),
    *,
    ranges: Ranges | None = None,
    assume: Assumptions = (),
    simplify: bool = False,
) -> None:
    """Annotate a file, which may be its own target.

    External data is not read, unless the target lies in another folder and needs a copy of it.
    """
    request = encoded_request(inputs, ranges, assume)
    with _mapped(source) as serialized:
        result = _onnx_native.annotate(serialized, *request, simplify, False)
    _warn(result)
    origin, destination = resolved(Path(source).parent), resolved(Path(target).parent)
    locations = map(os.fsdecode, result.external_files())
    copies = [_plan_copy(name, origin, destination, resolved(target)) for name in locations]
    with replacing(target) as temporary:
        temporary.write_bytes(result)
        for data, copy in filter(None, copies):
            copy.parent.mkdir(parents=True, exist_ok=True)
            with replacing(copy) as partial:
                shutil.copyfile(data, partial)


def operators_with_rules() -> list[str]:
    """The operators of ONNX's default domain that have a shape rule, sorted."""
    return list(_onnx_native.operators_with_rules())


def _mapped(path: StrPath) -> mmap.mmap:
    with opened(path) as file:
        if (kind := kind_of(file)) is not Kind.OTHER:
            raise UsageError(f"{path} is no ONNX file, but {kind.value}")
        if file.tell() == 0:
            raise UsageError(f"{path} is empty")
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _plan_copy(
    location: str, origin: Path, destination: Path, target: Path
) -> tuple[Path, Path] | None:
    """The file of external data and the copy that the target needs, unless that is in place."""
    if "\0" in location:
        raise UsageError(f"the external data {location!r} has no valid name")
    data, copy = resolved(origin / location), resolved(destination / location)
    if copy == target:
        raise UsageError(f"cannot write {target}: the model keeps its weights under that name")
    if origin == destination:
        return None
    if not (data.is_relative_to(origin) and copy.is_relative_to(destination)):
        raise UsageError(f"the external data '{location}' lies outside the model's folder")
    if not data.is_file():
        raise UsageError(f"the external data {data} is missing")
    if not copy.exists():
        return data, copy
    if not filecmp.cmp(data, copy, shallow=False):
        raise UsageError(f"the model's external data would replace {copy}, which differs from it")
    return None


def _warn(result: Any) -> None:
    messages = result.warnings()
    if missing := result.missing_rules():
        counts = b", ".join(b"%s (%d)" % entry for entry in missing.items())
        messages.append(b"these operators have no shape rule: " + counts)
    for message in messages:
        warnings.warn(message.decode(errors="replace"), ShapeWarning, stacklevel=3)
