"""Exact shapes for an ONNX model from any producer."""

import os
import shutil
import warnings
from typing import TYPE_CHECKING, Any

from shapeprop import _onnx_native
from shapeprop.errors import ShapeWarning, UsageError
from shapeprop.external_data import copies_for
from shapeprop.files import StrPath, check_onnx_target, replacing_all
from shapeprop.inspection import mapped
from shapeprop.interruption import on_own_thread
from shapeprop.specs import Assumptions, Ranges, Specs, encoded_request

if TYPE_CHECKING:
    import onnx


def annotate(
    model: "onnx.ModelProto",
    inputs: Specs = (),
    *,
    ranges: Ranges | None = None,
    assume: Assumptions = (),
    simplify: bool = False,
) -> "onnx.ModelProto":
    """A copy of `model` in which every value states its proved dtype and shape.

    `inputs` replace the declared shapes, in order or by name. `simplify` also makes the graph
    leaner, as `export` does.
    """
    # The command needs neither, and starts twice as fast without them.
    import onnx
    from google.protobuf.message import EncodeError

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
    result = annotation_of(source, inputs, ranges=ranges, assume=assume, simplify=simplify)
    write_annotation(result, source, target)


def annotation_of(
    source: StrPath, inputs: Specs, *, ranges: Ranges | None, assume: Assumptions, simplify: bool
) -> Any:
    """The annotated model, as a buffer for `write_annotation`."""
    request = encoded_request(inputs, ranges, assume)
    with mapped(source) as serialized:
        result = _onnx_native.annotate(serialized, *request, simplify, False)
    _warn(result)
    return result


def write_annotation(result: Any, source: StrPath, target: StrPath) -> None:
    check_onnx_target(target)
    copies = copies_for(target, source, map(os.fsdecode, result.external_files()))
    with replacing_all(target, copies, like=source) as (temporary, temporaries):
        temporary.write_bytes(result)
        for copy, data in copies.items():
            shutil.copyfile(data, temporaries[copy])


def operators_with_rules() -> list[str]:
    """The operators of ONNX's default domain that have a shape rule, sorted."""
    return list(_onnx_native.operators_with_rules())


def _warn(result: Any) -> None:
    messages = result.warnings()
    if missing := result.missing_rules():
        counts = b", ".join(b"%s (%d)" % entry for entry in missing.items())
        messages.append(b"these operators have no shape rule: " + counts)
    for message in messages:
        warnings.warn(message.decode(errors="replace"), ShapeWarning, stacklevel=3)
