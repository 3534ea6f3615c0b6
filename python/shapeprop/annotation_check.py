"""Holds an annotated model against its original, and its shapes against runs, in ONNX Runtime."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx

from shapeprop.errors import UsageError
from shapeprop.files import StrPath
from shapeprop.inspection import Inspection, Sizes

#: How far above their least values the sizes are chosen: the first dims of the inputs, and others.
_STEPS = ((1, 21), (0, 47), (2, 12), (0, 0))
_RTOL = 1e-3


class Trial(NamedTuple):
    sizes: Sizes
    status: str
    detail: str = ""


class _RuntimeFailsError(Exception):
    pass


def verify_annotated(source: StrPath, annotated: bytes, file: Inspection) -> list[Trial]:
    """Runs at several valid sizes, up to the first that fails. `file` inspects `annotated`."""
    if unknown := [port.name for port in file.inputs if port.name not in file.dims]:
        return [Trial({}, "inconclusive", f"'{unknown[0]}' is no tensor of known rank")]
    folder = os.path.dirname(os.path.abspath(os.fsencode(source)))
    original = onnx.load(source, format="protobuf", load_external_data=False)
    try:
        reference = _Session(_without_shapes(original), folder)
    except _RuntimeFailsError as error:
        return [Trial({}, "inconclusive", f"the original does not load: {error}")]
    exposed = onnx.load_from_string(annotated)
    claims = _claims(exposed.graph)
    del _without_shapes(exposed).graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in claims)
    trials = []
    sizes: Sizes = {}
    try:
        # A runtime uses the stated shapes as it optimizes.
        candidate = _Session(onnx.load_from_string(annotated), folder, optimize=True)
        inner = _Session(exposed, folder) if claims else None
        for seed, sizes in enumerate(_plan(file)):
            try:
                feed = _feed(file, sizes, seed)
                wanted, again = reference.run(feed), reference.run(feed)
            except _RuntimeFailsError as error:
                trials.append(Trial(sizes, "inconclusive", f"the original fails: {error}"))
                continue
            got = candidate.run(feed)
            faults = [
                f"'{name}' differs from the original's"
                for name in wanted
                if _agree(wanted[name], again[name]) and not _agree(wanted[name], got[name])
            ]
            faults += _false_claims(claims, inner.run(feed) if inner else {}, file, sizes)
            trials.append(Trial(sizes, "failed" if faults else "passed", "".join(faults[:1])))
            if faults:
                break
    except _RuntimeFailsError as error:
        trials.append(Trial(sizes, "failed", f"ONNX Runtime fails: {error}"))
    return trials or [Trial({}, "inconclusive", "no valid sizes were found")]


class _Session:
    def __init__(self, model: onnx.ModelProto, folder: bytes, optimize: bool = False) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise UsageError("verifying needs the package onnxruntime") from error
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        levels = onnxruntime.GraphOptimizationLevel
        options.graph_optimization_level = (
            levels.ORT_ENABLE_BASIC if optimize else levels.ORT_DISABLE_ALL
        )
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", folder
        )
        self._names = [output.name for output in model.graph.output]
        try:
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise _RuntimeFailsError(" ".join(str(error).split())) from error

    def run(self, feed: dict[str, np.ndarray]) -> dict[str, Any]:
        try:
            return dict(zip(self._names, self._session.run(self._names, feed), strict=True))
        except Exception as error:
            raise _RuntimeFailsError(" ".join(str(error).split())) from error


def _without_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """It then runs at any size, and no declared shape bears on what it computes."""
    del model.graph.value_info[:]
    weights = {tensor.name for tensor in model.graph.initializer}
    for port in model.graph.input:
        for dim in () if port.name in weights else port.type.tensor_type.shape.dim:
            dim.Clear()
    for port in model.graph.output:
        if port.type.HasField("tensor_type"):
            port.type.tensor_type.ClearField("shape")
    return model


def _claims(graph: onnx.GraphProto) -> dict[str, list[int | str]]:
    made = {name for node in graph.node for name in node.output}
    return {
        info.name: [
            dim.dim_value if dim.HasField("dim_value") else dim.dim_param
            for dim in info.type.tensor_type.shape.dim
        ]
        for info in (*graph.value_info, *graph.output)
        if info.name in made and info.type.tensor_type.HasField("shape")
    }


def _plan(file: Inspection) -> list[Sizes]:
    least = file.nearest({name: max(low, 0) for name, (low, _) in file.ranges.items()})
    inner = {dim for dims in file.dims.values() for dim in dims[1:] or dims}
    plan: list[Sizes] = []
    for first, other in _STEPS if least is not None else ():
        wanted = {
            name: size + (other + 3 * (index % 4) * bool(other) if name in inner else first)
            for index, (name, size) in enumerate((least or {}).items())
        }
        if (sizes := file.nearest(wanted)) is not None and sizes not in plan:
            plan.append(sizes)
    return plan


def _feed(file: Inspection, sizes: Sizes, seed: int) -> dict[str, np.ndarray]:
    """Integers are 0 or 1, which suits both indices and masks."""
    random, shapes = np.random.default_rng(seed), file.shapes_at(sizes)
    feed = {}
    for port in file.inputs:
        shape, is_float = shapes[port.name], "float" in (port.dtype or "")
        try:
            values = random.standard_normal(shape) if is_float else random.integers(2, size=shape)
            number = sizes[port.name] if port.name in file.numbers else values
            feed[port.name] = np.asarray(number, port.dtype)
        except (TypeError, ValueError, MemoryError) as error:
            raise _RuntimeFailsError(f"no value can be made for '{port.name}'") from error
    return feed


def _agree(want: Any, got: Any) -> bool:
    if isinstance(want, list):
        return len(want) == len(got) and all(map(_agree, want, got))
    if not isinstance(want, np.ndarray):
        return bool(want == got)
    if (want.shape, want.dtype) != (got.shape, got.dtype) or want.dtype.kind != "f":
        return want.dtype == got.dtype and np.array_equal(want, got)
    rtol = max(_RTOL, 16 * float(np.finfo(want.dtype).eps))
    scale = float(np.abs(want[np.isfinite(want)]).mean()) if np.isfinite(want).any() else 0
    return bool(np.allclose(got, want, rtol, rtol * scale, equal_nan=True))


def _false_claims(
    claims: dict[str, list[int | str]], values: dict[str, Any], file: Inspection, sizes: Sizes
) -> Iterator[str]:
    """A dim that the input sizes do not determine must be one number throughout the run."""
    meanings: dict[int | str, int] = {}
    for name, dims in claims.items():
        shape = values[name].shape
        for dim, size in zip(dims, shape, strict=False):
            if dim not in meanings:
                known = file.space.evaluate(str(dim), sizes) if dim != "" else None
                meanings[dim] = size if known is None else known
        stated = [
            size if dim == "" else meanings[dim] for dim, size in zip(dims, shape, strict=False)
        ]
        if len(dims) != len(shape) or stated != list(shape):
            yield f"'{name}' is stated to be {dims}, but is {list(shape)}"
